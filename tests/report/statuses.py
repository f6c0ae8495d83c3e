"""Builds statuses from plain values, for tests of the page and the summary."""

import dataclasses

from tfmetrics._types._durations import bucket_of
from tfmetrics._types._observations import ACTIVITIES
from tfmetrics._types._status import CallTotal, RequestTotal, Run, Status

STARTED_AT = 1.8e9


def status(seconds=60, losses=(0.5,), **changes):
    """Returns the status of a healthy job that runs at 10 steps/s."""
    times = range(2, seconds + 1, 2)
    zeros = [0] * len(times)
    timeline = dict.fromkeys([*ACTIVITIES, "traces", "compilations", "epoch", "saves"], zeros)
    timeline |= {
        "time": times,
        "compute": times,
        "steps": [10 * each for each in times],
        "step_rate": [10] * len(times),
        "loss": [losses[index * len(losses) // len(times)] for index in range(len(times))],
        "loss_not_finite": zeros,
        "memory": [(500 + each) * 2**20 for each in times],
        "device_memory": [None] * len(times),
    }
    healthy = Status(
        state="healthy",
        ended=None,
        findings=(),
        past_findings=(),
        wall_seconds=seconds,
        time={**dict.fromkeys(ACTIVITIES, 0), "compute": seconds},
        steps={"train": 10 * seconds},
        steady=None,
        progress=None,
        traces=0,
        compilations=0,
        peak_memory_bytes=timeline["memory"][-1],
        latest={"step_rate": 10, "loss": losses[-1], "input_wait": 0},
        timeline={name: tuple(column) for name, column in timeline.items()},
        run=Run("train.py", 4321, "node", STARTED_AT, {}, {}),
    )
    return dataclasses.replace(healthy, **changes)


def _served(count, seconds, ago):
    """The figures of `count` calls or requests in 10 s. The slowest 2% take twice as long."""
    slow = count // 50
    counts = {bucket_of(seconds): count - slow, bucket_of(2 * seconds): slow} if count else {}
    return {
        "count": count,
        "seconds": (count + slow) * seconds,
        "per_second": count / 10,
        "median_seconds": seconds if count else None,
        "p99_seconds": 2 * seconds if count else None,
        "last_at": STARTED_AT + 60 - ago,
        "durations": counts,
    }


def call(name, count, seconds=0.01, errors=0, ago=0.2):
    """`name` is a function, or a version of the function `score` of the model `ranker`."""
    callee = ("ranker", name, "score") if name.isdigit() else ("", "", name)
    return CallTotal(*callee, errors=errors, **_served(count, seconds, ago))


def route(name, count, seconds=0.1, errors=0, ago=0.2):
    figures = _served(count, seconds, ago)
    shares = {"model": 0.2, "python": 0.1, "waiting": 0.7}
    time = {part: share * figures["seconds"] for part, share in shares.items()}
    return RequestTotal(name, errors=errors, time=time, first_at=STARTED_AT, **figures)


def service(**changes):
    return status(**{"workload": "inference", "steps": {}} | changes)


def traffic(*rows):
    """Each row lasts 2 s, and has the rate, the rate of errors and the median of requests."""
    times = tuple(STARTED_AT + 60 - 2 * back for back in reversed(range(len(rows))))
    rates, errors, medians = zip(*rows, strict=True)
    figures = {"rate": rates, "error_rate": errors, "median": medians}
    figures["p99"] = tuple(each and 2 * each for each in medians)
    columns = {f"request_{name}": values for name, values in figures.items()}
    for name in figures:
        columns[f"call_{name}"] = (0 if "rate" in name else None,) * len(rows)
    return {"time": times, **columns}
