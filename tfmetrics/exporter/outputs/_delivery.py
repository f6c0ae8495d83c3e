"""Sends the metrics to a destination at the start, at each interval, and at the end."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Protocol

from tfmetrics._runtime._faults import describe, traceback_if_debugging, warn_once
from tfmetrics._runtime._threads import Flag, sleep
from tfmetrics._types._snapshot import Cells, Metric
from tfmetrics.exporter._process import Process
from tfmetrics.exporter.exposition._page import Collection, Page
from tfmetrics.exporter.options._options import Options
from tfmetrics.exporter.outputs._answers import Busy

_FIRST_WAIT_SECONDS = 0.1
# Only the last delivery is retried: values are cumulative, so the next one repairs any other.
_RETRY_PAUSES_SECONDS = (0.1, 0.3, 0.8)
_MAX_RETRY_AFTER_SECONDS = 2  # the exit would not wait for a later try
_MAX_REASON_LENGTH = 400  # characters


class Destination(Protocol):
    """Somewhere to send metrics, such as a file or a Pushgateway."""

    shown: str  # safe to log
    identity: Mapping[str, str]  # labels for every series

    def send(self, collection: Collection) -> None: ...

    def close(self) -> None: ...


class Delivery:
    """The thread that sends to one destination, and counts and logs its failures."""

    def __init__(
        self,
        output: str,
        destination: Destination,
        options: Options,
        process: Process,
        secrets: Sequence[str] = (),
    ) -> None:
        """`secrets` are kept out of the log."""
        self._secrets = list(filter(None, secrets))
        self._key = (output,)
        self._destination = destination
        self._is_last = self._has_succeeded = False
        self._retry_pauses = list(_RETRY_PAUSES_SECONDS)
        sources = {**process.sources, "delivery": lambda: [*process.failures(), *self._metrics()]}
        self._options = options
        self._process = dataclasses.replace(process, sources=sources)
        self._make_page()
        self._interval = options.interval
        self._failures = process.failures
        self._failures.counts[self._key] = 0
        self._stopping, self._attempted = Flag(), Flag()
        self._ended = process.threads.run(output, self._run)
        # A program that closes descriptors does so in its first lines, so finish before those run.
        self._attempted.wait(_FIRST_WAIT_SECONDS)

    def _make_page(self) -> None:
        self._identity = self._destination.identity
        self._page = Page(self._options, self._process, self._identity, stored=True)

    def stop(self) -> None:
        self._page.closing.set()
        self._stopping.set()

    def join(self, deadline: float) -> None:
        if not self._ended.wait_until(deadline):
            self._warn("no answer in time")

    def _run(self) -> None:
        self._deliver()
        self._attempted.set()
        while not self._stopping.wait(self._interval):
            self._deliver()
        self._is_last = True
        self._deliver()
        self._destination.close()

    def _deliver(self) -> None:
        while (error := self._attempt()) and (pause := self._pause_before_retry(error)):
            sleep(pause)
        if error:
            self._warn(describe(error), traceback_if_debugging(error))

    def _pause_before_retry(self, error: Exception) -> float | None:
        if not (self._is_last and self._retry_pauses):
            return None
        pause = self._retry_pauses.pop(0)
        if isinstance(error, Busy) and error.retry_after <= _MAX_RETRY_AFTER_SECONDS:
            return max(pause, error.retry_after)
        # Do not delay the exit for a destination that has never been reached.
        return pause if isinstance(error, ConnectionError) and self._has_succeeded else None

    def _metrics(self) -> list[Metric]:
        """The metrics that distinguish a job that has ended from one that was killed."""
        description = "1 in the final update of a job that has ended. Stays 0 if it was killed."
        cells: Cells = {(): self._is_last}
        is_last = Metric("/tfmetrics/delivery_is_last", description, "gauge", "bool", (), cells)
        return [is_last, self._process.end.metric()]

    def _attempt(self) -> Exception | None:
        try:
            if self._destination.identity != self._identity:
                self._make_page()
            self._destination.send(self._page.collect())
        except Exception as error:
            self._failures.counts[self._key] += 1
            return error
        self._has_succeeded = True
        return None

    def _warn(self, reason: str, traceback: str = "") -> None:
        """Logs a failure. `reason` may quote the server's response, so it is sanitised first."""
        shown = self._destination.shown
        for secret in self._secrets:
            reason = reason.replace(secret, "***")
        if len(reason) > _MAX_REASON_LENGTH:
            reason = reason[:_MAX_REASON_LENGTH] + "..."
        reason = "".join(each if each.isprintable() else "?" for each in reason)
        warn_once(f"delivery {shown}", f"cannot deliver metrics to {shown}: {reason}{traceback}")
