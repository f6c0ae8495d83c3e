"""Explains how a run ended: the cause, how far training got, and what work was lost."""

import dataclasses
import itertools
import math
from collections.abc import Iterator

from tfmetrics._diagnosis import _memory_kinds
from tfmetrics._diagnosis._memory_trend import held
from tfmetrics._diagnosis._window import Window
from tfmetrics._introspection import _source_code
from tfmetrics._types._ending import Cause, Ending, LastSeen
from tfmetrics._types._formatting import counted, duration, size
from tfmetrics._types._status import Point

_ENDLESS_STEPS = 10**12  # a loop this long, as with epochs=sys.maxsize, has no real end
_NEAR_LIMIT = 0.1  # the share of the available memory that is still free
_NEAR_SECONDS = 6  # memory is also near its limit if growth reaches it this soon
_NOTABLE_GROWTH = 1.05


def explained(ending: Ending, window: Window) -> Ending:
    """Add the progress, the unsaved work and the explanation to an ending."""
    seen = last_seen(window)
    ending = dataclasses.replace(ending, step=seen.step, total_steps=seen.total_steps)
    if not ending.is_cut_short:
        return dataclasses.replace(ending, explanation=reasons(ending))
    ending = dataclasses.replace(
        ending, unsaved_steps=seen.unsaved_steps, unsaved_seconds=seen.unsaved_seconds
    )
    sentences = [*_cause(ending, window), *_progress_sentences(seen, window)]
    return dataclasses.replace(ending, explanation=tuple(sentences))


def last_seen(window: Window) -> LastSeen:
    """How far the run has got, in case it is killed before it can report an ending."""
    job = window.now.job
    step, total = job.last_loop or (None, None)
    line = job.latest_line
    seen = LastSeen(step, real_total(total), line, _source_code.line(line))
    if steps := job.steps.get("train"):
        saved_at, saved_steps = job.last_save or (job.started or 0.0, 0)
        seconds = max(0.0, job.last_step - saved_at)
        seen = dataclasses.replace(seen, unsaved_steps=steps - saved_steps, unsaved_seconds=seconds)
    place = [f"The program was last seen at {line}."] if line else []
    grown = _host_growth(window) if memory_warning(window) else []
    progress = _progress_sentences(seen, window, "may be lost")
    return dataclasses.replace(seen, explanation=(*grown, *place, *progress))


def real_total(total: int | None) -> int | None:
    """A loop's total number of steps, or None if it is unknown or effectively endless."""
    return total if total and total < _ENDLESS_STEPS else None


def memory_warning(window: Window) -> str | None:
    """A warning while memory is nearly full, since an OOM kill leaves no time to report."""
    usage = window.now.usage
    if usage.free_bytes is None:
        return None
    children = window.now.memory.children or 0
    used = usage.resident_bytes + children
    earlier = window.point_at(window.now.time - _NEAR_SECONDS)
    growth = held(window.points[-1]) - held(earlier) if earlier.all_steps else 0
    if usage.free_bytes > max(growth, _NEAR_LIMIT * (usage.free_bytes + used)):
        return None
    users = "the process and its children" if children else "the process"
    return (
        f"Memory was near its limit: {users} used {size(used)}, "
        f"and the {usage.limit} had {size(usage.free_bytes)} left."
    )


def reasons(ending: Ending) -> tuple[str, ...]:
    """The sentences that say why the run ended. A success needs none."""
    if not ending.is_cut_short:
        return () if ending.outcome == "success" else ("The exit status is unknown.",)
    if ending.how == "exception":
        alone = Cause(ending.exception or "", ending.message or "", ending.location)
        return tuple(_chain(ending.causes or (alone,)))
    place = f" at {ending.location}" if ending.location else ""
    end = f": {ending.message}" if ending.message else "."
    sentences = {
        "exit": f"The program exited with status {ending.status}{end}",
        "interrupt": f"The program was interrupted by Ctrl-C (SIGINT){place}.",
        "signal": f"The program was terminated by {ending.signal}{place}.",
    }
    return (sentences[ending.how],)


