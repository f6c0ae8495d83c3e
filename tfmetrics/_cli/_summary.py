"""What `run` and `demo` say at the end."""

from tfmetrics import _watching, _wiring
from tfmetrics._host._faults import describe, say
from tfmetrics._model import _wording
from tfmetrics._model._ending import Ending


def say_summary(ending: Ending) -> None:
    try:
        lines = _summary(ending).splitlines()
    except Exception as error:  # at exit, it would print a traceback under the program's own
        lines = [f"cannot sum up the run: {describe(error)}"]
    for line in lines:
        say(line)


def _summary(ending: Ending) -> str:
    status = _wiring.status_as(None, ending)
    has_own_news = status.workload or status.all_findings() or ending.is_cut_short
    if _watching.has_workers() and not has_own_news:  # a server's parent has only waited
        return f"{ending.title} after {_wording.duration(status.wall_seconds)}."
    return str(status)
