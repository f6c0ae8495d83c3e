"""Takes the plain calls out of a stretch of requests, so that they can be added up together.

One by one, they would cost a service whose model takes 1 ms half a percent of its throughput.
"""

import collections
from collections.abc import Collection, Container, Mapping, Sequence
from typing import NamedTuple

from tfmetrics._model._events import Callee, Door, Event, Kind

DOORS: set[Door] = {"call", "result"}  # all that a service's threads pass, for a request
_KEPT = -1


class Burst(NamedTuple):
    """Its times are by the events' clock, and 0 where there is none."""

    kept: list[Event]  # in their order
    calls: dict[Callee, list[Event]]  # the end of each of those that were taken out
    busy_seconds: float  # from the first event to the last, in which any thread was in a door
    idle_until: float
    caller: int  # who leads at the end
    progressed: float  # when the leading thread last did


def is_of_a_request(event: Event) -> bool:
    return event.kind in DOORS


def split(
    events: Sequence[Event],
    open_doors: Mapping[int, tuple[Door, ...]],
    caller: int,
    followed: Collection[object],
) -> Burst:
    """A plain call or wait lies within the stretch, and has no error, no site, and neither a
    callee nor a thread that is `followed`. The first and the last event stay, to move the clock."""
    entered: dict[tuple[int, Kind], int] = {
        (thread, door): _KEPT for thread, doors in open_doors.items() for door in doors
    }
    kept, last = {0, len(events) - 1}, len(events) - 1
    calls: dict[Callee, list[Event]] = collections.defaultdict(list)
    busy, busy_since, idle_until, progressed = 0.0, events[0].moment, 0.0, 0.0
    for position, event in enumerate(events):
        kind, subject, thread, start, end, error, value = event
        if end is None:
            if not entered:
                busy_since = idle_until = start
            if thread != caller and kind == "call" and not _is_in_a_door(caller, entered):
                caller = thread
            if thread == caller:
                progressed = start
            entered[thread, kind] = position
            if value or (followed and (subject in followed or thread in followed)):
                kept.add(position)
        elif (entry := entered.pop((thread, kind), None)) is not None:  # or else from before a fork
            if not entered:
                busy += end - busy_since
            if thread == caller and not (error and kind == "call"):
                progressed = end
            if error or entry == _KEPT or entry in kept or position == last:
                kept.update((entry, position))
            elif kind == "call":
                calls[subject].append(event)
    if entered:
        busy += events[last].moment - busy_since
    in_order = sorted(kept.union(entered.values()) - {_KEPT})
    return Burst([events[each] for each in in_order], calls, busy, idle_until, caller, progressed)


def _is_in_a_door(thread: int, entered: Container[tuple[int, Kind]]) -> bool:
    return (thread, "call") in entered or (thread, "result") in entered
