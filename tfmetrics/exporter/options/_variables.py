"""Finds the TFMETRICS_* variables, and those that only look like one."""

import difflib
import os
import re
from collections.abc import Iterator

from tfmetrics.exporter.options._declarations import DECLARED

_PREFIX = "TFMETRICS_"
# Kubernetes sets these in every pod beside a Service whose name begins with tfmetrics.
_SERVICE_LINK = re.compile(r"SERVICE_(HOST|PORT)|PORT_\d+_")
_LINK_VALUES = ("tcp://", "udp://", "sctp://")


def variable_of(name: str) -> str:
    return _PREFIX + name.upper()


def find(name: str) -> tuple[str, str] | None:
    """The option's variable and its text, if it is set."""
    for variable in _spellings(name):
        text = os.environ.get(variable, "").strip()
        if without_outer_quotes(text) and not without_outer_quotes(text).startswith(_LINK_VALUES):
            return variable, text
    return None


def without_outer_quotes(text: str) -> str:
    """An env file passes its quotes on."""
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1].strip() if is_quoted else text


def misspelt() -> Iterator[tuple[str, str]]:
    """Each variable that no option reads but that is close to one, with that one."""
    known = [variable.removeprefix(_PREFIX) for name in DECLARED for variable in _spellings(name)]
    for variable, text in os.environ.copy().items():
        rest = variable.upper().removeprefix(_PREFIX)
        if rest == variable.upper() or variable.removeprefix(_PREFIX) in known:
            continue
        if text and not text.startswith(_LINK_VALUES) and not _SERVICE_LINK.search(rest):
            begun = sorted((each for each in known if rest.startswith(each)), key=len, reverse=True)
            if close := difflib.get_close_matches(rest, known, 1, 0.75) or begun:
                yield variable, _PREFIX + close[0]


def _spellings(name: str) -> list[str]:
    # People spell a variable after the option (LABELS) or after its flag (LABEL).
    names = [name, name[:-1]] if name.endswith("labels") else [name]
    return list(map(variable_of, names)) if DECLARED[name].has_variable else []
