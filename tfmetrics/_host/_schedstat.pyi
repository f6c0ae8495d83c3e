def threads() -> list[int]:
    """The kernel's ids of this process's threads."""

def waited(thread: int, /) -> int | None:
    """The nanoseconds for which it has been ready but not running. None if it has ended, or the
    kernel does not tell."""
