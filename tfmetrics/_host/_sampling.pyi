from collections.abc import Container
from types import CodeType

def sleep(seconds: float, /) -> float:
    """Returns how long it then waited for the GIL."""

def stacks(
    threads: Container[int] | None, deepest: int = ..., /
) -> dict[int, list[tuple[CodeType, int]]]:
    """The code and the instruction of each frame, the innermost first. None is all threads."""

def cpu_times(threads: Container[int] | None, /) -> dict[int, float]: ...
