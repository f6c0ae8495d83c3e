"""Hides possible secrets in messages, URLs, source lines and the command line."""

import os
import re
import shlex
import sys
import tokenize
from collections.abc import Iterator, Sequence

from tfmetrics._types._paths import words_of

HIDDEN = "***"

_SECRET_WORD = re.compile(
    r".*(passw(or)?d|secret|token|key|credential)s?|pass|passphrase|pw|pwd|pin|otp|auth"
    r"|authorization|cookie|signature|sig|dsn|webhook"
)
_HARMLESS_WORDS = {"tokens", "keys"}  # as in max_tokens
_SHORTEST_VALUE = 4  # characters; hiding a variable's "1" would garble every message

_IN_MESSAGES = [
    # The credentials in a URL. An unescaped password may contain any character.
    re.compile(r"(?P<kept>://)\S+(?=@)"),
    # A query string. It may also follow a bare path, as in urllib3's errors.
    re.compile(r"""(?P<kept>(?:://|(?<![\w/])/)[^\s?#]*[?#])[^\s"'<>]+"""),
    re.compile(r"""(?i)(?P<kept>\b(?:authorization|cookie)["']?\s*[:=,]\s*(?:b?["'])?)[^"'\n]+"""),
    re.compile(r"(?P<kept>\b(?:[Bb]earer|Basic) )(?![a-z]+\b(?![\w.~+/=-]))[\w.~+/=-]+"),
]
# Such as password=x in a connection string, or 'X-Api-Key': 'x' in a dict of headers.
_NAMED_VALUE = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]{2,64})(?:=|["']\s*:\s*)(?P<value>b?"[^"]*"|b?'[^']*'|[^\s,;&)}]+)"""
)
_STRING_STARTS = ("FSTRING_START", "TSTRING_START")
_STRING_ENDS = ("FSTRING_END", "TSTRING_END")

# Patterns for the command line.
_MAX_COMMAND_LENGTH = 1000
_PYTHON_SWITCHES = "-[bBdEiIOPqsSuvx]*"
_NAME = r"[A-Za-z][\w.-]{0,39}"
_FLAG = re.compile(rf"--(?:{_NAME})?|-[A-Za-z]{{0,2}}")  # `-pvalue` is a flag and its value
# Hydra writes +name=value. The value must not be empty or start with =, to exclude base64 padding.
_ASSIGNMENT = re.compile(rf"([-+~]{{0,2}}{_NAME})=([^=].*)", re.DOTALL)
_NUMBER = r"[-+]?(\d{1,9}(\.\d{0,9})?|\.\d{1,9})(e[-+]?\d{1,3})?"
_HARMLESS = re.compile(rf"{_NUMBER}(,{_NUMBER})*|true|false|none|null", re.IGNORECASE)


def names_a_secret(name: str) -> bool:
    """Whether an option, variable or header with this name probably contains a secret."""
    return any(map(_SECRET_WORD.fullmatch, set(words_of(name)) - _HARMLESS_WORDS))


def hide_in_message(text: str) -> str:
    """Hides URL credentials and queries, authorization headers, and secret values in a message.

    A value is secret if its name suggests so, either in the text or in the environment.
    """
    for value in sorted(_secret_variables(), key=len, reverse=True):
        text = text.replace(value, HIDDEN)
    for pattern in _IN_MESSAGES:
        text = pattern.sub(rf"\g<kept>{HIDDEN}", text)
    return _NAMED_VALUE.sub(_without_secret_value, text)


def hide_in_url(text: str) -> str:
    """Hides anything that could be the credentials or query of a URL, even a malformed one."""
    login, at, address = text.rpartition("@")
    if re.search("[?#]", login):  # the @ may be in the query, or the ? in the password
        return HIDDEN
    address = re.sub(r"(?s)([?#]).+", rf"\1{HIDDEN}", address)
    return f"{HIDDEN}@{address}" if at else address


def hide_in_source(lines: Sequence[str]) -> list[str]:
    """The lines of a Python file, with every string literal hidden and without comments.

    Lines that cannot be read as Python come back empty.
    """
    shown = [""] * len(lines)
    row = column = 0  # the end of the text processed so far
    for token, is_string in _tokens(lines):
        (first_row, first_column), end = token.start, token.end
        if token.type == tokenize.ERRORTOKEN and token.string in "\"'":  # an unterminated string
            shown[first_row - 1] = ""
            break
        if token.type != tokenize.COMMENT and token.string.strip():
            gap = lines[row - 1][column:first_column] if row == first_row else ""
            shown[first_row - 1] += gap + (f'"{HIDDEN}"' if is_string else token.string)
            row, column = end
    return shown


def _tokens(lines: Sequence[str]) -> Iterator[tuple[tokenize.TokenInfo, bool]]:
    """Yields each token and whether it is a string. Joins the parts of an f-string (3.12+)."""
    begun: list[tokenize.TokenInfo] = []
    try:
        for token in tokenize.generate_tokens(iter(lines).__next__):
            if (kind := tokenize.tok_name[token.type]) in _STRING_STARTS:
                begun.append(token)
            elif kind in _STRING_ENDS and (start := begun.pop()) and not begun:
                yield start._replace(end=token.end), True
            elif not begun:
                yield token, kind == "STRING"
    except (tokenize.TokenError, SyntaxError):
        return


def _secret_variables() -> Iterator[str]:
    for name, value in os.environ.copy().items():
        value = value.strip().strip("\"'")
        is_switch = value.lower() in ("true", "false", "none")
        is_candidate = len(value) >= _SHORTEST_VALUE and not is_switch and name != "PWD"
        if is_candidate and names_a_secret(name):
            yield value
            yield repr(value)[1:-1]  # as a KeyError shows it


def _without_secret_value(match: re.Match[str]) -> str:
    if not names_a_secret(match["name"]):
        return match[0]
    return match[0].removesuffix(match["value"]) + HIDDEN


def command() -> str:
    """The command that started this process.

    Any argument could be a secret, so this shows only the program, option names, numbers and
    booleans.
    """
    program, arguments = _split(sys.orig_argv)
    shown = [*map(shlex.quote, program), *map(_shown, arguments, ["", *arguments])]
    return " ".join(shown).encode(errors="backslashreplace").decode()[:_MAX_COMMAND_LENGTH]


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """Splits a command after the script or module name.

    Code given with -c counts as an argument.
    """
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
