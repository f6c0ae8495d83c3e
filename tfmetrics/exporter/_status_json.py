"""The JSON of /api/status and of a report."""

import dataclasses
from collections.abc import Sequence

from tfmetrics._types._ending import Ending
from tfmetrics._types._status import FORMAT, Json, Status
from tfmetrics.exporter import _metric_table
from tfmetrics.exporter._process import Process, RunEnd
from tfmetrics.exporter.exposition._page import Collection, Page
from tfmetrics.exporter.options._options import Options

_STATUS_KEYS = (*Status.__dataclass_fields__, "format", "remark")
# These are too large to include for every worker.
_DETAIL_KEYS = ("timeline", "traffic", "lines", "request_lines", "profile")


def of_process(process: Process, collection: Collection | None) -> Json:
    assert process.status
    status = process.status(process.end.ending).as_json()
    sources = collection.up if collection else {}
    seconds = status["wall_seconds"]
    return {**status, "sources": sources, "seconds_observed": seconds, "report": process.end.report}


def final_status(process: Process, options: Options, ending: Ending) -> Json:
    """Returns a worker's status at its exit. It skips the user's collectors, which can hang."""
    ended = dataclasses.replace(process, end=RunEnd(ending, process.end.report))
    collection = Page(options.replace(registry=None), ended).collect()
    return {**of_process(ended, collection), "metrics": _metric_table.table(collection)}


def whole(processes: Sequence[Json], shown: Json | None) -> Json:
    """Returns the status of the process `shown`, with an entry for each process in `processes`."""
    own = {key: value for key, value in (shown or {}).items() if key in _STATUS_KEYS}
    listed = [{key: each[key] for key in each if key not in _DETAIL_KEYS} for each in processes]
    return {"format": FORMAT, **own, "processes": listed}


def alone(answer: Json) -> Json:
    """Returns the same for a single process."""
    return whole([{"process": "", "up": True, **answer}], answer)
