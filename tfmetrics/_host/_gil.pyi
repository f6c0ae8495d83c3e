def look_after(seconds: float, descriptor: int, /) -> float:
    """Sleeps, and then reads a thread's file `syscall` in /proc. Returns that moment."""

def was_waiting() -> bool | None:
    """Whether the thread waited for the GIL at the latest look. None if that is not known."""
