"""The calls and requests of the workers of one run, including those that have exited."""

from typing import TypeVar

from tfmetrics._types._error_counts import ErrorCount
from tfmetrics._types._status import Json
from tfmetrics._types._traffic import RECENT_SECONDS
from tfmetrics.exporter.workers import _sums
from tfmetrics.exporter.workers._protocol import Sender

_NEW_RUN_SECONDS = 300  # without any worker; more than a restart of all workers takes
_SAMPLE_SECONDS = 3  # the least time between two samples that are kept
_JUDGED_SECONDS = 300

_Value = TypeVar("_Value")


class LastingTraffic:
    """Their sums, and a short history of those. It does no I/O."""

    def __init__(self, stored: Json | None = None) -> None:
        self.began_at = 0.0
        self._earlier = _sums.nothing()  # of the workers that have been replaced
        self._latest: dict[int, tuple[Sender, Json]] = {}  # by number
        self.samples: list[tuple[float, Json]] = []  # the sums of the last seconds, by Unix time
        self._counts: list[tuple[float, dict[str, tuple[int, int]]]] = []  # of the last minutes
        if stored:
            self.began_at, self._earlier = stored["began_at"], stored["earlier"]
            self.samples, self._counts = stored["samples"], stored["counts"]
            for number, (sender, sums) in stored["latest"].items():
                self._latest[int(number)] = Sender(*sender), sums

    def as_json(self) -> Json:
        return {
            "began_at": self.began_at,
            "earlier": self._earlier,
            "latest": self._latest,
            "samples": self.samples,
            "counts": self._counts,
        }

    def begin_run(self, at: float) -> None:
        self.began_at, self._earlier, self._latest = at, _sums.nothing(), {}
        self.samples, self._counts = [], []

    def take(self, number: int, sender: Sender, status: Json) -> None:
        heard_at = max((each.at for each, _ in self._latest.values()), default=self.began_at)
        if sender.joined_at - heard_at > _NEW_RUN_SECONDS:
            self.begin_run(min(sender.joined_at, status["run"]["started_at"]))
        if number in self._latest:
            before, sums = self._latest[number]
            if sender.is_overtaken_by(before):
                return
            if not sender.is_same_process(before):
                self._earlier = _sums.added([self._earlier, sums])
        for other, (before, _) in list(self._latest.items()):
            if other != number and sender.is_same_process(before):  # it has a new number
                del self._latest[other]
        self._latest[number] = sender, _sums.of_status(status)

    def sender_of(self, number: int) -> Sender | None:
        """That of the latest worker with this number, or else of any worker."""
        known = self._latest.get(number) or next(iter(self._latest.values()), None)
        return known[0] if known else None

    def sample(self, now: float) -> None:
        """Call it once every live worker has been asked."""
        sums = _sums.added([self._earlier, *(sums for _, sums in self._latest.values())])
        entries = (*sums["calls"], *sums["requests"])
        counts = {_sums.name_of(each): (each["count"], each["errors"]) for each in entries}
        self.samples = _appended(self.samples, (now, sums), RECENT_SECONDS + _SAMPLE_SECONDS)
        self._counts = _appended(self._counts, (now, counts), _JUDGED_SECONDS)

    def error_counts(self, name: str) -> list[ErrorCount]:
        return [ErrorCount(time, *counts.get(name, (0, 0))) for time, counts in self._counts]


def _appended(
    samples: list[tuple[float, _Value]], new: tuple[float, _Value], seconds: float
) -> list[tuple[float, _Value]]:
    """Frequent readers must not fill the history, so the new sample may replace the last one."""
    kept = [each for each in samples if new[0] - seconds < each[0] < new[0]]
    if len(kept) > 1 and kept[-1][0] - kept[-2][0] < _SAMPLE_SECONDS:
        kept.pop()
    return [*kept, new]
