"""The JSON of /api/status and of a report."""

import dataclasses
from collections.abc import Sequence

from tfmetrics._types._ending import Ending
from tfmetrics._types._status import FORMAT, Json, Status
from tfmetrics.exporter import _metric_table
from tfmetrics.exporter._process import Process, RunEnd
from tfmetrics.exporter.exposition._page import Collection, Page
from tfmetrics.exporter.options._options import Options

_OF_THE_RUN = (*Status.__dataclass_fields__, "format")
_ONLY_IF_SHOWN = ("timeline", "lines", "profile")  # too large to give for every worker


def of_process(process: Process, collection: Collection | None) -> Json:
    assert process.status
    status = process.status(process.end.ending).as_json()
    sources = collection.up if collection else {}
    seconds = status["wall_seconds"]
    return {**status, "sources": sources, "seconds_observed": seconds, "report": process.end.report}


def final_status(process: Process, options: Options, ending: Ending) -> Json:
    """What `serve` keeps of a worker. A collector of the user's might hang, so none is run."""
    ended = dataclasses.replace(process, end=RunEnd(ending, process.end.report))
    collection = Page(options.replace(registry=None), ended).collect()
    return {**of_process(ended, collection), "metrics": _metric_table.table(collection)}


def whole(processes: Sequence[Json], shown: Json | None) -> Json:
    """The keys of the process `shown`, and a list of all."""
    own = {key: value for key, value in (shown or {}).items() if key in _OF_THE_RUN}
    listed = [{key: each[key] for key in each if key not in _ONLY_IF_SHOWN} for each in processes]
    return {"format": FORMAT, **own, "processes": listed}


def alone(answer: Json) -> Json:
    return whole([{"process": "", "up": True, **answer}], answer)
