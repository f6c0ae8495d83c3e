import re
import sys
import textwrap

import pytest
from support import TFMETRICS

# What `run` prints for every job: its address and the final summary.
_ROUTINE = re.compile(
    r"tfmetrics: (serving http|\w+ after \d|  |Time breakdown |Calls \(|Findings|Blind "
    r"|No problems were found|There is nothing to judge"
    r"|The run is too short|Largest loss|Nearly all|Main problem|Found: |Cleared: )"
)


class Pair:
    """One job, run by `tfmetrics run` and alone. Its stdin stays open until it is compared."""

    def __init__(self, hosting, alone):
        self.hosting, self.alone = hosting, alone

    def compare(self, status=0):
        """Asserts the same exit status and output for both. Returns the errors tfmetrics logged."""
        assert self.alone.wait() == status, self.alone.stderr
        assert self.hosting.wait() == status, self.hosting.stderr
        assert self.hosting.stdout == self.alone.stdout
        lines = self.hosting.stderr.splitlines()
        ours = [line for line in lines if line.startswith("tfmetrics: ")]
        assert [line for line in lines if line not in ours] == self.alone.stderr.splitlines()
        return [line for line in ours if not _ROUTINE.match(line)]


@pytest.fixture
def pair(launch, tmp_path):
    def start(code, *flags, redirect=""):
        (tmp_path / "job.py").write_text(textwrap.dedent(code))
        shell, buffered = ["sh", "-c", f'exec "$@" {redirect}', "sh"], {"PYTHONUNBUFFERED": ""}
        return Pair(
            launch(*shell, *TFMETRICS, "run", *flags, "job.py", env=buffered),
            launch(*shell, sys.executable, "job.py", env=buffered),
        )

    return start
