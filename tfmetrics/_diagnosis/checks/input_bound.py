"""The job spends a large share of its time waiting for input."""

from collections.abc import Iterator
from typing import NamedTuple

from tfmetrics._diagnosis import _serving
from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import (
    SampleSeconds,
    SustainedShare,
    Window,
    common_location,
    fraction,
    with_detail,
)
from tfmetrics._diagnosis.checks import _gpus, _input_advice, _short_steps, _stages, cpu_starved
from tfmetrics._types._findings import LARGE_LOSS, Finding, Location
from tfmetrics._types._observations import Observation, Pipeline, Stage

COMPUTING_CORES = 0.4  # below this, a Python loader is blocked rather than computing


class InputCause(NamedTuple):
    """The reason why the input is slow."""

    subject: str
    description: str
    remedy: _input_advice.Remedy
    location: Location | None
    stage: Stage | None = None  # the slow one
    shuffle: Stage | None = None


def _run(window: Window) -> Iterator[Finding]:
    if _serving.is_serving(window):  # wait_bound judges the waits of requests
        return
    if not (sustained := window.sustained("input", LARGE_LOSS)):
        return
    seconds = sustained.seconds
    stacks = {s: n for s, n in window.stacks(seconds, "input").items() if s.detail != "setup"}
    if window.input_wait_share(seconds) <= LARGE_LOSS:
        if window.share(seconds, "input setup") > sustained.share / 2:
            return  # epoch_overhead explains it
        if advice := _short_steps.advice(window, seconds, "input"):
            yield _of_short_steps(window, sustained, advice)
            return
    if not (waits := stacks or window.stacks(seconds, "compute")):
        return  # training was paused during the minutes that the stack samples cover
    lines = [line for each in waits for line in each.frames]
    is_plain = fraction(with_detail(stacks, "plain"), stacks) > 0.5
    pipeline = None if is_plain else _stages.slow_pipeline(window, seconds, lines)
    cause = _cause(window, seconds, stacks, pipeline)
    # A step that fetches inside its graph may compute while it waits, so the share is a bound.
    bound = "up to " if window.now.job.fetches_in_graph else ""
    summary = (
        f"The job waited for input for {bound}{sustained.share:.0%} of "
        f"{window.period(seconds)}. {cause.description}"
    )
    if fraction(with_detail(stacks, "gil"), stacks) > 0.5:
        summary += " Most of that wait is for the GIL, which the loader holds."
    severity = "info" if cpu_starved.may_be_the_cause(window) else sustained.severity
    if (
        pipeline
        and _is_before_cache(cause, pipeline)
        and _reopenings(window, seconds, pipeline) < 3
    ):
        severity, summary = "info", f"{summary} This should stop once the cache() is full."
    elif not window.now.job.steps and not window.stacks(seconds, "compute"):
        severity = "info"  # a pass over the data that trains nothing
    stage, evidence = cause.shuffle or cause.stage, sustained.evidence
    advice = _input_advice.advice(window, seconds, cause.remedy, pipeline, stage)
    yield Finding(CHECK.kind, severity, cause.subject, summary, advice, cause.location, evidence)


def _of_short_steps(window: Window, sustained: SustainedShare, advice: str) -> Finding:
    seconds = sustained.seconds
    summary = (
        f"Fetching batches took {sustained.share:.0%} of {window.period(seconds)}, because the "
        "steps are so short that the fixed cost of each fetch adds up."
    )
    location = window.now.job.location or common_location(window.stacks(seconds, "input"))
    severity = "info" if cpu_starved.may_be_the_cause(window) else sustained.severity
    evidence = sustained.evidence
    return Finding(CHECK.kind, severity, "short steps", summary, advice, location, evidence)


def _cause(
    window: Window, seconds: float, stacks: SampleSeconds, pipeline: Pipeline | None
) -> InputCause:
    if pipeline is None:
        location = common_location(stacks) or window.now.job.location
        name = location.function if location else "the loader"
        if fraction(with_detail(stacks, "plain"), stacks) <= 0.5:
            return InputCause("pipeline", "The pipeline's stages are unknown.", "costly", location)
        return InputCause(
            name, "The loop loads each batch itself, one at a time.", "plain", location
        )
    slowest = _stages.slowest(window, pipeline, seconds)
    if (
        slowest
        and slowest[0].does != "python"
        and fraction(with_detail(stacks, "gil"), stacks) > 0.5
    ):
        slowest = None  # a stage without Python cannot be holding the GIL
    loaders = window.stacks(seconds, "loader")
    stage = slowest[0] if slowest else None
    if stage is None and loaders:  # without autotuning, TensorFlow has no timings
        stage = next((each for each in pipeline.stages if each.does == "python"), None)
    if stage is None:
        location = common_location(stacks) or pipeline.opened_at
        return InputCause("pipeline", "No stage of the pipeline stands out.", "costly", location)

    takes = f"takes {slowest[2]:.0%} of the pipeline's time" if slowest else "is the slow stage"
    description = f"{stage.label} {takes}"
    later = pipeline.stages[pipeline.stages.index(stage) + 1 :]
    shuffle = next((each for each in later if each.kind == "shuffle"), None)
    if shuffle and _is_bursty(window, seconds, stacks) and _pauses_again(window, seconds, pipeline):
        description = f"The shuffle buffer is refilled before each epoch, and {description}."
        return InputCause("shuffle", description, "shuffle", shuffle.location, stage, shuffle)
    if stage.does == "python":
        return _python_cause(window, seconds, stage, description, loaders)
    threads = slowest[1].threads if slowest else 1
    remedy: _input_advice.Remedy
    if stage.does == "storage":
        description += (
            f", reading from storage {'in parallel' if threads > 1 else 'one file at a time'}."
        )
        remedy = "one file" if stage.label.endswith("Dataset") else "waits"
        is_settable = threads == 1 or remedy == "waits"
        remedy = remedy if is_settable and not stage.label.startswith("flat_map") else "costly"
    elif threads == 1 and not stage.is_parallel and stage.label.startswith(("map", "interleave")):
        description, remedy = f"{description}, on one thread.", "one thread"
    else:
        description += f", on {threads} threads." if threads > 1 else "."
        remedy = "costly"
    return InputCause(stage.label, description, remedy, stage.location, stage)


