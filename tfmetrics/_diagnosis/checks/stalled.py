"""The job has stopped making progress."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Seen, Window, fraction, where
from tfmetrics._diagnosis.checks import _stages
from tfmetrics._types._findings import Finding, Severity
from tfmetrics._types._formatting import duration
from tfmetrics._types._observations import ACTIVITIES, ClassifiedSample, Stall

SECONDS = 15
PATIENCE = 3  # times the longest wait that did end
# Without earlier steps to go by, as in a first step or a save, a hang takes longer to be sure of.
SURE_SECONDS = 30
BUSY_SECONDS = 60  # a step that is still busy, or sleeps on purpose, is then likely to be retrying
SURE_OF_ANY_SECONDS = 280
IDLE_CORES = 0.1
ADVICE = "Give this wait a timeout and try again, or mend what it waits for. Then restart the job."
ADVICE_IF_BUSY = (
    "If this is a loop that retries, or skips what it cannot use, count its tries and raise "
    "after a few. If it is long work that will end, nothing needs to change."
)
ADVICE_FOR_CALL = (
    "If the model waits for something, as in a py_function, give that wait a timeout. If an input "
    "makes it run for this long, limit the input's size. Then restart the process."
)
ADVICE_FOR_FORK = (
    "Load and call the model only after the fork. In gunicorn, leave out --preload; in "
    'multiprocessing, use the start method "spawn".'
)
_LATEST = SECONDS / 2  # the stacks of these seconds show where it stands


def _run(window: Window) -> Iterator[Finding]:
    if finding := _hung_call(window):
        yield finding
    else:
        yield from _stall(window)


def _hung_call(window: Window) -> Finding | None:
    """In a service, the other threads may go on answering."""
    job = window.now.job
    call = job.oldest_call
    if not call or job.steps or call.seconds < max(SECONDS, PATIENCE * (call.longest or 0)):
        return None
    # While other calls are answered, a busy process is no sign that this one is at work.
    is_alone = window.now.time - job.last_call > _LATEST
    is_busy = is_alone and window.cores(_LATEST) >= IDLE_CORES
    summary = f"A call of {call.callee} has not returned for {duration(call.seconds)}."
    severity: Severity = "critical"
    if window.now.is_forked_from_tensorflow and not is_busy:
        advice = ADVICE_FOR_FORK
        summary += " TensorFlow had run before this process was forked, and its threads are gone."
    elif call.longest is None or (is_busy and any(each.uses_xla for each in window.now.functions)):
        return None  # it may be compiling
    else:
        advice = ADVICE_FOR_CALL
        summary += f" The longest before it took {duration(call.longest)}."
        if is_busy and call.seconds < SURE_OF_ANY_SECONDS:
            severity = "warning" if call.seconds >= BUSY_SECONDS else "info"
    evidence = {"seconds": call.seconds}
    return Finding(CHECK.kind, severity, "a call", summary, advice, call.location, evidence)


def _stall(window: Window) -> Iterator[Finding]:
    job = window.now.job
    still = job.stall
    if not still.place or still.seconds < max(SECONDS, PATIENCE * still.longest):
        return
    seen = {s: n for s, n in window.seen(_LATEST, *ACTIVITIES).items() if s.detail != "gil"}
    if not seen:
        return
    doing = max(seen, key=lambda each: seen[each])
    is_busy = window.cores(_LATEST) >= IDLE_CORES
    culprit = _culprit(window, doing, seen)
    if doing.activity == "idle" or _stages.filling_shuffle(window, _LATEST):
        return
    if is_busy and culprit is seen and doing.detail == "graph" and _may_be_compiling(window):
        return

    is_waiting = fraction({s: n for s, n in culprit.items() if s.waits_on}, culprit) > 0.5
    place = "its first step" if still.place == "first step" else still.place
    steps = sum(job.steps.values())
    yield Finding(
        CHECK.kind,
        _severity(still, doing, culprit, is_busy),
        place,
        f"The job has stood still for {duration(still.seconds)} "
        + (place if place == "between epochs" else f"in {place}")
        + (f", after {steps:,} steps" if steps else "")
        + (". It waits for input." if doing.activity == "input" else "."),
        ADVICE_IF_BUSY if is_busy and not is_waiting else ADVICE,
        where(culprit),
        {"seconds": still.seconds},
    )


def _severity(still: Stall, doing: ClassifiedSample, culprit: Seen, is_busy: bool) -> Severity:
    sleeps = any(each.waits_on == "sleep" for each in culprit)
    is_on_device = doing.activity in ("compute", "evaluation") and doing.detail in (
        "graph",
        "result",
        "",
    )
    may_pass = sleeps or (is_on_device and not any(each.activity == "loader" for each in culprit))
    if not is_busy and (still.is_overdue or (not may_pass and still.seconds >= SURE_SECONDS)):
        return "critical"
    if is_busy and still.place in ("a save", "between epochs"):
        return "info"  # long work is usual there, and nothing tells it from a loop that spins
    if still.seconds >= SURE_OF_ANY_SECONDS:
        return "critical"
    is_retrying = still.is_overdue or (still.place == "first step" and _is_loading(doing, culprit))
    return "warning" if is_retrying and still.seconds >= BUSY_SECONDS else "info"


def _is_loading(doing: ClassifiedSample, culprit: Seen) -> bool:
    return doing.activity == "input" or any(each.activity == "loader" for each in culprit)


def _may_be_compiling(window: Window) -> bool:
    """Before TensorFlow 2.22, nothing tells of a compilation until it has ended."""
    is_first = window.now.job.stall.place in ("first step", "a call")
    return is_first or any(function.uses_xla for function in window.now.functions)


def _culprit(window: Window, doing: ClassifiedSample, seen: Seen) -> Seen:
    """The thread that the leading one waits for, as far as that can be followed."""
    if doing.activity in ("input", "compute", "evaluation"):
        seen = window.seen(_LATEST, "loader") or seen
        doing = max(seen, key=lambda each: seen[each])
    if doing.waits_on == "thread":
        threads = window.seen(_LATEST, "thread")
        blocked = {s: n for s, n in threads.items() if s.waits_on not in ("sleep", "thread")}
        if len({each.frames[0].function for each in blocked or threads}) == 1:
            return blocked or threads
    return seen


CHECK = Check(
    "stalled",
    "Stalled",
    "TensorFlowStalled",
    "The job has stopped making progress.",
    _run,
    is_immediate=True,
)
