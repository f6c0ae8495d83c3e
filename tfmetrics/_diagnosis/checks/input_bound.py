"""Training spends a large share of its time waiting for input."""

from collections.abc import Iterator
from typing import NamedTuple

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import (
    SampleSeconds,
    Window,
    common_location,
    fraction,
    with_detail,
)
from tfmetrics._diagnosis.checks import _gpus, _stages, cpu_starved
from tfmetrics._types._findings import Finding, Location
from tfmetrics._types._formatting import duration
from tfmetrics._types._observations import Observation, Pipeline, Stage

SHARE = 0.2  # TensorFlow's Profiler calls this "highly input-bound"
COMPUTING_CORES = 0.4  # below this, a Python loader is blocked rather than computing

ADVICE = {
    "one thread": "Pass num_parallel_calls=tf.data.AUTOTUNE to this call, if the machine has "
    "cores to spare.",
    "waits": (
        "Pass num_parallel_calls=8, or more than the current value, so that the waits overlap. "
        "To run more calls than there are cores, also set threading.private_threadpool_size in "
        "the dataset's options."
    ),
    "one file": "Pass num_parallel_reads=8 to this dataset, to read several files at once.",
    "costly": "Do this work only once: add cache() after it, or preprocess the data in advance.",
    "gil": "Rewrite this with TensorFlow ops, or add cache() after it so that it runs once.",
    "generator": "Make the generator yield only keys, and load the data in a map with "
    "tf.numpy_function and num_parallel_calls=8.",
    "shuffle": "Put cache() before this shuffle, so that it refills from memory. If the data is "
    "too large for that, make the buffer smaller.",
    "workers": (
        "Pass workers=8, or more than the current value, to the PyDataset (in tf_keras, to fit) "
        "so that the waits overlap."
    ),
    "processes": (
        "The loader is CPU-bound, so more workers help only with use_multiprocessing=True and "
        "spare cores. Otherwise reduce its work: decode the data once, and read compressed files "
        "such as HDF5 sequentially in whole chunks."
    ),
    "plain": (
        "If the loader is blocked on I/O, load several batches ahead with "
        "ThreadPoolExecutor.map. If it is CPU-bound and there are spare cores, use a "
        "ProcessPoolExecutor. Otherwise preprocess the data in advance."
    ),
}


class InputCause(NamedTuple):
    """The reason why the input is slow."""

    subject: str
    description: str
    advice: str  # a key of ADVICE
    location: Location | None
    stage: Stage | None = None


def _run(window: Window) -> Iterator[Finding]:
    if not (sustained := window.sustained("input", SHARE)):
        return
    seconds = sustained.seconds
    stacks = {s: n for s, n in window.stacks(seconds, "input").items() if s.detail != "setup"}
    if not window.exceeds(window.input_wait_share(seconds), SHARE):
        return
    if not (waits := stacks or window.stacks(seconds, "compute")):
        return  # training was paused during the minutes that the stack samples cover
    lines = [line for each in waits for line in each.frames]
    is_plain = fraction(with_detail(stacks, "plain"), stacks) > 0.5
    pipeline = None if is_plain else _stages.training_pipeline(window, lines)
    cause = _cause(window, seconds, stacks, pipeline)
    # A step that fetches inside its graph may compute while it waits, so the share is a bound.
    bound = "up to " if window.now.job.fetches_in_graph else ""
    summary = (
        f"The job waited for input for {bound}{sustained.share:.0%} of the last "
        f"{duration(seconds)}. {cause.description}"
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
    advice, evidence = ADVICE[cause.advice], sustained.evidence
    yield Finding(CHECK.kind, severity, cause.subject, summary, advice, cause.location, evidence)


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
    is_bursty = fraction(with_detail(stacks, "long"), stacks) > 0.5
    if shuffle and is_bursty and _reopenings(window, seconds, pipeline):
        description = f"The shuffle buffer is refilled before each epoch, and {description}."
        return InputCause("shuffle", description, "shuffle", shuffle.location, stage)
    if stage.does == "python":
        return _python_cause(window, seconds, stage, description, loaders)
    threads = slowest[1].threads if slowest else 1
    if stage.does == "storage":
        description += (
            f", reading from storage {'in parallel' if threads > 1 else 'one file at a time'}."
        )
        advice = "one file" if stage.label.endswith("Dataset") else "waits"
        is_settable = threads == 1 or advice == "waits"
        advice = advice if is_settable and not stage.label.startswith("flat_map") else "costly"
    elif threads == 1 and not stage.is_parallel and stage.label.startswith(("map", "interleave")):
        description, advice = f"{description}, on one thread.", "one thread"
    else:
        description += f", on {threads} threads." if threads > 1 else "."
        advice = "costly"
    return InputCause(stage.label, description, advice, stage.location, stage)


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
        advice = "processes" if is_computing else "workers"
        return InputCause("PyDataset", f"The PyDataset loads with {workers}.", advice, line, stage)
    if is_computing:
        return InputCause(
            stage.label, f"{description}, in Python code that holds the GIL.", "gil", line, stage
        )
    description += ", in Python code that is blocked on I/O."
    if is_source:
        return InputCause(stage.label, description, "generator", line, stage)
    return InputCause(stage.label, description, "waits", stage.location, stage)


def _is_before_cache(cause: InputCause, pipeline: Pipeline) -> bool:
    position = pipeline.stages.index(cause.stage) if cause.stage else 0
    return any(each.kind == "cache" for each in pipeline.stages[position:])


def _reopenings(window: Window, seconds: float, pipeline: Pipeline) -> int:
    """How many times the pipeline was restarted and the job still waited for it afterwards."""

    def opened(observation: Observation) -> int:
        return sum(each.opened for each in observation.pipelines if each.stages == pipeline.stages)

    def waited(observation: Observation) -> float:
        """The wait for batches only. Freeing an iterator is slow even with a full cache."""
        return observation.job.time["input"] - observation.job.input_overhead

    observations = window.last(seconds)
    return sum(
        opened(now) > opened(before)
        and waited(after) - waited(now) > SHARE * (after.time - now.time)
        for before, now, after in zip(
            observations, observations[1:], observations[2:], strict=False
        )
    )


CHECK = Check(
    "input_bound",
    "Waiting for input",
    "TensorFlowInputBound",
    "Training spends a large share of its time waiting for input.",
    _gpus.only_if_gpu_idle(_run, SHARE),
    yields_to=("fit_in_loop", "input_ran_out", "cpu_starved"),
    needs=("backend", "device"),
)
