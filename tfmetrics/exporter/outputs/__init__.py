"""The places that metrics can go to. Each has a file, which an option names as its `output`.

Such a file has `start(options, process) -> Running`. It may have `check(options)`, which raises
what `start` would, for a caller that can no longer raise by then.
"""

from collections.abc import Iterator
from types import ModuleType
from typing import Protocol

from tfmetrics._runtime._imports import load_module
from tfmetrics.exporter.options._declarations import FOR_START
from tfmetrics.exporter.options._options import Options


class Running(Protocol):
    def stop(self) -> None: ...

    def join(self, deadline: float) -> None: ...


def wanted(options: Options) -> Iterator[tuple[str, ModuleType]]:
    """Each output's option and file. Its libraries are imported only if it is asked for."""
    for name, option in FOR_START.items():
        if option.output and getattr(options, name) is not None:
            yield name, load_module(f"{__name__}.{option.output}")
