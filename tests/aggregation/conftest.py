import threading

import pytest

import tfmetrics
from tfmetrics._instrumentation._sampler import StackSampler


@pytest.fixture(autouse=True)
def watcher(session, caplog):
    """It has seen no step yet, and must log no fault."""
    yield session.watch()
    said = [each.getMessage() for each in caplog.get_records("call") if each.name == "tfmetrics"]
    assert said == []


@pytest.fixture
def cells():
    def read(name):
        found = tfmetrics.snapshot()[f"/tfmetrics/model/{name}"].cells
        return {"/".join(key): value for key, value in found.items()}

    return read


@pytest.fixture
def pause(watcher):
    """Lets 1000 seconds pass where it is called, and notes what the training is taken for."""
    recorder, seen = watcher.recorder, []
    sampler = StackSampler(recorder, lambda: None)

    def let_time_pass(*_, seconds=1000):
        watcher.time_estimate()  # so that the ops until now count as progress before the pause
        with recorder.aggregator() as aggregator:
            aggregator.birth -= seconds
        (sampling := threading.Thread(target=sampler.sample, args=(0, 0.1))).start()
        sampling.join()
        found = {each.name.rpartition("/")[2]: each.cells for each in recorder.metrics()}
        is_overdue = max(found["step_overdue_seconds"].values()) > 900
        seen.append(
            "stalled" if is_overdue else "excused" if found["active"]["train",] else "ended"
        )

    let_time_pass.seen = seen
    return let_time_pass
