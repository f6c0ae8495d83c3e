def register(descriptor: int, /) -> None:
    """In every child that is forked from now on, this descriptor is /dev/null."""

def unregister(descriptor: int, /) -> None:
    """Call it before the descriptor is closed."""
