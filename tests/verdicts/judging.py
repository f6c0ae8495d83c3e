"""`make verdicts`: runs real jobs under `tfmetrics run`, and grades their findings.

A faulty job is run again with each piece of its advice followed. It must then be faster, or
correct, and its finding must be gone.
"""

import argparse
import collections
import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import recordings
import requests
from cases import cases

from tfmetrics._types._findings import SEVERITIES

STAYS_SECONDS = 8
FIXED_SECONDS = 26  # after the start-up
FASTER = 1.15
CORRECTNESS = ("stalled", "loss_not_finite", "memory_growth", "input_ran_out", "not_learning")
CORRECTNESS += ("calls_failing", "cold_start", "requests_failing")


def grade(case, findings):
    """("right", "false" or "silent", and why) for the findings of one moment."""
    for each in findings:
        if each["kind"] not in (case.expect, *case.also.split()) and each["severity"] != "info":
            return "false", f"{each['kind']}: {each['summary']}"
    if not case.expect:
        return "right", ""
    why = "nothing"
    for each in (each for each in findings if each["kind"] == case.expect):
        place = each["location"] or {"file": "", "line": 0}
        if case.lines and (
            Path(place["file"]).name != case.file.name or place["line"] not in case.lines
        ):
            why = f"the line is {place['file']}:{place['line']}"
        elif case.says not in f"{each['subject']} {each['summary']} {each['advice']}":
            why = f"it says: {each['summary']} {each['advice']}"
        elif SEVERITIES.index(each["severity"]) > SEVERITIES.index(case.severity):
            why = f"only {each['severity']}: {each['summary']}"
        else:
            return "right", ""
    return "silent", why


def statuses(case, fix="", env=None):
    """The job's status each second, until its time is up."""
    command = [
        sys.executable,
        "-m",
        "tfmetrics",
        "run",
        "--port=0",
        *case.flags,
        case.file,
        case.name,
    ]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as errors:
        job = subprocess.Popen(
            [*command, fix],
            cwd=folder,
            env={**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", **(env or {})},
            stdout=subprocess.DEVNULL,
            stderr=errors,
            start_new_session=True,
        )
        try:
            deadline, direct = time.monotonic() + case.seconds + STAYS_SECONDS, requests.Session()
            direct.trust_env = False
            while time.monotonic() < deadline:
                time.sleep(1)
                said = os.pread(errors.fileno(), 10**6, 0).decode()
                assert job.poll() is None, f"{case.name} {fix} has ended:\n{said[-2000:]}"
                assert len(re.findall("tfmetrics: (?!Found: |Cleared: )", said)) <= 1, said
                if address := re.search(r"(http://\S+/)metrics", said):
                    with contextlib.suppress(requests.ConnectionError):  # the next round says why
                        yield direct.get(f"{address[1]}api/status", timeout=30).json()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)  # the group that we started it in
            job.wait()


def judge(case, env=None):
    """The verdict, its reason, and the statuses since then. A finding must stay active."""
    decided = []
    for status in (watching := statuses(case, env=env)):
        verdict, why = grade(case, status["findings"])
        if verdict == "silent" and decided:
            verdict, why = "false", f"it cleared again, leaving {why}"
        if verdict == "false" or (verdict == "right" and case.expect):
            decided.append(status)
        if verdict == "false" or len(decided) > STAYS_SECONDS:
            break
    watching.close()
    return verdict, why, decided or [status]


def judge_fix(case, fix, faulty):
    started = 0  # not the startup activity, which excludes input before the first step
    for status in (watching := statuses(case._replace(seconds=90), fix)):
        if status["state"] == "starting":
            started = status["wall_seconds"]
        elif status["wall_seconds"] - started > FIXED_SECONDS:
            break
    watching.close()
    gone = case.expect if case.expect != "hot_spot" else ""  # some part is the largest in any job
    left = [e for e in status["findings"] if e["severity"] != "info" or e["kind"] == gone]
    if left:
        return "not fixed", f"{left[0]['kind']}: {left[0]['summary']}"
    if case.expect in CORRECTNESS or case.severity == "critical":
        return ("fixed", "") if _rate(status) else ("not fixed", "it makes no steps")
    ratio = case.fixed_step * _rate(status) / _rate(faulty)
    return "fixed" if ratio > FASTER else "not fixed", f"{ratio:.1f} times as fast"


def _rate(status):
    """Steps/s over the last 10 s. For a service, the inverse of the mean request or call."""
    if recent := [each for each in status["recent"]["requests"] if each["count"]]:
        return sum(each["count"] for each in recent) / sum(each["seconds"] for each in recent)
    if status["workload"] == "inference":
        working = status["wall_seconds"] - status["time"]["startup"] - status["time"]["idle"]
        calls = sum(each["count"] for each in status["calls"])
        return (calls or status["steps"]["predict"]) / working  # one predict() may never end
    times, steps = status["timeline"]["time"], status["timeline"]["steps"]
    first = next(index for index, each in enumerate(times) if each > times[-1] - 11)
    return (steps[-1] - steps[first]) / (times[-1] - times[first])


class Cores:
    """Lets as many jobs run at once as the machine has room for."""

    def __init__(self):
        self._free, self._changed, self._turn = 2.0, threading.Condition(), threading.Lock()

    @contextlib.contextmanager
    def taken(self, count):
        with self._turn:
            with self._changed:
                self._changed.wait_for(lambda: self._free >= count - 1e-6)
                self._free -= count
            time.sleep(6)  # each begins by importing TensorFlow
        try:
            yield
        finally:
            with self._changed:
                self._free += count
                self._changed.notify_all()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the jobs; by default all")
    parser.add_argument("--record", action="store_true", help="renew the tests' recordings")
    parser.add_argument("--no-fixes", action="store_true")
    arguments, cores, tally = parser.parse_args(), Cores(), collections.Counter()
    disturbed = []

    def run(case, is_alone):
        with cores.taken(case.cores), tempfile.NamedTemporaryFile() as file:
            verdict, why, faulty = judge(
                case, {"RECORDING": file.name} if arguments.record else None
            )
            if arguments.record:
                recordings.keep(case.name, Path(file.name))
        when = f"after {faulty[0]['wall_seconds']:.0f} s" if case.expect and not why else why
        results = [(case.name, verdict, when)]
        for fix in () if arguments.no_fixes else case.fixes:
            with cores.taken(case.cores):
                results.append((f"  {fix}", *judge_fix(case, fix, faulty[-1])))
        print(
            *(f"{name:48}{verdict:11}{why}" for name, verdict, why in results), sep="\n", flush=True
        )
        verdicts = [verdict for _, verdict, _ in results]
        if is_alone or {*verdicts} <= {"right", "fixed"}:
            tally.update(verdicts)
        else:
            disturbed.append(case)  # the other jobs are real neighbours, and are reported as such

    every = cases()
    chosen = sorted((every[name] for name in arguments.names or every), key=lambda each: each.cores)
    with ThreadPoolExecutor(6) as pool:
        runs = [pool.submit(run, case, len(chosen) == 1 or case.cores == 2) for case in chosen]
    for each in runs:
        each.result()
    if disturbed:
        print("Those that failed beside other jobs now run alone:", flush=True)
    for case in disturbed:
        run(case, is_alone=True)
    print(
        ", ".join(
            f"{tally[each]} {each}" for each in ("right", "silent", "false", "fixed", "not fixed")
        )
    )
    return tally["silent"] + tally["false"] + tally["not fixed"] > 0


if __name__ == "__main__":
    sys.exit(main())
