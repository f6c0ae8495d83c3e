from collections.abc import Callable
from typing import Any, TypeVar

_Result = TypeVar("_Result")

def run(function: Callable[[], _Result], /) -> _Result:
    """Calls the body of one of our threads, with the collector's threshold raised."""

def wait(function: Callable[..., _Result], /, *arguments: Any) -> _Result:
    """Calls a blocking function with the program's threshold restored. The function must be a
    built-in one that creates no container. In the program's threads, this is a plain call."""

def poll(pollfds: bytearray, milliseconds: int, /) -> None:
    """poll(2) for `wait`: it fills in an array of struct pollfd, and so creates no container."""

def restore() -> None:
    """Restores the threshold in a child that was forked while a thread of ours was working."""