def _chain(causes: tuple[Cause, ...]) -> Iterator[str]:
    """Leads with the deepest certain cause. An exception that was being handled may be harmless."""
    certain = list(itertools.takewhile(lambda each: each.link != "context", causes))
    outermost, main, root = causes[0], certain[-1], causes[-1]
    yield f"The program raised {_described(main)}"
    # A wrapper only repeats the message of what it wraps.
    pairs = itertools.pairwise(certain)
    effect = next((outer for outer, inner in pairs if inner.link != "wrapped"), None)
    if effect:
        yield f"That led to {_described(effect)}"
    inner = effect or main
    if (outermost.exception, outermost.location) != (inner.exception, inner.location):
        yield f"It surfaced as {_described(dataclasses.replace(outermost, message=''))}"
    if main is not root:
        yield f"It happened during the handling of {_described(root)}"


def _described(cause: Cause) -> str:
    place = f" at {cause.location}" if cause.location else ""
    return cause.exception + place + (f": {cause.message}" if cause.message else ".")


def _cause(ending: Ending, window: Window) -> list[str]:
    """Why the run ended. What had grown comes first, since the line that failed is arbitrary."""
    if ending.out_of_memory is None:
        # A scheduler that enforces a limit may send SIGTERM, and the kernel may kill a child.
        return [*reasons(ending), *(_host_growth(window) if memory_warning(window) else ())]
    where = {"host": " on the host", "device": " on a device", "unknown": ""}[ending.out_of_memory]
    points, grown, steady = _working_points(window), [], []
    if ending.out_of_memory != "device":
        grown += _host_growth(window)
        if not grown and len(points) > 1:
            steady.append(f"Process memory stayed at about {size(max(map(_total, points)))}.")
    on_device = [(each.time, each.device_memory) for each in points if each.device_memory]
    if ending.out_of_memory != "host" and len(on_device) > 1:
        if sentence := _growth("Device", on_device):
            grown.append(f"{sentence}.")
        else:
            steady.append(f"Device memory stayed at about {size(on_device[0][1])}.")
    ran_out = f"It ran out of memory{where}."
    if grown:
        return [f"{ran_out} {grown[0]}", *grown[1:], *reasons(ending)]
    return [*reasons(ending), ran_out, *steady]


def _host_growth(window: Window) -> list[str]:
    """The sentences that say what has grown, if anything has."""
    points = _working_points(window)
    if not (sentence := _growth("Process", [(each.time, _total(each)) for each in points])):
        return []
    peak = max(range(len(points)), key=lambda index: _total(points[index]))
    kind = _memory_kinds.kind_of(points[: peak + 1], _total(points[peak]) - _total(points[0]))
    phrase = _memory_kinds.PHRASES.get(kind)
    sentences = [f"{sentence}, mostly in {phrase}." if phrase else f"{sentence}."]
    if lines := window.now.allocations.lines:
        sentences.append(f"The line whose allocations were kept is {lines[0].location}.")
    return sentences


def _working_points(window: Window) -> list[Point]:
    """Those from the first step or call on, because every job grows during start-up."""
    started = window.now.job.started or math.inf
    stepping = [each for each in window.points if each.steps]
    return stepping or [each for each in window.points if each.time > started] or [*window.points]


def _total(point: Point) -> int:
    return point.memory + (point.memory_reading.children or 0)


def _growth(kind: str, readings: list[tuple[float, int]]) -> str | None:
    began, first = readings[0]
    # Use the peak, because the exception may have freed memory before the last reading.
    peak_time, peak = max(readings, key=lambda reading: reading[1])
    if peak <= first * _NOTABLE_GROWTH:
        return None
    return f"{kind} memory grew from {size(first)} to {size(peak)} in {duration(peak_time - began)}"


def _progress_sentences(seen: LastSeen, window: Window, outcome: str = "is lost") -> Iterator[str]:
    if seen.step is not None:
        total = f" of {seen.total_steps:,}" if seen.total_steps else ""
        yield f"Training reached step {seen.step:,}{total}."
    if seen.unsaved_steps is None or seen.unsaved_seconds is None:
        return
    work = f"{counted(seen.unsaved_steps, 'step')} in {duration(seen.unsaved_seconds)}"
    if window.now.job.last_save is None:
        yield f"No checkpoint was detected, so all work may be lost: {work}."
    elif seen.unsaved_steps:
        yield f"The work since the last checkpoint {outcome}: {work}."
    else:
        yield "A checkpoint was saved after the last step."
