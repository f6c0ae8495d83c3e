"""The job has stopped making progress."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import SampleSeconds, Window, common_location, fraction
from tfmetrics._diagnosis.checks import _stages
from tfmetrics._types._findings import Finding, Severity
from tfmetrics._types._formatting import counted, duration
from tfmetrics._types._observations import ACTIVITIES, ClassifiedSample, Stall

SECONDS = 15
WAIT_FACTOR = 3  # a stall is this many times longer than the longest earlier wait
# In a first step or a save there is nothing to compare with, so a hang takes longer to confirm.
SURE_SECONDS = 30
BUSY_SECONDS = 60  # after this long, a busy or sleeping step is probably retrying
SURE_OF_ANY_SECONDS = 280
IDLE_CORES = 0.1
ADVICE = "Fix what this line is waiting for, or add a timeout and a retry. Then restart the job."
ADVICE_IF_BUSY = (
    "If this loop retries or skips bad data, count the attempts and raise an error after a few. "
    "If it is a long computation that will finish, no action is needed."
)
ADVICE_FOR_CALL = (
    "If the model is blocked, for example in a py_function, add a timeout there. If an input "
    "makes it run for this long, limit the input's size. Then restart the process."
)
ADVICE_FOR_FORK = (
    "Load and call the model only after the fork. In gunicorn, leave out --preload. In "
    'multiprocessing, use the start method "spawn".'
)
_LATEST = SECONDS / 2  # the stack samples of this window show where the job is stuck


def _run(window: Window) -> Iterator[Finding]:
    if finding := _hung_call(window):
        yield finding
    else:
        yield from _stalled_job(window)


def _hung_call(window: Window) -> Finding | None:
    """Detect a call that does not return, even while a service's other threads keep working."""
    job = window.now.job
    call = job.oldest_call
    if not call or job.steps or call.seconds < max(SECONDS, WAIT_FACTOR * (call.longest or 0)):
        return None
    # While other calls complete, CPU use does not show that this call is working.
    is_alone = window.now.time - job.last_call > _LATEST
    is_busy = is_alone and window.cores(_LATEST) >= IDLE_CORES
    summary = f"A call of {call.callee} has not returned for {duration(call.seconds)}."
    severity: Severity = "critical"
    if window.now.is_forked_from_tensorflow and not is_busy:
        advice = ADVICE_FOR_FORK
        summary += (
            " This process was forked after TensorFlow started, so it lacks TensorFlow's threads."
        )
    elif call.longest is None or (is_busy and any(each.uses_xla for each in window.now.functions)):
        return None  # it may be compiling
    else:
        advice = ADVICE_FOR_CALL
        summary += f" The slowest earlier call took {duration(call.longest)}."
        if is_busy and call.seconds < SURE_OF_ANY_SECONDS:
            severity = "warning" if call.seconds >= BUSY_SECONDS else "info"
    evidence = {"seconds": call.seconds}
    return Finding(CHECK.kind, severity, "a call", summary, advice, call.location, evidence)


def _stalled_job(window: Window) -> Iterator[Finding]:
    job = window.now.job
    stall = job.stall
    if not stall.place or stall.seconds < max(SECONDS, WAIT_FACTOR * stall.longest):
        return
    stacks = {s: n for s, n in window.stacks(_LATEST, *ACTIVITIES).items() if s.detail != "gil"}
    if not stacks:
        return
    top_sample = max(stacks, key=lambda each: stacks[each])
    is_busy = window.cores(_LATEST) >= IDLE_CORES
    culprit = _culprit(window, top_sample, stacks)
    if top_sample.activity == "idle" or _stages.filling_shuffle(window, _LATEST):
        return
    if is_busy and culprit is stacks and top_sample.detail == "graph" and _may_be_compiling(window):
        return

    is_waiting = fraction({s: n for s, n in culprit.items() if s.waits_on}, culprit) > 0.5
    place = "its first step" if stall.place == "first step" else stall.place
    steps = sum(job.steps.values())
    during = place if place == "between epochs" else f"in {place}"
    progress = f", after {counted(steps, 'step')}" if steps else ""
    summary = f"The job has been stalled for {duration(stall.seconds)} {during}{progress}."
    if top_sample.activity == "input":
        summary += " It is waiting for input."
    yield Finding(
        CHECK.kind,
        _severity(stall, top_sample, culprit, is_busy),
        place,
        summary,
        ADVICE_IF_BUSY if is_busy and not is_waiting else ADVICE,
        common_location(culprit),
        {"seconds": stall.seconds},
    )


def _severity(
    stall: Stall, top_sample: ClassifiedSample, culprit: SampleSeconds, is_busy: bool
) -> Severity:
    sleeps = any(each.waits_on == "sleep" for each in culprit)
    is_in_tensorflow = top_sample.activity in ("compute", "evaluation")
    is_on_device = is_in_tensorflow and top_sample.detail in ("graph", "result", "")
    may_pass = sleeps or (is_on_device and not any(each.activity == "loader" for each in culprit))
    if not is_busy and (stall.is_overdue or (not may_pass and stall.seconds >= SURE_SECONDS)):
        return "critical"
    if is_busy and stall.place in ("a save", "between epochs"):
        return "info"  # long work is normal here, and looks the same as a busy loop
    if stall.seconds >= SURE_OF_ANY_SECONDS:
        return "critical"
    is_retrying = stall.is_overdue or (
        stall.place == "first step" and _is_loading(top_sample, culprit)
    )
    return "warning" if is_retrying and stall.seconds >= BUSY_SECONDS else "info"


def _is_loading(top_sample: ClassifiedSample, culprit: SampleSeconds) -> bool:
    return top_sample.activity == "input" or any(each.activity == "loader" for each in culprit)


def _may_be_compiling(window: Window) -> bool:
    """Before TensorFlow 2.22, a compilation is not visible until it has finished."""
    is_first = window.now.job.stall.place in ("first step", "a call")
    return is_first or any(function.uses_xla for function in window.now.functions)


def _culprit(window: Window, top_sample: ClassifiedSample, stacks: SampleSeconds) -> SampleSeconds:
    """The samples of the thread that the training thread waits for, if it can be identified."""
    if top_sample.activity in ("input", "compute", "evaluation"):
        stacks = window.stacks(_LATEST, "loader") or stacks
        top_sample = max(stacks, key=lambda each: stacks[each])
    if top_sample.waits_on == "thread":
        threads = window.stacks(_LATEST, "thread")
        blocked = {s: n for s, n in threads.items() if s.waits_on not in ("sleep", "thread")}
        if len({each.frames[0].function for each in blocked or threads}) == 1:
            return blocked or threads
    return stacks


CHECK = Check(
    "stalled",
    "Stalled",
    "TensorFlowStalled",
    "The job has stopped making progress.",
    _run,
    is_immediate=True,
)
