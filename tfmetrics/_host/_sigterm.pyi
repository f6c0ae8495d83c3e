from collections.abc import Callable

def arm(last_work: Callable[[], None], may_hold: Callable[[], bool], /) -> None:
    """From now on, a SIGTERM that is at its default first has `last_work` run in a thread.

    The process dies of the signal when that returns, or after 1.8 s. Meanwhile the main thread
    calls `may_hold` between its instructions, and stops for good once that is true.
    """

def disarm() -> None:
    """Call it before the interpreter goes. If the signal has arrived, it never returns."""

def wrap_signal(original: Callable[..., object], /) -> Callable[..., object]:
    """A stand-in for `_signal.signal`, after which a default that was put back is armed again."""
