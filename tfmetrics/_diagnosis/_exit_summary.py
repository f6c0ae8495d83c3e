"""Completes an ending with how far the run had come and what is lost, and puts it into words."""

import dataclasses
from collections.abc import Iterator

from tfmetrics._diagnosis._window import Window
from tfmetrics._introspection import _source_code
from tfmetrics._types._ending import Ending, LastSeen
from tfmetrics._types._formatting import counted, duration, size

_ENDLESS_STEPS = 10**12  # a loop that long, as with epochs=sys.maxsize, is meant to have no end
_NEAR_LIMIT = 0.1  # the share of the memory within reach that is still free
_NOTABLE_GROWTH = 1.05


def explained(ending: Ending, window: Window) -> Ending:
    seen = last_seen(window)
    ending = dataclasses.replace(ending, step=seen.step, total_steps=seen.total_steps)
    if ending.outcome == "success":
        return ending
    if not ending.is_cut_short:
        return dataclasses.replace(ending, explanation=("Its exit status is not known.",))
    ending = dataclasses.replace(
        ending, unsaved_steps=seen.unsaved_steps, unsaved_seconds=seen.unsaved_seconds
    )
    sentences = [_cause(ending), *_memory(ending, window), *_work(seen, window)]
    return dataclasses.replace(ending, explanation=tuple(sentences))


def last_seen(window: Window) -> LastSeen:
    job = window.now.job
    step, total = job.last_loop or (None, None)
    line = job.latest_line
    seen = LastSeen(step, real_total(total), line, _source_code.line(line))
    if steps := job.steps.get("train"):
        saved_at, saved_steps = job.last_save or (job.started or 0.0, 0)
        seconds = max(0.0, job.last_step - saved_at)
        seen = dataclasses.replace(seen, unsaved_steps=steps - saved_steps, unsaved_seconds=seconds)
    place = [f"It was last seen at {line}."] if line else []
    return dataclasses.replace(seen, explanation=(*place, *_work(seen, window, "may be lost")))


def real_total(total: int | None) -> int | None:
    return total if total and total < _ENDLESS_STEPS else None


def memory_warning(window: Window) -> str | None:
    """For a job that may be killed at any moment, and then can say nothing."""
    usage = window.now.usage
    if usage.free_bytes is None:
        return None
    if usage.free_bytes > _NEAR_LIMIT * (usage.free_bytes + usage.resident_bytes):
        return None
    return (
        f"Memory was near its limit: the process held {size(usage.resident_bytes)}, "
        f"and the {usage.limit} had {size(usage.free_bytes)} left."
    )


def _cause(ending: Ending) -> str:
    place = f" at {ending.location}" if ending.location else ""
    end = f": {ending.message}" if ending.message else "."
    return {
        "exit": f"It exited with status {ending.status}{end}",
        "exception": f"It raised {ending.exception}{place}{end}",
        "interrupt": f"Ctrl-C or another SIGINT stopped it{place}.",
        "signal": f"{ending.signal} ended it{place}.",
    }[ending.how]


def _memory(ending: Ending, window: Window) -> Iterator[str]:
    if ending.out_of_memory is None:
        return
    where = {"host": " on the host", "device": " on a device", "unknown": ""}[ending.out_of_memory]
    yield f"It ran out of memory{where}."
    # From the first step on, since every job grows while it starts.
    points = [each for each in window.points if each.steps] or window.points
    if ending.out_of_memory != "device":
        yield from _growth("The process's", [(each.time, each.memory) for each in points])
    if ending.out_of_memory != "host":
        yield from _growth("The devices'", [(each.time, each.device_memory) for each in points])


def _growth(whose: str, readings: list[tuple[float, int | None]]) -> Iterator[str]:
    known = [(time, amount) for time, amount in readings if amount]
    if len(known) < 2:
        return
    began, first = known[0]
    # The highest, since the exception may have freed much before the last reading.
    peaked, most = max(known, key=lambda reading: reading[1])
    if most > first * _NOTABLE_GROWTH:
        span = duration(peaked - began)
        yield f"{whose} memory had grown from {size(first)} to {size(most)} in {span}."
    else:
        yield f"{whose} memory had stayed at about {size(most)}."


def _work(seen: LastSeen, window: Window, fate: str = "is lost") -> Iterator[str]:
    if seen.step is not None:
        total = f" of {seen.total_steps:,}" if seen.total_steps else ""
        yield f"Training had reached step {seen.step:,}{total}."
    if seen.unsaved_steps is None or seen.unsaved_seconds is None:
        return
    work = f"{counted(seen.unsaved_steps, 'step')} in {duration(seen.unsaved_seconds)}"
    if window.now.job.last_save is None:
        yield f"No save was seen, so all its work may be lost: {work}."
    elif seen.unsaved_steps:
        yield f"The work since the last save {fate}: {work}."
    else:
        yield "It had saved after its last step."
