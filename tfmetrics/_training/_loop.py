"""One running loop, and where a stack stands in relation to it."""

from typing import Literal, TypeAlias

from tfmetrics._model._events import PhaseName, Site
from tfmetrics._model._findings import Location
from tfmetrics._model._samples import Activity
from tfmetrics._training._reading import Extent, Reading, read

# What tells of its steps: changes of variables, Keras, `steps()` or `record_step`.
Source: TypeAlias = Literal["updates", "keras", "steps", "record_step"]
Position: TypeAlias = Literal["inside", "around", "outside", "unknown"]


class Loop:
    def __init__(self, phase: PhaseName, source: Source, thread: int) -> None:
        self.phase, self.source, self.thread = phase, source, thread
        self.end_is_seen = source == "steps"  # an event tells it, whatever the stacks show
        self.activity: Activity | None = None  # now, as far as the loop itself tells
        self.is_between_epochs = False
        self.hides_steps = False  # each of its steps is a graph that makes many
        self.step_began: float | None = None
        self.first_seconds: float | None = None  # of its first step, which may have compiled
        self.latest_seconds = 0.0
        self.done = 0
        self.total: int | None = None
        self.extents: tuple[Extent, ...] = ()  # the loops that it is in, and last itself
        self.outermost: Extent | None = None
        self.location: Location | None = None
        self._root: tuple[str, str] | None = None  # of its greenlet's stacks

    def locate(self, site: Site) -> None:
        reading = read(site.stack)
        self.extents, self.outermost = reading.loops, next(iter(reading.loops), None)
        keras_calls = [extent for extent in reading.loops if not extent.first]
        if self.source == "keras" and keras_calls:
            # Loops around a call of Keras's go on after it has raised, so they say nothing.
            self.extents = (keras_calls[-1],)
        self.location = reading.location
        self._root = reading.root if site.has_greenlets else None

    def takes_in(self, site: Site) -> bool:
        """Whether a step from there is one of this loop's. An inner loop may make some."""
        loops = read(site.stack).loops
        shared = min(len(loops), len(self.extents))
        if (not shared and loops != self.extents) or loops[:shared] != self.extents[:shared]:
            return False
        self.extents = self.extents[:shared]
        return True

    def position(self, reading: Reading) -> Position:
        """A thread is around the loop while it is in one that holds it, as between epochs."""
        if not self.extents or self._root not in (None, reading.root):
            return "unknown"
        if self.extents[-1] in reading.loops:
            return "inside"
        return "around" if self.extents[0] in reading.loops else "outside"
