import json
import sys

import pytest
from support import PROGRAMS


@pytest.fixture(scope="module")
def results(launch_for_module):
    """Runs these jobs of a program in one process."""

    def run(*names, program="profiled_jobs.py"):
        job = launch_for_module(sys.executable, PROGRAMS / program, *names).succeeds()
        assert "tfmetrics:" not in job.stderr
        return json.loads(job.stdout.splitlines()[-1])

    return run
