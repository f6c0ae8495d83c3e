"""A test that mocks the clock neither notices tfmetrics nor misleads it."""

import json
import re

import pytest
from support import ROOT

OUTPUTS = ["--port=0", "--directory=run", "--report=run.json", "--interval=20ms"]


@pytest.mark.parametrize("clock", ["monotonic", "time", "perf_counter"])
def test_our_threads_use_up_no_value_of_a_mock(pair, clock):
    code = f"""
        import time
        from unittest import mock
        with mock.patch("time.{clock}", side_effect=[10.0, 12.5]):
            start = time.{clock}()
            time.sleep(0.5)
            print(time.{clock}() - start)
        """
    jobs = pair(code, *OUTPUTS)
    assert (jobs.compare(), jobs.hosting.stdout) == ([], "2.5\n")


def test_a_frozen_second_is_one_second_and_later_steps_have_their_time(pair, tmp_path):
    code = """
        import freezegun, time, tfmetrics
        began = time.time()
        with freezegun.freeze_time("2024-01-01"):
            for _ in tfmetrics.steps(range(5)):
                time.sleep(0.1)
        for _ in tfmetrics.steps(range(5)):
            time.sleep(0.1)
        open("own.txt", "w").write(f"{began} {time.time() - began}")
        """
    assert pair(code, *OUTPUTS).compare() == []
    began, seconds = map(float, (tmp_path / "own.txt").read_text().split())
    report = json.loads((tmp_path / "run.json").read_text())
    assert 0.8 < sum(report["steady"]["time"].values()) < report["wall_seconds"] < seconds + 60
    assert report["run"]["started_at"] == pytest.approx(began, abs=60)


def test_no_source_file_reads_a_clock_that_can_be_mocked():
    files = set((ROOT / "tfmetrics").rglob("*.py")) - set(ROOT.glob("tfmetrics/_cli/_demo/*"))
    mockable = r"\btime\.(monotonic|perf_counter|time|sleep)(_ns)?\(|from time import"
    assert [file.name for file in files if re.search(mockable, file.read_text())] == []