def _python_cause(
    window: Window, seconds: float, stage: Stage, description: str, loaders: SampleSeconds
) -> InputCause:
    is_source = stage.kind == "interleave" and "(" not in stage.label
    kinds = ["generator", "PyDataset", "PyDataset workers"] if is_source else ["py_function"]
    loaders = with_detail(loaders, *kinds)
    line = common_location(loaders) or stage.location
    waiting = {classified: weight for classified, weight in loaders.items() if classified.waits_on}
    is_computing = fraction(waiting, loaders) < 0.5 and window.cores(seconds) > COMPUTING_CORES
    by_index = {
        s: n for s, n in loaders.items() if any(f.function == "__getitem__" for f in s.frames)
    }
    if stage.label == "PyDataset" or fraction(with_detail(by_index, *kinds[1:]), loaders) > 0.5:
        has_one = fraction(with_detail(loaders, "PyDataset"), loaders) > 0.5
        workers = "CPU-bound threads" if is_computing else "too few workers"
        workers = "one worker" if has_one else workers
        remedy: _input_advice.Remedy = "processes" if is_computing else "workers"
        return InputCause("PyDataset", f"The PyDataset loads with {workers}.", remedy, line, stage)
    if is_computing:
        return InputCause(
            stage.label, f"{description}, in Python code that holds the GIL.", "gil", line, stage
        )
    description += ", in Python code that is blocked on I/O."
    if is_source:
        return InputCause(stage.label, description, "generator", line, stage)
    return InputCause(stage.label, description, "waits", stage.location, stage)


def _is_bursty(window: Window, seconds: float, stacks: SampleSeconds) -> bool:
    """Whether most of the wait for input comes in pauses as long as many steps."""
    input_share = 1.0  # of the samples
    if any(each.job.fetches_in_graph for each in window.last(seconds)):  # sampled as compute
        stacks = window.stacks(seconds, "input", "compute")
        input_share = window.share(seconds, "input") / window.share(seconds, "input", "compute")
    pauses = {sample: weight for sample, weight in stacks.items() if sample.is_long}
    return fraction(pauses, stacks) > input_share / 2


def _pauses_again(window: Window, seconds: float, pipeline: Pipeline) -> bool:
    """Whether the pipeline was restarted, and the job has had a long pause since then."""
    observations = window.last(seconds)
    at_first = max(1, _opened(observations[0], pipeline))
    restarted = [each for each in observations if _opened(each, pipeline) > at_first]
    # The first of these also has samples from before the restart.
    samples = (sample for each in restarted[1:] for sample, _ in each.job.classified_samples)
    return any(sample.is_long for sample in samples)


def _opened(observation: Observation, pipeline: Pipeline) -> int:
    return sum(each.opened for each in observation.pipelines if each.stages == pipeline.stages)


def _is_before_cache(cause: InputCause, pipeline: Pipeline) -> bool:
    position = pipeline.stages.index(cause.stage) if cause.stage else 0
    return any(each.kind == "cache" for each in pipeline.stages[position:])


def _reopenings(window: Window, seconds: float, pipeline: Pipeline) -> int:
    """How many times the pipeline was restarted and the job still waited for it afterwards."""

    def waited(observation: Observation) -> float:
        """The wait for batches only. Freeing an iterator is slow even with a full cache."""
        return observation.job.time["input"] - observation.job.input_overhead

    observations = window.last(seconds)
    return sum(
        _opened(now, pipeline) > _opened(before, pipeline)
        and waited(after) - waited(now) > LARGE_LOSS * (after.time - now.time)
        for before, now, after in zip(
            observations, observations[1:], observations[2:], strict=False
        )
    )


CHECK = Check(
    "input_bound",
    "Waiting for input",
    "TensorFlowInputBound",
    "The job spends a large share of its time waiting for input.",
    _gpus.only_if_gpu_idle(_run, LARGE_LOSS),
    yields_to=("fit_in_loop", "predict_in_loop", "input_ran_out", "small_batches", "cpu_starved"),
    needs=("backend", "device"),
    explains=("input",),
)
