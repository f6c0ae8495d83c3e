import threading
import time

import pytest

import tfmetrics
from tfmetrics import _watching
from tfmetrics._host import _usage
from tfmetrics._training._sampler import Sampler


def _forget():
    _watching.recorder().reset(time.monotonic() - _usage.age())
    _watching._monitor.reset()
    _watching._life.has_tensorflow_children = False  # those of an earlier test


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
def pause():
    """Lets 1000 seconds pass where it is called, and notes what the training is taken for."""
    recorder, seen = _watching.recorder(), []
    sampler = Sampler(recorder, lambda: None)

    def let_time_pass(*_, seconds=1000):
        _watching.time_estimate()  # so that the ops until now count as progress before the pause
        with recorder.accounts() as accounts:
            accounts.birth -= seconds
        (sampling := threading.Thread(target=sampler.sample, args=(0, 0.1))).start()
        sampling.join()
        found = {each.name.rpartition("/")[2]: each.cells for each in recorder.metrics()}
        is_overdue = max(found["step_overdue_seconds"].values()) > 900
        seen.append(
            "stalled" if is_overdue else "excused" if found["active"]["train",] else "ended"
        )

    let_time_pass.seen = seen
    return let_time_pass
