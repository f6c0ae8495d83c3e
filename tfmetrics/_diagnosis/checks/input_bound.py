"""Training waits for its input."""

from collections.abc import Iterator
from typing import NamedTuple

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Seen, Window, fraction, where, with_detail
from tfmetrics._diagnosis.checks import _gpus, _stages, cpu_starved
from tfmetrics._types._findings import Finding, Location
from tfmetrics._types._formatting import duration
from tfmetrics._types._observations import Observation, Pipeline, Stage

SHARE = 0.2  # TensorFlow's Profiler calls this "highly input-bound"
COMPUTING_CORES = 0.4  # with less in use, a loader's Python is waiting rather than computing

ADVICE = {
    "one thread": "Pass num_parallel_calls=tf.data.AUTOTUNE to this call, if the machine has "
    "cores to spare.",
    "waits": "Pass num_parallel_calls=8, or more than now, so that these waits overlap. "
    "To run more calls than there are cores, set threading.private_threadpool_size in the "
    "dataset's options too.",
    "one file": "Pass num_parallel_reads=8 to this dataset, to read several files at once.",
    "costly": "Do this work once: put cache() after it, or store its results ahead of training.",
    "gil": "Rewrite this with TensorFlow's ops, or do it once and put cache() after it.",
    "generator": "Let the generator yield only keys, and load each in a map with "
    "tf.numpy_function and num_parallel_calls=8.",
    "shuffle": "Put cache() before this shuffle, so that it refills from memory. If the data is "
    "too large for that, make the buffer smaller.",
    "workers": "Pass workers=8, or more than now, to the PyDataset (in tf_keras, to fit), so that "
    "its waits overlap.",
    "processes": "It computes, so more workers help only with use_multiprocessing=True and cores "
    "to spare. Otherwise give it less to do: decode once, and read compressed files such as HDF5 "
    "in whole chunks, in order.",
    "plain": "If this waits, load several batches ahead with the map of a ThreadPoolExecutor. If "
    "it computes and there are cores to spare, use a ProcessPoolExecutor. Otherwise do its work "
    "once, ahead of training.",
}


class InputCause(NamedTuple):
    subject: str
    says: str
    advice: str  # a key of ADVICE
    location: Location | None
    stage: Stage | None = None


def _run(window: Window) -> Iterator[Finding]:
    if not (stretch := window.lasting("input", SHARE)):
        return
    seconds = stretch.seconds
    seen = {s: n for s, n in window.seen(seconds, "input").items() if s.detail != "setup"}
    if not window.exceeds(window.waiting(seconds), SHARE):
        return
    if not (waits := seen or window.seen(seconds, "compute")):
        return  # the stacks are those of the last minutes, in which training has paused
    lines = [line for each in waits for line in each.frames]
    is_plain = fraction(with_detail(seen, "plain"), seen) > 0.5
    pipeline = None if is_plain else _stages.training_pipeline(window, lines)
    cause = _cause(window, seconds, seen, pipeline)
    summary = f"{stretch.share:.0%} of {duration(seconds)} went to waiting for input. {cause.says}"
    if fraction(with_detail(seen, "gil"), seen) > 0.5:
        summary += " Most of that wait is for the GIL, which the loader holds."
    if window.now.job.fetches_in_graph:  # a step may run while the next batch is waited for
        summary = f"Up to {summary}"
    severity = "info" if cpu_starved.may_be_the_cause(window) else stretch.severity
    if (
        pipeline
        and _is_before_cache(cause, pipeline)
        and _reopenings(window, seconds, pipeline) < 3
    ):
        severity, summary = "info", f"{summary} This should pass once its cache() is full."
    elif not window.now.job.steps and not window.seen(seconds, "compute"):
        severity = "info"  # a pass over the data that trains nothing
    advice, evidence = ADVICE[cause.advice], stretch.evidence
    yield Finding(CHECK.kind, severity, cause.subject, summary, advice, cause.location, evidence)


