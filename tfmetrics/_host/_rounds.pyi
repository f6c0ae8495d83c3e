from collections.abc import Callable

class Bell:
    """Only a name for the capsule that `new_bell` returns."""

def start(function: Callable[[], tuple[float, Bell | None, bytes] | None], /) -> None:
    """Calls the function until it returns None. Between calls it waits for as many seconds as the
    function has returned, or until the bell rings, or else until one of the pollfds is ready."""

def new_bell() -> Bell: ...
def ring(bell: Bell, /) -> None:
    """Ends the wait for this bell that is under way, or else the next one."""

def close_gate() -> None:
    """No round begins until `open_gate`."""

def open_gate() -> None: ...
def end_all() -> None:
    """No round ever begins again."""
