import sys
import threading
from unittest import mock

import pytest
from support import ROOT

from tfmetrics._instrumentation._sampler import StackSampler
from tfmetrics._introspection._stacks import origin


def test_sampling_does_not_deadlock_a_job_that_makes_garbage_and_threads(launch):
    job = launch(sys.executable, ROOT / "benchmarks/soak_stacks.py", 3).succeeds()
    assert " 0 samples" not in job.says(r": [\d,]+ samples")


def test_of_500_parked_threads_only_a_few_stacks_are_read_at_a_time(session):
    def park(depth):
        return park(depth - 1) if depth else done.wait()

    done, read = threading.Event(), []
    threads = [threading.Thread(target=park, args=[depth]) for depth in range(500)]
    for thread in threads:
        thread.start()
    with mock.patch("tfmetrics._instrumentation._sampler.emit", lambda _, each: read.append(each)):
        StackSampler(session.watcher().recorder, lambda: None)._sample_others()
    done.set()
    for thread in threads:
        thread.join()
    assert 0 < sum(len(sample.stack) for sample in read[0].samples) <= 16 * 40


def test_generated_code_is_not_the_users(launch, tmp_path):
    code = "from tfmetrics._introspection._stacks import origin; print(origin('<string>'))"
    (tmp_path / "job.py").write_text(code)
    jobs = [launch(sys.executable, *arguments) for arguments in (["job.py"], ["-c", code])]
    assert [job.succeeds().stdout.strip() for job in jobs] == ["other", "user"]


@pytest.mark.parametrize(
    "file", ["<stdin>", "<python-input-3>", "<ipython-input-6-0a1b2c3d4e5f>", "<timed exec>"]
)
def test_typed_code_is_the_users(file):
    assert origin(file) == "user"


@pytest.mark.parametrize(
    "file", ["<frozen runpy>", "<__array_function__ internals>", "<attrs generated init job.Row>"]
)
def test_other_code_without_a_file_is_not(file):
    assert origin(file) == "other"
