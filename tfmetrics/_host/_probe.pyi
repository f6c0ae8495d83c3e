from collections import deque
from collections.abc import Callable
from typing import Any

class Probe:
    """Calls `original` with whatever it is given, and appends events of this `kind` to the queue.

    It only passes the call on while its `group` is not enabled, while the thread is inside one of
    the groups in the mask `hidden_by`, or while `is_eager()` is false.

    The subject is the entry in `subjects` for the id of the first argument, or else
    `before(args, kwargs)`, or without that hook `subject`. None passes the call on too.
    `emits` is 1 for a mark before the call, 2 for one after it, 3 for a door and 0 for no event.
    `look()` gives the first event's value, a few times a second at most for each subject.
    `after(subject, args, result)` follows a call that has returned.
    """

    def __init__(
        self,
        original: Callable[..., Any],
        kind: str | None,
        subject: object,
        subjects: dict[int, Any] | None,
        before: Callable[..., object] | None,
        after: Callable[..., object] | None,
        look: Callable[[], object] | None,
        is_eager: Callable[[], object] | None,
        group: int,
        hidden_by: int,
        emits: int,
        counts_rows: bool,
    ) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

def connect(
    queue: deque[Any],
    event_type: type,
    shape_getters: dict[int, tuple[Callable[[Any], tuple[int, ...]], ...]],
    class_name: Callable[[type], str],
    method_type: type,
    /,
) -> None:
    """`shape_getters` goes by the id of a type, and those of one type are tried in turn."""

def enable(groups: int, is_on: bool, /) -> None:
    """In a forked child, every group but the first is off again."""

def on_first_use(callback: Callable[[], object] | None, /) -> None:
    """Until None is given, every probe first calls this, whether it is enabled or not."""

def open_groups() -> int:
    """The mask of those that this thread is inside."""
