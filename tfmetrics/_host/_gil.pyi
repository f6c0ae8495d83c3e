def look_after(seconds: float, descriptor: int, inode: int, /) -> tuple[float, bool | None]:
    """Sleeps, and then reads a thread's file `syscall` in /proc, if the descriptor is still that.
    Returns the moment, and whether the thread waited for the GIL, or None if that is not known."""
