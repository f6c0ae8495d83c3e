import threading
import time

import pytest

import tfmetrics
from tfmetrics import _watching
from tfmetrics._training._recorder import Recorder
from tfmetrics._training._sampler import Sampler


def _forget():
    with _watching._recorder.lock:
        _watching._recorder.reset()
    _watching._monitor.reset()


@pytest.fixture(autouse=True)
def _no_steps_yet(caplog):
    _forget()
    yield
    _forget()
    said = [each.getMessage() for each in caplog.get_records("call") if each.name == "tfmetrics"]
    assert said == []


@pytest.fixture
def cells():
    def read(name):
        found = tfmetrics.snapshot()[f"/tfmetrics/model/{name}"].cells
        return {"/".join(key): value for key, value in found.items()}

    return read


@pytest.fixture
def pause(monkeypatch):
    """Lets 1000 seconds pass where it is called, and notes what the training is taken for."""
    skipped, seen = [0], []
    recorder = Recorder(lambda: time.monotonic() + skipped[0], lambda: 0)
    sampler = Sampler(recorder)
    monkeypatch.setattr(_watching, "recorder", lambda: recorder)

    def let_time_pass(*_, seconds=1000):
        skipped[0] += seconds
        (sampling := threading.Thread(target=sampler.sample, args=(0, 0.1))).start()
        sampling.join()
        found = {each.name.rpartition("/")[2]: each.cells for each in recorder.metrics()}
        is_overdue = max(found["step_overdue_seconds"].values()) > 900
        seen.append(
            "stalled" if is_overdue else "excused" if found["active"]["train",] else "ended"
        )

    let_time_pass.seen = seen
    return let_time_pass
