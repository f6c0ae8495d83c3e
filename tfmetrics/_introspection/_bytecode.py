"""Finds a function's loops in its bytecode, because its source may be edited or missing."""

import bisect
import dis
import inspect
import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from types import CodeType
from typing import Literal, TypeAlias

_Uses: TypeAlias = Literal["", "sleep", "wait", "queue", "numpy"]

_NAMES: dict[_Uses, set[str]] = {
    "sleep": {"sleep"},
    "wait": {"wait", "acquire", "recv", "select"},
    "numpy": {"np", "numpy", "asarray", "asanyarray"},
    "queue": {"get", "result", "join"},
}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_NO_FALL_THROUGH = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_")
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Bytecode:
    """The loops of one code object, and the names that each of its lines uses."""

    def __init__(self, code: CodeType) -> None:
        instructions = list(dis.get_instructions(code))
        self._offsets = [each.offset for each in instructions]
        self._opnames = [each.opname for each in instructions]
        lines = _lines(code, self._offsets)
        self._names: dict[int, set[str]] = {}
        for instruction, line in zip(instructions, lines, strict=True):
            if instruction.opcode in dis.hasname:
                self._names.setdefault(line, set()).add(instruction.argval)
        # A generator or coroutine is off the stack for part of each iteration, so skip its loops.
        self._loops = [] if code.co_flags & _SUSPENDS else _loops(instructions, lines)

    def loops_around(self, line: int) -> tuple[tuple[int, int], ...]:
        """The first and last line of each loop that contains `line`, outermost first."""
        return tuple((first, last) for first, last in self._loops if first <= line <= last)

    def is_at_next_item(self, offset: int) -> bool:
        return self._opnames[bisect.bisect_right(self._offsets, offset) - 1] == "FOR_ITER"

    def uses(self, line: int) -> _Uses:
        on_line = self._names.get(line, set())
        return next((uses for uses, names in _NAMES.items() if names & on_line), "")


def line_at(code: CodeType, offset: int) -> int:
    found = (line for start, end, line in code.co_lines() if start <= offset < end)
    return next(found, None) or code.co_firstlineno


def _lines(code: CodeType, offsets: Sequence[int]) -> list[int]:
    """The line of each instruction, or 0 for an instruction that the compiler added."""
    ranges = list(code.co_lines())
    starts = [start for start, _, _ in ranges]
    return [ranges[bisect.bisect_right(starts, offset) - 1][2] or 0 for offset in offsets]


def _loops(instructions: list[dis.Instruction], lines: list[int]) -> list[tuple[int, int]]:
    position = {each.offset: index for index, each in enumerate(instructions)}
    last_by_first: dict[int, int] = {}
    for jump in _backward_jumps(instructions):
        start, end = position[jump.argval], position[jump.offset] + 1
        body = [line for line in lines[start:end] if line]
        if body and instructions[start].opname == "FOR_ITER":
            # A branch that ends in `break` may come after the last backward jump.
            leaves = position[instructions[start].argval]
            following = min((line for line in lines[leaves:] if line > max(body)), default=math.inf)
            body += [line for line in lines[end:leaves] if max(body) < line < following]
        if body:  # each `continue` is a jump of the same loop
            last_by_first[min(body)] = max(last_by_first.get(min(body), 0), *body)
    return sorted(last_by_first.items())


def _backward_jumps(instructions: list[dis.Instruction]) -> Iterator[dis.Instruction]:
    """The backward jumps that can be reached without an exception.

    From Python 3.12, exception handlers are placed at the end of a function and jump back. Those
    jumps are not loops.
    """
    by_offset = {each.offset: each for each in instructions}
    following = dict(pairwise(by_offset))
    waiting = [0]
    while waiting:
        if (instruction := by_offset.pop(waiting.pop(), None)) is None:
            continue
        if instruction.opcode in _JUMPS:
            waiting.append(instruction.argval)
            if instruction.argval <= instruction.offset:
                yield instruction
        if not instruction.opname.startswith(_NO_FALL_THROUGH) or "_IF_" in instruction.opname:
            waiting.append(following.get(instruction.offset, 0))
