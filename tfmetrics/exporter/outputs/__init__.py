"""The outputs. Each is a module, which an option's declaration names as its `output`.

An output has `start(options, process) -> Running`. It may also have `check(options)`, which raises
what `start` would, so that `run` can report a mistake before the program starts.
"""

from collections.abc import Iterator
from types import ModuleType
from typing import Protocol

from tfmetrics._runtime._imports import load_module
from tfmetrics.exporter.options._declarations import FOR_START
from tfmetrics.exporter.options._options import Options


class Running(Protocol):
    """A started output. `stop` begins its shutdown, and `join` waits for that to finish."""

    def stop(self) -> None: ...

    def join(self, deadline: float) -> None: ...


def wanted(options: Options) -> Iterator[tuple[str, ModuleType]]:
    """Yields the option name and module of each requested output, and imports only those."""
    for name, option in FOR_START.items():
        if option.output and getattr(options, name) is not None:
            yield name, load_module(f"{__name__}.{option.output}")
