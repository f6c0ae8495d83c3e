"""Reads a duration as Prometheus and Go write it, such as 500ms or 1m30s."""

import re

_SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1}
_SECONDS_IN |= {"min": 60, "m": 60, "h": 3600, "d": 86400}
_PART = rf"(\d+(?:\.\d*)?|\.\d+)\s*({'|'.join(_SECONDS_IN)})\s*"


def seconds_in(text: str) -> float | None:
    """None unless it is numbers, each with a unit."""
    if not re.fullmatch(f"(?:{_PART})+", text.strip()):
        return None
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in re.findall(_PART, text))
