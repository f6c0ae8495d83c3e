"""A metric's value as a person reads it, in the unit that its exported name gives."""

import datetime
import math
from collections.abc import Sequence

_TIMES = [("days", 86400), ("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3), ("µs", 1e-6)]
_SIZES = [("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10), ("B", 1)]
_PLAUSIBLE_MOMENTS = (1e9, 1e10)  # in seconds since the epoch, from 2001 on


def amount(value: float, metric_name: str = "") -> str:
    # The count of a histogram of times is no time.
    words = [] if metric_name.endswith(("_count", "_gcount")) else metric_name.split("_")
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    if "seconds" in words and _is_moment(value, words):
        moment = datetime.datetime.fromtimestamp(value, datetime.timezone.utc)
        return f"{moment:%Y-%m-%d %H:%M:%S} UTC"
    if "seconds" in words:
        return _in_unit(value, _TIMES)
    if "bytes" in words:
        return _in_unit(value, _SIZES)
    return f"{round(value):,}" if 10_000 <= abs(value) < 2**64 else f"{value:.6g}"


def _is_moment(value: float, words: list[str]) -> bool:
    earliest, latest = _PLAUSIBLE_MOMENTS
    return bool({"timestamp", "time"} & {*words}) and earliest < value < latest


def _in_unit(value: float, units: Sequence[tuple[str, float]]) -> str:
    """In the largest unit of which there is at least one."""
    name, size = next((unit for unit in units if abs(value) >= unit[1]), units[-1])
    return f"{value / size:.4g} {name}"
