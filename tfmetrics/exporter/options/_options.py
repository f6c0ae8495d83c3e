"""Turns arguments, flags and environment variables into validated options."""

import difflib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any, NoReturn

from tfmetrics._runtime._faults import warn_once
from tfmetrics._runtime._secrets import hide_in_message, hide_in_url
from tfmetrics._types._errors import ConfigError
from tfmetrics.exporter.options._declarations import DECLARED, DEFAULT_PORT, FOR_START
from tfmetrics.exporter.options._kinds import OFF, ON, PATH, Expected

_Warn = Callable[[str, str], None]

_PREFIX = "TFMETRICS_"
# Kubernetes sets these in every pod beside a Service whose name begins with tfmetrics.
_SERVICE_LINK = re.compile(r"SERVICE_(HOST|PORT)|PORT_\d+_")
_LINK_VALUES = ("tcp://", "udp://", "sctp://")


class Options(SimpleNamespace):
    """Validated options, with one attribute for each declared option.

    Equivalent options compare equal. `port` is None if no port should be opened.
    """

    def __init__(self, **values: Any) -> None:
        values = _DEFAULTS | values
        replaced = any(values[name] for name, each in FOR_START.items() if each.replaces_port)
        if values["port"] is None and not replaced:
            values["port"] = DEFAULT_PORT
        super().__init__(**values)

    def replace(self, **changes: Any) -> "Options":
        return Options(**vars(self) | changes)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("options cannot be changed")

    def __repr__(self) -> str:
        return f"Options({', '.join(f'{k}={_shown(k, v)}' for k, v in vars(self).items())})"


_DEFAULTS = {
    name: option.kind.check(None) if option.kind.is_list else option.default
    for name, option in FOR_START.items()
}


def resolve(
    given: Mapping[str, object], allowed: Iterable[str], warn: _Warn = warn_once
) -> Options:
    """Check the arguments, and fill in the other `allowed` options from the environment."""
    allowed = sorted(allowed)
    values = {}
    for name, value in given.items():
        if name not in allowed:
            raise ConfigError(
                f"{name}={_shown(name, value)}: no such option here; there are {', '.join(allowed)}"
            )
        values[name] = _checked(f"{name}={_shown(name, value)}", FOR_START[name].kind.check, value)
    for name in allowed:
        if name not in values and (found := _find_variable(name)):
            values[name] = _from_variable(name, *found, warn)
    for variable, meant in misspelt():
        warn(variable, f"{variable} has no effect; did you mean {meant}?")
    options = Options(**values)
    for name, option in FOR_START.items():
        if values.get(name) and option.sets_label in options.labels:
            label = option.sets_label
            raise ConfigError(f"labels={options.labels!r}: the label {label!r} is set by tfmetrics")
    return options


def from_environment(name: str) -> Any:
    """The value of an option by its variable alone, or else its default."""
    found = _find_variable(name)
    return _from_variable(name, *found, warn_once) if found else DECLARED[name].default


def from_flag(name: str, texts: list[str]) -> Any:
    """Parses a flag. `texts` has one item for each time that the flag was given."""
    option = DECLARED[name]
    origin = " ".join(f"{option.flag.split()[0]} {_shown(name, text)}" for text in texts)
    items = [item for text in texts for item in option.kind.flag_items(text)]
    return _from_text(name, items, origin, warn_once)


def _from_variable(name: str, variable: str, text: str, warn: _Warn) -> Any:
    items, bare = DECLARED[name].kind.items, without_outer_quotes(text)
    origin = f"{variable}={_shown(name, bare)}"
    if items is None:
        return _from_text(name, [bare], origin, warn)
    is_quoted_whole = text[0] not in bare  # otherwise the quotes belong to the items
    return _from_text(name, items(bare if is_quoted_whole else text), origin, warn)


def _from_text(name: str, texts: list[str], origin: str, warn: _Warn) -> Any:
    kind = DECLARED[name].kind
    is_destination = DECLARED[name].output and name != "port"
    if is_destination and (word := texts[-1].strip().lower()) in OFF + ON:
        if kind is not PATH:
            if word in ON:
                placeholder = DECLARED[name].flag.split()[1]
                warn(origin, f"{origin} has no effect: expected a {placeholder}")
            return None
        if not word.isdigit():  # a directory may have any name, such as a rank
            warn(origin, f"{origin} is used as a directory name; leave it empty to turn it off")
    parsed = _checked(origin, kind.parse, texts if kind.is_list else texts[-1])
    return _checked(origin, kind.check, parsed)


def _checked(origin: str, check: Callable[[Any], Any], value: object) -> Any:
    try:
        return check(value)
    except Expected as expected:
        raise ConfigError(f"{origin}: expected {expected}") from None


def _shown(name: str, value: object) -> str:
    """The value of an option for use in a message, with secrets hidden."""
    is_url = name in ("push", "otlp") or name not in DECLARED  # a misspelt option may be one too
    if isinstance(value, str):
        return repr(hide_in_url(value) if is_url else hide_in_message(value))
    return hide_in_url(repr(value)) if is_url else repr(value)


def variable_of(name: str) -> str:
    return _PREFIX + name.upper()


def _find_variable(name: str) -> tuple[str, str] | None:
    """The option's variable and its text, if it is set."""
    for variable in _spellings(name):
        text = os.environ.get(variable, "").strip()
        if without_outer_quotes(text) and not without_outer_quotes(text).startswith(_LINK_VALUES):
            return variable, text
    return None


def without_outer_quotes(text: str) -> str:
    """Removes surrounding quotes, which an env file passes on literally."""
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1].strip() if is_quoted else text


def misspelt() -> Iterator[tuple[str, str]]:
    """Yields each unknown TFMETRICS_* variable that resembles a known one, and that known one."""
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
