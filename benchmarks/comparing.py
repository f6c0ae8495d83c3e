"""The noise of `tfmetrics compare`: ten pairs of runs of one job."""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from benchmarks.measure import report

TFMETRICS = [sys.executable, "-m", "tfmetrics"]


def change(job: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        reports = [f"{folder}/{name}.json" for name in ("old", "new")]
        for path in reports:
            flags = ["--port=0", "--report", path, "-m", "benchmarks.job", job]
            subprocess.run([*TFMETRICS, "run", *flags], check=True, capture_output=True)
        compared = subprocess.check_output([*TFMETRICS, "compare", "--json", *reports])
    return float(json.loads(compared)["step"]["percent"])


for job in sys.argv[1:] or ["waits", "computes"]:
    with ThreadPoolExecutor(2 if job == "waits" else 1) as pool:
        changes = sorted(pool.map(change, [job] * 10))
    detail = " ".join(f"{each:+.1f}" for each in changes)
    report(f"the largest change in a job that {job}, %", max(map(abs, changes)), detail, most=10)
