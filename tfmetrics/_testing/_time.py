"""The time budget of a stretch that may be as short as one test.

The process's own budget learns late of compiling and of waits inside a graph, and takes them from
the time that follows, which would be the next test's. So this one does that sum for itself.
"""

from tfmetrics import _watching
from tfmetrics._model import _paths
from tfmetrics._model._samples import Runtime
from tfmetrics.reader import _runtime

_READS = (_paths.XLA_TIME, _paths.OPTIMISING_TIME, _paths.INPUT_BUSY)


class Stopwatch:
    def __init__(self) -> None:
        _watching.recorder().look_closely()
        self._counted, self._sampled = _runtime_now().counters, _sampled()
        self._hidden = _watching.recorder().corrections.hidden_seconds

    def read(self) -> dict[str, float]:
        now = _runtime_now()
        spent = {name: total - self._sampled[name] for name, total in _sampled().items()}

        def counted(path: str) -> float:
            return (now.counters.get(path, 0) - self._counted.get(path, 0)) / 1e6

        def move(seconds: float, source: str, target: str) -> None:
            seconds = max(0.0, min(seconds, spent[source]))
            spent[source] -= seconds
            spent[target] += seconds

        if now.fetches_in_graph:
            # The counter holds an evaluation's waits too. The Monitor has told them apart.
            most = counted(_paths.INPUT_BUSY) - spent["input"]
            told = _watching.recorder().corrections.hidden_seconds - self._hidden
            move(max(most - spent["evaluation"], min(most, told)), "compute", "input")
        # The counters do not say whose time it was, so it is shared among those that run graphs.
        # Each new iterator has its graph optimised too, and that part stays with the input.
        if running := spent["compute"] + spent["evaluation"] + spent["startup"]:
            share = counted(_paths.XLA_TIME) / running
            share += counted(_paths.OPTIMISING_TIME) / (running + spent["input"])
            for source in ("compute", "evaluation"):
                move(share * spent[source], source, "compiling")
        return spent


def _runtime_now() -> Runtime:
    return _runtime.read(_READS) or Runtime()


def _sampled() -> dict[str, float]:
    recorder = _watching.recorder()
    with recorder.lock:
        recorder.budget.settle(recorder.clock())
        return dict(recorder.budget.as_sampled)
