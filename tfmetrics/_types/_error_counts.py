"""The running totals from which failing calls and requests are judged."""

from typing import NamedTuple


class ErrorCount(NamedTuple):
    """The calls of one function, or the requests of one route, until a moment."""

    time: float
    total: int
    errors: int
