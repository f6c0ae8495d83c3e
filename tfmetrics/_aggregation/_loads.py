"""Finds models that are loaded again for each call, and slow first calls after a load."""

from dataclasses import dataclass

from tfmetrics._aggregation._stack_analysis import analyze, is_in_user_loop
from tfmetrics._types._events import UNNAMED, Callee, CallSite, FirstCall
from tfmetrics._types._findings import Location
from tfmetrics._types._mappings import put_latest
from tfmetrics._types._observations import ColdStart, Reloads

_USUAL_CALLS = 5  # after the first call, to compare it with
_MOST_CALLS = 5000  # if none of these has the first call's stack, that call was a warm-up
_COLD_RATIO, _COLD_SECONDS = 10, 0.1


@dataclass(slots=True)
class _CallsAfterLoad:
    """The first call of a function after its model was loaded, and the calls since."""

    first_frames: tuple[Location, ...]
    first_seconds: float
    later_calls: int = 0
    later_seconds: float = 0.0
    has_same_stack: bool = False  # a later call has come from the same lines as the first


class LoadTracker:
    """Relates each load of a model to the calls that follow it."""

    def __init__(self) -> None:
        self.reloads = Reloads()
        self.cold_start: ColdStart | None = None
        self._locations: dict[Callee, Location | None] = {}  # of each model's latest load
        self._reloaded: dict[int, tuple[Callee, float]] = {}  # by thread, until its next call
        self._first_call_sites: dict[int, CallSite] = {}  # by thread, until that call ends
        self._after_load: dict[Callee, _CallsAfterLoad] = {}

    def model_loaded(
        self, thread: int, model: Callee, seconds: float, site: CallSite | None
    ) -> None:
        if model in self._locations:
            put_latest(self._reloaded, thread, (model, seconds))
        location = analyze(site.stack).location if site else self._locations.get(model)
        put_latest(self._locations, model, location)

    def first_call_started(self, now: float, event: FirstCall) -> None:
        if event.site:
            put_latest(self._first_call_sites, event.thread, event.site)

    def call_ended(
        self, now: float, thread: int, callee: Callee, seconds: float, site: CallSite | None
    ) -> None:
        if thread in self._reloaded:
            model, load_seconds = self._reloaded.pop(thread)
            loads, total = self.reloads.loads + 1, self.reloads.seconds + load_seconds
            name = "" if model.model == UNNAMED else model.model
            self.reloads = Reloads(loads, total, name, self._locations.get(model))
        if first_site := self._first_call_sites.pop(thread, None):
            # A call from a loop of the user's is batch work, for which no request waits.
            if not is_in_user_loop(first_site.stack):
                frames = analyze(first_site.stack).classified.frames
                put_latest(self._after_load, callee, _CallsAfterLoad(frames, seconds))
        elif calls := self._after_load.get(callee):
            calls.later_calls += 1
            calls.later_seconds += seconds
            if site and analyze(site.stack).classified.frames == calls.first_frames:
                calls.has_same_stack = True
            if calls.later_calls >= (_USUAL_CALLS if calls.has_same_stack else _MOST_CALLS):
                self._check_first_call(now, callee, self._after_load.pop(callee))

    def _check_first_call(self, now: float, callee: Callee, calls: _CallsAfterLoad) -> None:
        usual = calls.later_seconds / calls.later_calls
        is_slow = calls.first_seconds > max(_COLD_RATIO * usual, _COLD_SECONDS)
        if not (is_slow and calls.has_same_stack):
            return
        location = self._locations.get(callee._replace(function=""))
        previous = self.cold_start.callee if self.cold_start else None
        is_again = previous is not None and previous._replace(version=callee.version) == callee
        self.cold_start = ColdStart(callee, calls.first_seconds, usual, now, is_again, location)
