"""What `run` and `demo` say at the end."""

from tfmetrics import _wiring
from tfmetrics._host._faults import say
from tfmetrics._model import _wording
from tfmetrics._model._ending import Ending
from tfmetrics._session import current


def say_summary(ending: Ending) -> None:
    for line in _summary(ending).splitlines():
        say(line)


def _summary(ending: Ending) -> str:
    status = _wiring.status_as(None, ending)
    has_own_news = status.workload or status.all_findings() or ending.is_cut_short
    if current().watcher().has_workers and not has_own_news:  # a server's parent has only waited
        return f"{ending.title} after {_wording.duration(status.wall_seconds)}."
    return str(status)
