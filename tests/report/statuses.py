"""Builds statuses from plain values, for tests of the page and the summary."""

import dataclasses

from tfmetrics._types._observations import ACTIVITIES
from tfmetrics._types._status import Run, Status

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
