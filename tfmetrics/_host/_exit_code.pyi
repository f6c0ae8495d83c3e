def watch_code(attributes: dict[str, object], /) -> None:
    """`attributes` is the dict of the type SystemExit."""

def watch_exit(function: object, /) -> None:
    """`function` is sys.exit. Only for Python 3.10 and 3.11."""

def unwatch(attributes: dict[str, object], /) -> None:
    """Undoes both."""

def code() -> object:
    """Of the SystemExit that is ending the process: None without one, and ... if unsure."""
