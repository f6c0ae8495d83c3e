"""What follows the load of a model: whether it is loaded for each call, and who warms it up."""

from dataclasses import dataclass

from tfmetrics._aggregation._stack_analysis import analyze
from tfmetrics._types._events import Callee, CallSite
from tfmetrics._types._findings import Location
from tfmetrics._types._mappings import put_latest
from tfmetrics._types._observations import ColdStart, Reloads

_USUAL_CALLS = 5  # after the first, to compare it with
_MOST_CALLS = 5000  # if none of these comes the way that the first came, that was a warm-up
_COLD_RATIO, _COLD_SECONDS = 10, 0.1


@dataclass(slots=True)
class _FirstCall:
    frames: tuple[Location, ...]
    seconds: float
    later_calls: int = 0
    later_seconds: float = 0.0
    is_like_the_others: bool = False


class Loads:
    def __init__(self) -> None:
        self.reloads = Reloads()
        self.cold_start: ColdStart | None = None
        self._places: dict[Callee, Location | None] = {}  # of each source's latest load
        self._reloaded: dict[int, tuple[Callee, float]] = {}  # by a thread that has not called yet
        self._making_first_call: dict[int, CallSite] = {}
        self._first_calls: dict[Callee, _FirstCall] = {}

    def loaded(self, thread: int, source: Callee, seconds: float, site: CallSite | None) -> None:
        if source in self._places:
            put_latest(self._reloaded, thread, (source, seconds))
        put_latest(
            self._places, source, analyze(site.stack).location if site else self._places.get(source)
        )

    def first_call_begins(self, thread: int, site: CallSite) -> None:
        put_latest(self._making_first_call, thread, site)

    def call_ended(
        self, now: float, thread: int, callee: Callee, seconds: float, site: CallSite | None
    ) -> None:
        if thread in self._reloaded:
            source, loading = self._reloaded.pop(thread)
            count, total = self.reloads.loads + 1, self.reloads.seconds + loading
            self.reloads = Reloads(count, total, source.model, self._places.get(source))
        if first_site := self._making_first_call.pop(thread, None):
            # A loop of the user's works through data, and no request waits for it.
            if not any(frame.loops for frame in first_site.stack if frame.origin == "user"):
                frames = analyze(first_site.stack).classified.frames
                put_latest(self._first_calls, callee, _FirstCall(frames, seconds))
        elif first := self._first_calls.get(callee):
            first.later_calls += 1
            first.later_seconds += seconds
            if site and analyze(site.stack).classified.frames == first.frames:
                first.is_like_the_others = True
            if first.later_calls >= (_USUAL_CALLS if first.is_like_the_others else _MOST_CALLS):
                self._judge(now, callee, self._first_calls.pop(callee))

    def _judge(self, now: float, callee: Callee, first: _FirstCall) -> None:
        usual = first.later_seconds / first.later_calls
        if first.is_like_the_others and first.seconds > max(_COLD_RATIO * usual, _COLD_SECONDS):
            place = self._places.get(callee._replace(function=""))
            before = self.cold_start
            is_again = before is not None and before.callee[::2] == callee[::2]  # of any version
            self.cold_start = ColdStart(callee, first.seconds, usual, now, is_again, place)
