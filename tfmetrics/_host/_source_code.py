"""Finds the loops in the user's source files.

It uses tokenize and not ast: in some releases of Python 3.11 and 3.12, parsing in two threads at
once raises in one of them, and AutoGraph parses in the host's.
"""

import contextlib
import functools
import linecache
import sys
import tokenize
from typing import NamedTuple

from tfmetrics._host._descriptors import is_stream

_MOST_LINES = 20_000


class LoopLines(NamedTuple):
    first: int
    header_end: int  # the line of a `for`'s colon; 0 for a `while`
    last: int
    function: str
    yields: bool  # if so, its frame is off the stack for a part of each round


def line(file: str, number: int) -> str:
    lines = _lines(file)
    return lines[number - 1].strip() if 0 < number <= len(lines) else ""


def loops_around(file: str, number: int, function: str) -> list[LoopLines]:
    """The outermost first. Empty where there is no source, as for code given to exec()."""
    return [
        loop
        for loop in _loops(file)
        if loop.first <= number <= loop.last and loop.function == function and not loop.yields
    ]


@functools.lru_cache(maxsize=256)
def _lines(file: str) -> list[str]:
    """As they were first seen, since the file may be edited while the job runs."""
    if file == "<string>" and sys.orig_argv[: -len(sys.argv)][-1:] == ["-c"]:
        return sys.orig_argv[-len(sys.argv)].splitlines(keepends=True)
    return [] if is_stream(file) else linecache.getlines(file)


@functools.lru_cache(maxsize=256)
def _loops(file: str) -> list[LoopLines]:
    statements = _statements(file)
    loops = []
    functions = [(-1, "<module>")]
    for index, (column, first, last, words) in enumerate(statements):
        while functions[-1][0] >= column:
            functions.pop()
        if words[0] in ("def", "class") and len(words) > 1:
            functions.append((column, words[1]))
        elif words[0] in ("for", "while"):
            end = index + 1
            while end < len(statements) and statements[end].column > column:
                end += 1
            body = statements[index:end]
            header_end = last if words[0] == "for" and len(body) > 1 else 0
            yields = any("yield" in each.words for each in body)
            loops.append(LoopLines(first, header_end, body[-1].last, functions[-1][1], yields))
    return loops


class _Statement(NamedTuple):
    column: int
    first: int
    last: int
    words: list[str]


def _statements(file: str) -> list[_Statement]:
    statements, lines = [], _lines(file)
    layout = (tokenize.NL, tokenize.COMMENT, tokenize.INDENT, tokenize.DEDENT)
    tokens: list[tokenize.TokenInfo] = []
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        source = iter(lines if len(lines) <= _MOST_LINES else [])
        for token in tokenize.generate_tokens(lambda: next(source, "")):
            if token.type == tokenize.NEWLINE and tokens:
                (first, column), words = tokens[0].start, [each.string for each in tokens]
                del words[: words[0] == "async" and len(words) > 1]
                statements.append(_Statement(column, first, token.start[0], words))
                tokens = []
            elif token.type not in layout:
                tokens.append(token)
    return statements
