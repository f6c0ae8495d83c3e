import json
import sys

import pytest
from support import PROGRAMS


@pytest.fixture(scope="module")
def results(launch_for_module):
    """Runs these jobs of profiled_jobs.py in one process."""

    def run(*names):
        job = launch_for_module(sys.executable, PROGRAMS / "profiled_jobs.py", *names).succeeds()
        assert "tfmetrics:" not in job.stderr
        return json.loads(job.stdout.splitlines()[-1])

    return run
