"""The output that keeps a report file up to date."""

import math
import os
from collections.abc import Mapping

from tfmetrics._report import _files
from tfmetrics._runtime import _clock
from tfmetrics.exporter import _metric_table, _status_json
from tfmetrics.exporter._process import Process
from tfmetrics.exporter.exposition._page import Collection
from tfmetrics.exporter.options._options import Options
from tfmetrics.exporter.outputs._delivery import Delivery
from tfmetrics.exporter.outputs._own_file import OwnFile

# A killed job writes no final report. So reports are written more often when a kill is most
# likely: in the first minute, and when memory is running out.
_YOUNG_SECONDS = 60
_SHORT_INTERVAL_SECONDS = 2.5


def check(options: Options) -> None:
    _own_file(options).close()


def start(options: Options, process: Process) -> Delivery:
    return _Reporting(_ReportFile(_own_file(options), process, options.interval), options, process)


def _own_file(options: Options) -> OwnFile:
    # Marked with the pid, because a later worker would reuse a number and overwrite the report.
    return OwnFile("report", options.report, mark=str(os.getpid()))


class _ReportFile:
    """Writes the report, and chooses the interval until the next write."""

    def __init__(self, file: OwnFile, process: Process, interval: float) -> None:
        self._file, self._process, self._usual_interval = file, process, interval
        self._began = _clock.monotonic()
        self.shown = str(file.path)
        self.identity: Mapping[str, str] = {}
        self.interval = min(interval, _SHORT_INTERVAL_SECONDS)
        process.end.report = os.path.abspath(file.path)

    def send(self, collection: Collection) -> None:
        status = _status_json.of_process(self._process, collection)
        is_young = _clock.monotonic() - self._began < _YOUNG_SECONDS
        longest = _SHORT_INTERVAL_SECONDS if is_young or status["memory_warning"] else math.inf
        self.interval = min(self._usual_interval, longest)
        if status["progress"]:
            status["progress"]["seconds_left"] = None  # the job may be dead when this is read
        status["next_write_at"] = None if status["ending"] else _clock.wall_time() + self.interval
        report = _status_json.alone({**status, "metrics": _metric_table.table(collection)})
        self._file.renew()
        self._file.replace(_files.encode(report, self.shown))

    def close(self) -> None:
        self._file.close()


class _Reporting(Delivery):
    """A delivery whose interval follows the report's."""

    def __init__(self, report: _ReportFile, options: Options, process: Process) -> None:
        self._report = report
        super().__init__("report", report, options, process)

    def _attempt(self) -> Exception | None:
        error = super()._attempt()
        self._interval = self._report.interval
        return error
