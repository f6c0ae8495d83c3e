"""The time of the user's lines."""

import json
import pickle

import pytest
import recordings
from simulation import DAY, LINES, Job
from support import TFMETRICS, by_the_clock

from tfmetrics._diagnosis import _lines
from tfmetrics._report import _files
from tfmetrics._types._events import Frame, ItemArrived
from tfmetrics._types._status import Run

RUN = Run("job.py", 1, "host", 0.0, {}, {})
SCRIPT = """\
import json, time

def timed(work, *arguments):
    began = time.monotonic()
    work(*arguments)
    spent[work.__name__] = spent.get(work.__name__, 0) + time.monotonic() - began

def load():
    import tensorflow as tf

def download(seconds):
    time.sleep(seconds)

def tokenize(count):
    sum(len(str(number)) for number in range(count))

spent = {}
timed(load)
import tensorflow as tf, tfmetrics

@tf.function
def step():
    tf.numpy_function(lambda: time.sleep(0.02), [], [])

for number in tfmetrics.steps(range(40)):
    step()
    timed(tokenize, 500_000)
timed(download, 3)
print(json.dumps(spent))
"""


def status_after(ticks):
    replay = recordings.Replay()
    for _ in replay.play(recordings.accounted(ticks)):
        pass
    return replay.monitor.status(RUN), replay.monitor


@pytest.mark.slow
@by_the_clock
def test_three_slow_lines_have_the_time_that_the_script_measures(launch, tmp_path):
    (tmp_path / "job.py").write_text(SCRIPT)
    job = launch(*TFMETRICS, "run", "--port=0", "--report=run.json", "job.py").succeeds()
    report, own = json.loads((tmp_path / "run.json").read_text()), json.loads(job.stdout)
    assert {each["location"]["file"] for each in report["lines"]} == {str(tmp_path / "job.py")}
    for function, number, activity in (
        ("load", 9, "startup"),
        ("tokenize", 15, "python"),
        ("download", 12, "idle"),
    ):
        lines = [each for each in report["lines"] if each["location"]["line"] == number]
        seconds = sum(each["seconds"] for each in lines)
        assert seconds == pytest.approx(own[function], abs=0.05 * report["wall_seconds"]), function
        assert lines[0]["activity"] == activity
        assert lines[0]["code"] == SCRIPT.splitlines()[number - 1].strip()
        assert "timed" in [each["function"] for each in lines[0]["callers"]]


def test_the_summary_names_the_top_line_of_each_large_activity_but_compute():
    status, _ = status_after(Job().epoch(100, compute=5.0, input=4.0, python=1.0))
    (said,) = [line for line in str(status).splitlines() if " at job.py:" in line]
    assert said.startswith("  input ")
    assert said.endswith(f" at job.py:{LINES['input']}")
    assert {(each.activity, each.location.line): each.seconds for each in status.lines} == {
        (name, LINES[name]): pytest.approx(status.time[name], rel=0.02)
        for name in ("compute", "input", "python")
    }


@pytest.mark.parametrize(
    ("name", "activity"),
    [("xla_with_any_length", "compiling"), ("replicas_that_wait_for_one_map", "input")],
)
def test_what_a_call_hides_has_the_line_of_that_call(name, activity):
    status, _ = status_after(recordings.ticks(name))
    top = next(each for each in status.lines if each.activity == activity)
    assert top.seconds > 0.8 * status.time[activity] > 0


@pytest.mark.slow
def test_a_week_of_ever_new_lines_keeps_the_heavy_one_in_bounded_space():
    def stack(file):
        called = (Frame(f"/{'long/' * 20}{file}", line, "run", "user") for line in range(11))
        return (*called, Frame("job.py", 13, "train", "user", ((5, 20), (10, 13))))

    def week():
        loop = job.begin("train")
        while job.now < 7 * DAY:
            job._emit(ItemArrived, loop)
            for activity in ("python", "input", "checkpoint", "evaluation"):
                yield from job.spend(activity, 10, stack=stack(f"{job.now}.py"))
            yield from job.spend("python", 100, stack=stack("heavy.py"))
            yield from job.step(loop, compute=260)

    job = Job()
    status, monitor = status_after(week())
    top = next(each for each in status.lines if each.activity == "python")
    assert top.location.file.endswith("heavy.py")
    assert top.seconds == pytest.approx(7 * DAY / 4, rel=0.02)
    assert len(monitor._lines._seconds) <= _lines.MAX_PATHS
    assert len(pickle.dumps(monitor._lines)) < 2_000_000
    # The table of metrics takes at most another 600 kB.
    assert len(_files.encode(status.as_json(), "run.html")) < 400_000
