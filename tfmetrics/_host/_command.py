"""The command that started this process, fit to be shown.

Any argument could be a secret, whatever it is called. So only what is known to be harmless is
shown: the program, the names of its options, and numbers and switches.
"""

import re
import shlex
import sys

from tfmetrics._host._secrets import HIDDEN, names_a_secret

_LONGEST = 1000

_PYTHON_SWITCHES = "-[bBdEiIOPqsSuvx]*"
_NAME = r"[A-Za-z][\w.-]{0,39}"
_FLAG = re.compile(rf"--(?:{_NAME})?|-[A-Za-z]{{0,2}}")  # `-pvalue` is a flag and its value
# Hydra writes +name=value. A value cannot be empty or begin with =, since base64 ends so.
_ASSIGNMENT = re.compile(rf"([-+~]{{0,2}}{_NAME})=([^=].*)", re.DOTALL)
_NUMBER = r"[-+]?(\d{1,9}(\.\d{0,9})?|\.\d{1,9})(e[-+]?\d{1,3})?"
_HARMLESS = re.compile(rf"{_NUMBER}(,{_NUMBER})*|true|false|none|null", re.IGNORECASE)


def command() -> str:
    program, arguments = _split(sys.orig_argv)
    shown = [*map(shlex.quote, program), *map(_shown, arguments, ["", *arguments])]
    return " ".join(shown).encode(errors="backslashreplace").decode()[:_LONGEST]


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """Python with its own options and the script or module, and the rest. Code is of the rest."""
    position = 1
    while position < len(words):
        word = words[position]
        if not word.startswith("-") or re.fullmatch(rf"{_PYTHON_SWITCHES}m.+", word):
            return words[: position + 1], words[position + 1 :]
        if re.fullmatch(rf"{_PYTHON_SWITCHES}[WX]", word):
            position += 2
        elif word != "-" and re.fullmatch(rf"{_PYTHON_SWITCHES}(m|[WX].+)?", word):
            position += 1
        else:
            break
    return words[:position], words[position:]


def _shown(word: str, previous: str) -> str:
    if _FLAG.fullmatch(previous) and names_a_secret(previous):
        return HIDDEN
    if _FLAG.fullmatch(word) or _HARMLESS.fullmatch(word):
        return word
    if assignment := _ASSIGNMENT.fullmatch(word):
        name, value = assignment.groups()
        is_harmless = _HARMLESS.fullmatch(value) and not names_a_secret(name)
        return word if is_harmless else f"{name}={HIDDEN}"
    return HIDDEN
