"""What the loops report, and the time budget that follows from it."""

import collections
import dataclasses
import math
import time
from collections.abc import Callable, Mapping

from tfmetrics._host._threads import Flag, main_ident
from tfmetrics._model import _paths
from tfmetrics._model._findings import Location
from tfmetrics._model._samples import Runtime, Sighting, Training
from tfmetrics._model._snapshot import Cells, Metric
from tfmetrics._training import _phase
from tfmetrics._training._budget import Budget
from tfmetrics._training._corrections import Corrections
from tfmetrics._training._journal import Journal
from tfmetrics._training._loop import Loop
from tfmetrics._training._phase import Durations, Phase
from tfmetrics._training._reading import Extent

_LEARNING_PERIOD_SECONDS = 0.25
_QUIET_SECONDS = 2  # no step is overdue sooner than this


class Recorder:
    """Hold `lock` to use any attribute or method, except for those that say that they take it.
    What happens in each step is noted there instead."""

    def __init__(self, monotonic: Callable[[], float], birth: Callable[[], float]) -> None:
        """`birth` gives the start of the process, by that clock."""
        self._birth = birth
        self.lock = Journal(monotonic)
        self.reset()

    def clock(self) -> float:
        """The age of the process. Needs no lock."""
        return self.lock.stamp() - self.lock.origin

    def reset(self) -> None:
        self.lock.origin = self._birth()
        self.budget = Budget(self.clock())
        self.phases: dict[str, Phase] = collections.defaultdict(Phase)
        self.loops: dict[str, Loop] = {}  # those that are running, by phase
        self.saves = Durations()
        self.thread = main_ident()  # the one whose time is divided
        self.started: float | None = None
        self.outermost: Extent | None = None  # around the latest step, recorded or not
        self.place = ""
        self.watched_since = -math.inf
        self.heard = 0.0
        self.sightings: collections.deque[tuple[float, Sighting, float]] = collections.deque(
            maxlen=2000
        )
        self.corrections = Corrections(self.budget)
        self._border = Flag()
        self._longest_quiet = 0.0
        self._warm_up: Training | None = None
        self._stepped: Training | None = None
        self._stepped_due = 0.0
        self._stage: tuple[int, tuple[Extent, ...]] = (0, ())
        self._location: Location | None = None
        self._last_loop: Loop | None = None
        self._last_save: tuple[float, int] | None = None

    def begin(self, loop: Loop, span: str, noted: float | None = None) -> None:
        now = loop.heard = self.heard = self.clock() if noted is None else noted
        self.phases[loop.phase]
        self.loops[loop.phase] = loop
        self._cross_border()
        others = [each for each in self.loops.values() if each.thread == self.thread]
        if not others or (loop.phase == "train" and loop.thread != self.thread):
            self.thread = loop.thread
        if loop.thread == self.thread:
            self.started = now if self.started is None else self.started
            if loop.phase == "train" or "train" not in self.phases:
                self.outermost = loop.outermost
            self.budget.enter(span, now)
            self.budget.take("open", "compute" if loop.phase == "train" else "evaluation", now)
        if loop.phase == "train":
            if loop.location != self._location:
                self.phases["train"].forget_losses()
            self._location, self._last_loop = loop.location, loop
            if loop.extents != self._stage[1]:
                self.corrections.loop_begins(now, is_first=not self._stage[0])
                self._stage = (self._stage[0] + 1, loop.extents)

    def end(self, loop: Loop) -> None:
        if self.loops.get(loop.phase) is not loop:
            return
        self._cross_border()
        del self.loops[loop.phase]
        now = self.heard = self.clock()
        if loop.thread == self.thread:
            # An evaluation may have run inside a training loop, which now goes on.
            # A report from outside any loop holds nothing.
            hosts = (each for each in self.loops.values() if each.extents or each.teller == "steps")
            host = next((each for each in hosts if each.thread == self.thread), None)
            span = {"keras": "between", "steps": "body"}.get(host.teller if host else "", "open")
            if host:
                host.heard = now
            self.budget.enter("evaluation" if host and host.phase != "train" else span, now)
            self.budget.take("open", "python" if host else "idle", now)

    def enter(self, now: float, loop: Loop, span: str) -> None:
        if loop.thread == self.thread:
            self.budget.enter(span, now)

    def add_steps(self, loop: Loop, steps: int, seconds: float | None, now: float) -> None:
        """`seconds` is for all the steps together, and None if it is not known."""
        phase = self.phases[loop.phase]
        if now - self.heard > self._longest_quiet:
            self._longest_quiet = now - self.heard
        phase.steps += steps
        loop.done += steps
        phase.last_step = loop.heard = self.heard = now
        if seconds is not None:
            phase.durations.add(seconds, steps)
            loop.latest_seconds = seconds
            if loop.first_seconds is None:
                loop.first_seconds = seconds
        if now >= self._stepped_due and loop.phase == "train":
            self._stepped = Training(self.budget.totals(now), {"train": phase.steps})
            self._warm_up = self._warm_up or self._stepped
            # Not at every step, for its cost, but within 1% of their time and within a second.
            self._stepped_due = now + min(1.0, (now - sum(self._warm_up.time.values())) / 100)

    def add_save(self, seconds: float) -> None:
        """Takes the lock."""
        with self.lock:
            self.saves.add(seconds)
            self._last_save = self.clock(), (self.phases.get("train") or Phase()).steps

    def correct(self, runtime: Runtime) -> None:
        """Takes the lock."""
        with self.lock:
            self.corrections.apply(runtime, self.clock())

    def await_border(self, seconds: float) -> bool:
        """Waits, for that long at most, until a correction would tell the most: when training
        turns to another phase or back, and soon in a new loop. Needs no lock."""
        is_new = "train" in self.loops and self.corrections.is_learning(self.clock())
        if self._border.wait(min(seconds, _LEARNING_PERIOD_SECONDS) if is_new else seconds):
            self._border = Flag()
            return True
        return is_new and seconds > _LEARNING_PERIOD_SECONDS

    def _cross_border(self) -> None:
        if "train" in self.loops:
            self._border.set()

    def look_closely(self) -> None:
        """Have the stacks sampled as often as at the start of a run. Needs no lock."""
        self.watched_since = self.clock()

    def observer_from_now(self) -> Callable[[float], Training]:
        """Like `observe`, but a loss is bad if it has been at any time since this call."""
        before = self.phases.get("train", Phase()).bad_values

        def observe(since: float) -> Training:
            train = self.phases.get("train", Phase())
            bad_loss = train.latest_bad_loss if train.bad_values > before else None
            return dataclasses.replace(self.observe(since), bad_loss=bad_loss)

        return observe

    def metrics(self) -> list[Metric]:
        """Takes the lock."""
        with self.lock:
            now = self.clock()
            seconds: Cells = {
                (activity,): each for activity, each in self.budget.totals(now).items()
            }
            saves: Cells = {(): self.saves.histogram()}
            return [
                *_phase.metrics(self.phases, self._overdue(now), time.time() - now),
                Metric(_paths.TIME, _TIME_HELP, "cumulative", "double", ("activity",), seconds),
                Metric(_paths.SAVE_DURATION, _SAVE_HELP, "cumulative", "histogram", (), saves),
            ]

    def observe(self, since: float) -> Training:
        """With the sightings after `since`. Takes the lock."""
        with self.lock:
            now, train = self.clock(), self.phases.get("train") or Phase()
            loop = self.loops.get("train") or next(iter(self.loops.values()), None)
            seen: dict[Sighting, float] = collections.defaultdict(float)
            for moment, sighting, seconds in reversed(self.sightings):
                if moment <= since:
                    break
                seen[sighting] += seconds
            observed = Training(
                time=self.budget.totals(now),
                steps={name: phase.steps for name, phase in self.phases.items()},
                started=self.started,
                warm_up=self._warm_up,
                stepped=self._stepped,
                stage=self._stage[0],
                last_step=train.last_step,
                epoch=int(epoch) if 0 < (epoch := train.values.get("epoch", 0)) < 1e15 else 0,
                saves=int(self.saves.histogram().num),
                loss=train.values.get("loss"),
                bad_loss=train.bad_loss,
                place=self.place,
                location=self._location,
                quiet=now - self.heard,
                longest_quiet=self._longest_quiet,
                overdue=max(self._overdue(now).values(), default=0.0),
                last_loop=(last.done, last.total) if (last := self._last_loop) else None,
                last_save=self._last_save,
                sightings=tuple(seen.items()),
            )
            return (
                dataclasses.replace(observed, done=loop.done, total=loop.total)
                if loop
                else observed
            )

    def _overdue(self, now: float) -> Mapping[str, float]:
        """For each running loop. One that has reported since is what the others wait for."""
        latest = max(self.loops.values(), key=lambda loop: loop.heard, default=None)
        waits = {name: now - max(loop.excused, self.heard) for name, loop in self.loops.items()}
        return {
            name: loop.overdue(waits[name])
            if loop is latest and waits[name] > _QUIET_SECONDS
            else 0.0
            for name, loop in self.loops.items()
        }


_TIME_HELP = "The life of the process, divided by what its training thread was doing."
_SAVE_HELP = "The time that Keras took to save a model or its weights."
