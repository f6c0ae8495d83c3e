"""How often a session does its recurring work. Tests make these short."""

from typing import NamedTuple


class Periods(NamedTuple):
    monitor: float = 2.0  # seconds between two runs of the checks
    directory: float = 2.0  # between two looks of a worker at whether its socket is still there
