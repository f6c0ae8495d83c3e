"""The job has stopped making progress."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import SampleSeconds, Window, common_location, fraction
from tfmetrics._diagnosis.checks import _stages
from tfmetrics._types._findings import Finding, Severity
from tfmetrics._types._formatting import counted, duration
from tfmetrics._types._observations import (
    ACTIVITIES,
    LONGEST_COMPILATION_SECONDS,
    ClassifiedSample,
    RunningCall,
    Stall,
)

SECONDS = 15
WAIT_FACTOR = 3  # a stall is this many times longer than the longest earlier wait
# In a first step or a save there is nothing to compare with, so a hang takes longer to confirm.
SURE_SECONDS = 30
BUSY_SECONDS = 60  # after this long, a busy or sleeping step is probably retrying
SURE_OF_ANY_SECONDS = 280
LONG_WORK_SECONDS = 600  # a save or a single op may keep a core busy for this long
# Freeing an iterator waits for TensorFlow's autotuner, which sleeps for up to a minute.
_FREEING_SECONDS = 70
IDLE_CORES = 0.1
ADVICE = "Fix what this line is waiting for, or add a timeout and a retry. Then restart the job."
ADVICE_IF_BUSY = (
    "If this loop retries or skips bad data, count the attempts and raise an error after a few. "
    "If it is a long computation that will finish, no action is needed."
)
ADVICE_FOR_GRAPH = (
    "TensorFlow is busy, but the call does not return. Look for a tf.while_loop whose condition "
    "stays true, or an input that is far larger than the others. On a GPU, check nvidia-smi."
)
ADVICE_FOR_OP = (
    "This op has not returned. If it reads a dataset, iterate over that dataset in a for loop: "
    "some ops, such as Dataset.save, hang when an element raises an error."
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
    calls = (each for each in window.now.job.slow_calls if not _is_stall_of_job(window, each))
    if found := [finding for call in calls if (finding := _hung_call(window, call))]:
        yield next((each for each in found if each.severity == "critical"), found[0])
    else:
        yield from _stalled_job(window)


def _is_stall_of_job(window: Window, call: RunningCall) -> bool:
    """Whether the whole job stopped with this call, in a place where stacks say more than calls."""
    job = window.now.job
    if call.is_between_steps and "backend" in window.now.blind:
        return True  # no call marks the steps of JAX or PyTorch
    have_others_answered = job.last_call > window.now.time - call.seconds + _LATEST
    if have_others_answered or not job.stall.place:
        return False
    return job.workload == "training" or call.is_between_steps


def _hung_call(window: Window, call: RunningCall) -> Finding | None:
    """Detect a call that does not return, even while a service's other threads keep working."""
    job = window.now.job
    if call.seconds < max(SECONDS, WAIT_FACTOR * (call.longest or 0)):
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
        if call.seconds < LONGEST_COMPILATION_SECONDS:
            return None  # it may be compiling
        advice, severity = ADVICE_FOR_CALL, "warning"
    else:
        advice = ADVICE_FOR_CALL
        summary += f" The slowest earlier call took {duration(call.longest)}."
        if is_busy and call.seconds < SURE_OF_ANY_SECONDS:
            severity = "warning" if call.seconds >= BUSY_SECONDS else "info"
    evidence = {"seconds": call.seconds}
    location = call.location or common_location(window.stacks(_LATEST, "compute"))
    return Finding(CHECK.kind, severity, "a call", summary, advice, location, evidence)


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
    is_idle = top_sample.activity == "idle" and stall.place != "an op"
    if is_idle or _stages.filling_shuffle(window, _LATEST):
        return
    is_in_graph = is_busy and culprit is stacks and top_sample.detail == "graph"
    # Before TensorFlow 2.22, a compilation is not visible until it has finished. An overdue step
    # has already taken three times as long as the first one, which included a compilation.
    if is_in_graph and not stall.is_overdue and _may_be_compiling(window):
        return
    is_freeing = top_sample.detail == "setup" and stall.place != "an op" and culprit is stacks
    if is_freeing and stall.seconds < _FREEING_SECONDS:
        return

    is_waiting = fraction({s: n for s, n in culprit.items() if s.waits_on}, culprit) > 0.5
    place = "its first step" if stall.place == "first step" else stall.place
    steps = sum(job.steps.values())
    during = place if place == "between epochs" else f"in {place}"
    progress = f", after {counted(steps, 'step')}" if steps else ""
    summary = f"The job has been stalled for {duration(stall.seconds)} {during}{progress}."
    if top_sample.activity == "input":
        summary += " It is waiting for input."
    advice = ADVICE_IF_BUSY if is_busy and not is_waiting else ADVICE
    if culprit is stacks and (is_in_graph or stall.place == "an op"):
        advice = ADVICE_FOR_GRAPH if is_in_graph else ADVICE_FOR_OP
    yield Finding(
        CHECK.kind,
        _severity(stall, top_sample, culprit, is_busy),
        place,
        summary,
        advice,
        common_location(culprit),
        {"seconds": stall.seconds},
    )


def _severity(
    stall: Stall, top_sample: ClassifiedSample, culprit: SampleSeconds, is_busy: bool
) -> Severity:
    if stall.place == "an op":  # nothing shows how long it should take
        sure_after = LONG_WORK_SECONDS if is_busy else BUSY_SECONDS
        return "warning" if stall.seconds >= sure_after else "info"
    sleeps = any(each.waits_on == "sleep" for each in culprit)
    is_in_tensorflow = top_sample.activity in ("compute", "evaluation")
    is_on_device = is_in_tensorflow and top_sample.detail in ("graph", "result", "")
    may_pass = sleeps or (is_on_device and not any(each.activity == "loader" for each in culprit))
    if not is_busy and (stall.is_overdue or (not may_pass and stall.seconds >= SURE_SECONDS)):
        return "critical"
    if is_busy and stall.place in ("a save", "between epochs"):
        # Long work is normal here, and looks the same as a busy loop.
        return "warning" if stall.seconds >= LONG_WORK_SECONDS else "info"
    if stall.seconds >= SURE_OF_ANY_SECONDS:
        return "critical"
    is_retrying = stall.is_overdue or (
        stall.place == "first step" and _is_loading(top_sample, culprit)
    )
    return "warning" if is_retrying and stall.seconds >= BUSY_SECONDS else "info"


def _is_loading(top_sample: ClassifiedSample, culprit: SampleSeconds) -> bool:
    return top_sample.activity == "input" or any(each.activity == "loader" for each in culprit)


def _may_be_compiling(window: Window) -> bool:
    stall = window.now.job.stall
    is_first = stall.place in ("first step", "a call")
    may_compile = is_first or any(function.uses_xla for function in window.now.functions)
    return may_compile and stall.seconds < LONGEST_COMPILATION_SECONDS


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
    explains=("input", "python", "checkpoint", "evaluation", "compiling"),
)