def _cause(window: Window, seconds: float, seen: Seen, pipeline: Pipeline | None) -> InputCause:
    if pipeline is None:
        location = where(seen) or window.now.job.location
        name = location.function if location else "the loader"
        if fraction(with_detail(seen, "plain"), seen) <= 0.5:
            return InputCause("pipeline", "Its stages are not known.", "costly", location)
        return InputCause(
            name, "The loop loads each batch itself, one at a time.", "plain", location
        )
    slowest = _stages.slowest(window, pipeline, seconds)
    if slowest and slowest[0].does != "python" and fraction(with_detail(seen, "gil"), seen) > 0.5:
        slowest = None  # it holds no GIL
    loaders = window.seen(seconds, "loader")
    stage = slowest[0] if slowest else None
    if stage is None and loaders:  # TensorFlow times no pipeline whose autotuning is off
        stage = next((each for each in pipeline.stages if each.does == "python"), None)
    if stage is None:
        location = where(seen) or pipeline.opened_at
        return InputCause("pipeline", "No stage of the pipeline stands out.", "costly", location)

    takes = f"takes {slowest[2]:.0%} of the pipeline's time" if slowest else "is the slow stage"
    says = f"{stage.label} {takes}"
    later = pipeline.stages[pipeline.stages.index(stage) + 1 :]
    shuffle = next((each for each in later if each.kind == "shuffle"), None)
    is_bursty = fraction(with_detail(seen, "long"), seen) > 0.5
    if shuffle and is_bursty and _reopenings(window, seconds, pipeline):
        says = f"The shuffle buffer is refilled before each epoch, and {says}."
        return InputCause("shuffle", says, "shuffle", shuffle.location, stage)
    if stage.does == "python":
        return _python(window, seconds, stage, says, loaders)
    threads = slowest[1].threads if slowest else 1
    if stage.does == "storage":
        says += f", reading from storage {'in parallel' if threads > 1 else 'one file at a time'}."
        advice = "one file" if stage.label.endswith("Dataset") else "waits"
        is_settable = threads == 1 or advice == "waits"
        advice = advice if is_settable and not stage.label.startswith("flat_map") else "costly"
    elif threads == 1 and not stage.is_parallel and stage.label.startswith(("map", "interleave")):
        says, advice = f"{says}, on one thread.", "one thread"
    else:
        says, advice = f"{says}{f', on {threads} threads' * (threads > 1)}.", "costly"
    return InputCause(stage.label, says, advice, stage.location, stage)


def _python(window: Window, seconds: float, stage: Stage, says: str, loaders: Seen) -> InputCause:
    is_source = stage.kind == "interleave" and "(" not in stage.label
    kinds = ["generator", "PyDataset", "PyDataset workers"] if is_source else ["py_function"]
    loaders = with_detail(loaders, *kinds)
    line = where(loaders) or stage.location
    waiting = {classified: weight for classified, weight in loaders.items() if classified.waits_on}
    is_computing = fraction(waiting, loaders) < 0.5 and window.cores(seconds) > COMPUTING_CORES
    by_index = {
        s: n for s, n in loaders.items() if any(f.function == "__getitem__" for f in s.frames)
    }
    if stage.label == "PyDataset" or fraction(with_detail(by_index, *kinds[1:]), loaders) > 0.5:
        has_one = fraction(with_detail(loaders, "PyDataset"), loaders) > 0.5
        workers = "one worker" if has_one else "threads" if is_computing else "too few workers"
        advice = "processes" if is_computing else "workers"
        return InputCause("PyDataset", f"The PyDataset loads with {workers}.", advice, line, stage)
    if is_computing:
        return InputCause(stage.label, f"{says}, in Python under the GIL.", "gil", line, stage)
    says += ", in Python that waits, as for storage."
    if is_source:
        return InputCause(stage.label, says, "generator", line, stage)
    return InputCause(stage.label, says, "waits", stage.location, stage)


def _is_before_cache(cause: InputCause, pipeline: Pipeline) -> bool:
    position = pipeline.stages.index(cause.stage) if cause.stage else 0
    return any(each.kind == "cache" for each in pipeline.stages[position:])


def _reopenings(window: Window, seconds: float, pipeline: Pipeline) -> int:
    """How often the pipeline was started again, and the waiting went on."""

    def opened(sample: Observation) -> int:
        return sum(each.opened for each in sample.pipelines if each.stages == pipeline.stages)

    def waited(sample: Observation) -> float:
        """For batches. Freeing an epoch's iterator can take seconds, with a full cache too."""
        return sample.job.time["input"] - sample.job.input_overhead

    samples = window.last(seconds)
    return sum(
        opened(now) > opened(before)
        and waited(after) - waited(now) > SHARE * (after.time - now.time)
        for before, now, after in zip(samples, samples[1:], samples[2:], strict=False)
    )


CHECK = Check(
    "input_bound",
    "Waiting for input",
    "TensorFlowInputBound",
    "Training spends much of its time waiting for its input.",
    _gpus.unless_hidden(_run, SHARE),
    yields_to=("fit_in_loop", "input_ran_out", "cpu_starved"),
    needs=("backend", "device"),
)
