"""The text summary of a run: the verdict, the time breakdown, then the findings.

It works on the JSON of a report, so that one implementation serves a live status, a stored report
and the totals of several workers. Reports of older versions lack some keys.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from tfmetrics._report import _wording
from tfmetrics._types._errors import ConfigError
from tfmetrics._types._findings import EVIDENCE_SECONDS, LARGE_LOSS, MIN_JUDGED_SECONDS, SEVERITIES
from tfmetrics._types._formatting import callee, counted, duration, energy, rate
from tfmetrics._types._notebook_cells import shown_place

Json: TypeAlias = Mapping[str, Any]

_MAX_INFO_FINDINGS = 3
_MAX_FUNCTIONS = 5
_MAX_PROFILE_ENTRIES = 4
_MIN_PROFILE_SHARE = 0.01
_LARGE_SHARE = 0.2  # a top line must take this much of its activity, and that of the run
_NEARLY_ALL = 0.9

_LIBRARY_FILE = re.compile(r"/(site|dist)-packages/")
_IMPORT = re.compile(r"(import|from) ")

# Version 0.1 stored only `ended`, and no exit status.
_ENDINGS_OF_0_1: dict[str | None, Json] = {
    "exit": {"how": "exit", "outcome": "unknown", "explanation": ["The exit status is unknown."]},
    "exception": {
        "how": "exception",
        "outcome": "failure",
        "explanation": ["The program raised an exception."],
    },
}


def of_report(report: Json) -> str:
    """Returns the summary of a stored report, or of `Status.as_json()`."""
    try:
        return "\n".join(_run_lines(report))
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise ConfigError(f"the report is damaged: {error!r}") from None


def of_workers(totals: Json) -> Iterator[str]:
    """Yields the summary of a program's workers.

    `totals` has the keys of a report that can be added up, counts of workers, and `call_count`.
    """
    yield f"{counted(totals['workers'], 'worker')} made {', '.join(_work_counts(totals))}."
    if failed := totals["failed_workers"]:
        yield f"  {failed:,} of them failed or {'was' if failed == 1 else 'were'} killed."
    if incomplete := totals["incomplete_workers"]:
        yield (
            f"  The last seconds of {counted(incomplete, 'worker')} are missing. "
            "If SIGTERM stops your workers, add --catch-sigterm."
        )
    yield _verdict(totals)
    yield from call_lines(totals)
    yield from _finding_lines(totals, "Findings")
    yield from _blind_spot_lines(totals)


def _run_lines(report: Json) -> Iterator[str]:
    first, *details = opening(report)
    yield first
    yield from (f"  {each}" for each in details)
    # "No findings" would mislead beside a crash, and a finding would read as its cause.
    is_cut_short = _is_cut_short(report)
    if not is_cut_short:
        yield _verdict(report)
    yield from call_lines(report)
    yield from _breakdown_lines(report)
    if profile := report.get("profile"):
        yield from profile_lines(profile)
    yield from gpu_lines(report)
    yield from _finding_lines(report, _wording.NOT_THE_CAUSE if is_cut_short else "Findings")
    yield from _blind_spot_lines(report)


def opening(report: Json) -> list[str]:
    """Returns the headline and its details. A run that was cut short leads with the cause."""
    age, work = duration(report["wall_seconds"]), _work_done(report)
    ending = _ending(report)
    if _is_unfinished(report):
        last_seen = (report.get("last_seen") or {}).get("explanation", ())
        reason = "The job was killed, or was still running when this report was written."
        cause, *details = filter(None, (*last_seen, report.get("memory_warning"), reason))
        return [f"Unfinished after {age}. {cause}", *details, work]
    start = f"Running for {age}"
    if ending:
        start = f"{_wording.ending_title(ending['how'], ending['outcome'])} after {age}"
    explanation = ending["explanation"] if ending else []
    if _is_cut_short(report) and explanation:
        return [f"{start}. {explanation[0]}", *explanation[1:], work]
    separator = ":" if _work_counts(report) else "."
    return [f"{start}{separator} {work}", *explanation]


def _ending(report: Json) -> Json | None:
    return report.get("ending") or _ENDINGS_OF_0_1.get(report.get("ended"))


def _is_unfinished(report: Json) -> bool:
    """A stored report has `processes`, and the status of a running job does not."""
    return "processes" in report and not _ending(report)


def _is_block(report: Json) -> bool:
    return report.get("scope") == "block"


def period(report: Json) -> str:
    return "this block" if _is_block(report) else "whole run"


def _is_cut_short(report: Json) -> bool:
    if ending := _ending(report):
        return bool(ending["how"] != "exit" or ending["outcome"] == "failure")
    return _is_unfinished(report)


def _work_counts(report: Json) -> list[str]:
    steps = [counted(count, f"{phase} step") for phase, count in report["steps"].items() if count]
    if report.get("workload") != "inference":
        return steps
    calls = report.get("call_count") or sum(each["count"] for each in report["calls"])
    return [counted(calls, "call"), *steps]


def _work_done(report: Json) -> str:
    if not (counts := ", ".join(_work_counts(report))):
        return _wording.NO_STEPS
    steady = report.get("steady")
    if not steady or not (seconds := sum(steady["time"].values())):
        return f"{counts}."
    speed = f"{rate(steady['steps'] / seconds)} steps/s"
    if samples := steady.get("rows"):
        speed += f" ({rate(samples / seconds)} samples/s)"
    return f"{counts}. Training ran at {speed} after the first step."


def _verdict(report: Json) -> str:
    """Returns the main problem, or else how well the time is spent."""
    findings = ranked_findings(report)
    if findings and findings[0]["severity"] != "info":
        return f"Main problem: {finding_name(findings[0])}."
    if report.get("blind_spots"):
        return _largest_loss(report) or _wording.PARTLY_MEASURED_MEANING
    return remark(report) or _wording.NO_PROBLEM


def remark(report: Json) -> str:
    """Returns what there is to say about the time of a run that has no warning, if anything."""
    if (loss := _largest_loss(report)) or "time" not in report:  # workers' totals have no time
        return loss
    if not _work_counts(report):
        return "There is nothing to judge without steps or repeated calls."
    time = report["time"]
    working = sum(time.values()) - time["startup"] - time["idle"]
    if working < MIN_JUDGED_SECONDS and working + time["idle"] < EVIDENCE_SECONDS:
        return (
            f"The run is too short to judge. That needs {MIN_JUDGED_SECONDS} s of steps or calls."
        )
    if time["compute"] > _NEARLY_ALL * (working + time["idle"]) and not report.get("profile"):
        how = "add tfmetrics.profile()" if _is_block(report) else "run with --profile"
        return f"Nearly all the work is compute. To see its layers and ops, {how}."
    return ""


def _largest_loss(report: Json) -> str:
    losses = [each for each in report["findings"] if "speedup" in each.get("evidence", ())]
    loss = max(losses, key=_cost, default=None)
    return f"Largest loss: {finding_name(loss)}." if loss and _cost(loss) >= LARGE_LOSS else ""


def call_lines(report: Json) -> Iterator[str]:
    """Yields the figures of the most called functions of a service."""
    calls = report["calls"] if report.get("workload") == "inference" else ()
    ranked = sorted((each for each in calls if each["count"]), key=lambda each: -each["count"])
    if ranked:
        yield f"Calls ({period(report)}):"
    for call in ranked[:_MAX_FUNCTIONS]:
        name = callee(call["model"], call["version"], call["function"])
        yield f"  {name}: {', '.join(_call_figures(call))}"
    if rest := ranked[_MAX_FUNCTIONS:]:
        errors = counted(sum(each["errors"] for each in rest), "error")
        yield f"  and {counted(len(rest), 'more function')}, with {errors}"


def _call_figures(call: Json) -> Iterator[str]:
    yield counted(call["count"], "call")
    yield counted(call["errors"], "error")
    if call["count"] == 1:
        yield f"took {duration(call['seconds'])}"
        return
    if per_second := call.get("per_second"):
        yield f"{rate(per_second)} calls/s"
    for title, key in ("median", "median_seconds"), ("p99", "p99_seconds"):
        if (value := call.get(key)) is not None:
            # Over several workers, a percentile is a range: the lowest and the highest.
            bounds = value if isinstance(value, tuple) else (value,)
            rounded = dict.fromkeys(duration(float(f"{each:.2g}")) for each in bounds)
            yield f"{title} about {' to '.join(rounded)}"


def _breakdown_lines(report: Json) -> Iterator[str]:
    time, lines = report["time"], top_lines(report)
    if activities := shares(time):
        yield f"Time breakdown ({period(report)}):"
    for name, share in activities.items():
        row = f"  {name:<10} {share:>4.0%} {duration(time[name]):>8}  {lines.get(name, '')}"
        yield row.rstrip()


def shares(time: Mapping[str, float]) -> dict[str, float]:
    """Returns the share of each activity that rounds to 1% or more, the largest first."""
    total = sum(time.values())
    ranked = sorted(time.items(), key=lambda item: -item[1])
    return {name: seconds / total for name, seconds in ranked if seconds > total * 0.005}


def top_lines(report: Json) -> dict[str, str]:
    """Returns where each large activity spent most of its time, as in "at train.py:17"."""
    time, found = report["time"], {}
    for activity, share in shares(time).items():
        line = next(
            (each for each in report.get("lines", ()) if each["activity"] == activity), None
        )
        if line and share > _LARGE_SHARE and _is_informative(line):
            part = line["seconds"] / time[activity]
            if part < _LARGE_SHARE:
                continue
            amount = "" if part >= _NEARLY_ALL else f"{part:.0%} of it "
            found[activity] = f"{amount}at {place(line)}"
    return found


def _is_informative(line: Json) -> bool:
    if line["activity"] in ("compute", "idle"):  # that is only the step's call, or a wait
        return False
    if line["activity"] == "startup" and _IMPORT.match(line["code"]):
        return False
    return not _LIBRARY_FILE.search(line["location"]["file"])


def place(entry: Json) -> str:
    """Returns the file, line number and source of a finding or of an entry of `lines`."""
    location = shown_place(entry["location"]["file"], entry["location"]["line"])
    return f"{location}: {entry['code']}" if entry.get("code") else location


def profile_lines(profile: Json) -> Iterator[str]:
    for title, key in ("layer", "layers"), ("op", "ops"):
        largest = [
            f"{each['name']} {each['share']:.0%}"
            for each in profile[key][:_MAX_PROFILE_ENTRIES]
            if each["share"] >= _MIN_PROFILE_SHARE
        ]
        if largest:
            yield f"Compute by {title} (latest profile): {', '.join(largest)}."


def gpu_lines(report: Json) -> Iterator[str]:
    for gpu in report.get("gpus", ()):
        busy, joules = gpu["utilization"], gpu["energy_joules"]
        load = "utilization unknown" if busy is None else f"busy for {busy:.0%} of the run"
        used = "" if joules is None else f", used {energy(joules)}"
        yield f"GPU {gpu['gpu']} ({gpu['name']}): {load}{used}."


def ranked_findings(report: Json) -> list[Json]:
    """Returns each finding of the run once, by severity and then by the time that it costs."""
    most_severe: dict[tuple[str, str], Json] = {}
    for each in sorted([*report["findings"], *report["past_findings"]], key=severity_rank):
        most_severe.setdefault((each["kind"], each["subject"]), each)
    return sorted(most_severe.values(), key=lambda each: (severity_rank(each), -_cost(each)))


def severity_rank(finding: Json) -> int:
    """Returns 0 for the most severe."""
    return SEVERITIES.index(finding["severity"])


def _cost(finding: Json) -> float:
    return finding.get("evidence", {}).get("share") or 0.0


def finding_name(finding: Json) -> str:
    """Returns "Waiting for input (input_bound)", or only the kind if the report has no titles."""
    title, kind = finding.get("title"), finding["kind"]
    return f"{title} ({kind})" if title else str(kind)


def finding_state(finding: Json, report: Json) -> str:
    """Returns the severity and, while the job runs, whether the finding has cleared."""
    has_cleared = not _ending(report) and finding not in report["findings"]
    return f"{finding['severity']}, no longer active" if has_cleared else str(finding["severity"])


def _finding_lines(report: Json, heading: str) -> Iterator[str]:
    if not (ranked := ranked_findings(report)):
        return
    yield f"{heading}:"
    shown = sum(each["severity"] != "info" for each in ranked) + _MAX_INFO_FINDINGS
    for each in ranked[:shown]:
        yield f"  {finding_name(each)}, {finding_state(each, report)}"
        yield f"    {each['summary']}"
        if each["location"]:
            yield f"    At {place(each)}"
        yield f"    Fix: {each['advice']}"
    if rest := ranked[shown:]:
        yield f"  and {len(rest)} more of severity info"


def _blind_spot_lines(report: Json) -> Iterator[str]:
    return (f"Blind spot: {each}" for each in report.get("blind_spots", ()))
