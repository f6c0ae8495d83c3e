"""Sends the metrics somewhere at the start, on an interval, and once more at the end."""

import dataclasses
from collections.abc import Mapping
from typing import Protocol

from tfmetrics._host._faults import describe, warn_once
from tfmetrics._host._repeating import Bell, Wait, repeat, wait_for_bell
from tfmetrics._host._threads import Flag, join_by
from tfmetrics._model._snapshot import Cells, Metric
from tfmetrics.exporter._process import Process
from tfmetrics.exporter.exposition._page import Collection, Page
from tfmetrics.exporter.options._options import Options

_FIRST_WAIT_SECONDS = 0.1


class Destination(Protocol):
    shown: str  # safe to log
    identity: Mapping[str, str]  # labels for every series

    def send(self, collection: Collection) -> None: ...

    def close(self) -> None: ...


class Delivery:
    def __init__(
        self, output: str, destination: Destination, options: Options, process: Process
    ) -> None:
        self._key = (output,)
        self._destination = destination
        self._is_last = False
        sources = {**process.sources, "delivery": lambda: [*process.failures(), *self._metrics()]}
        self._options = options
        self._process = dataclasses.replace(process, sources=sources)
        self._make_page()
        self._interval = options.interval
        self._failures = process.failures
        self._failures.counts[self._key] = 0
        self._stopping, self._attempted = Flag(), Flag()
        self._bell = Bell()
        self._thread = repeat(output, self._one_round)
        # A program closes descriptors, if at all, in its first lines. Have none in use just then.
        self._attempted.wait(_FIRST_WAIT_SECONDS)

    def _make_page(self) -> None:
        self._identity = self._destination.identity
        self._page = Page(self._options, self._process, self._identity, stored=True)

    def stop(self) -> None:
        self._page.hurry.set()
        self._stopping.set()
        self._bell.ring()

    def join(self, deadline: float) -> None:
        join_by(self._thread, deadline)
        if self._thread.is_alive():
            self._warn("no answer in time")

    def _one_round(self) -> Wait | None:
        self._is_last = self._attempted.is_set() and self._stopping.is_set()
        self._attempt()
        self._attempted.set()
        if self._is_last:
            self._destination.close()
            return None
        return wait_for_bell(self._bell, self._interval)

    def _metrics(self) -> list[Metric]:
        """What tells a job that has ended from one that was killed, once both are silent."""
        description = "1 in the last delivery of a job that has ended without being killed."
        cells: Cells = {(): self._is_last}
        is_last = Metric("/tfmetrics/delivery_is_last", description, "gauge", "bool", (), cells)
        return [is_last, self._process.end.metric()]

    def _attempt(self) -> None:
        try:
            if self._destination.identity != self._identity:
                self._make_page()
            self._destination.send(self._page.collect())
        except Exception as error:
            self._failures.counts[self._key] += 1
            self._warn(describe(error))

    def _warn(self, reason: str) -> None:
        shown = self._destination.shown
        warn_once(f"delivery {shown}", f"cannot deliver metrics to {shown}: {reason}")
