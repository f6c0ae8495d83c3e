"""The advice for a slow input pipeline, limited to what is safe and can help in this job."""

from typing import Literal, TypeAlias

from tfmetrics._diagnosis._window import Window
from tfmetrics._types._observations import Pipeline, Stage

Remedy: TypeAlias = Literal[
    "one thread",
    "waits",
    "one file",
    "costly",
    "gil",
    "generator",
    "shuffle",
    "workers",
    "processes",
    "plain",
]

_SPARE_CORES = 0.25
_THREAD_SAFE = "The Python code must be safe to run in several threads."
_ADVICE: dict[Remedy, str] = {
    "one thread": "Pass num_parallel_calls=tf.data.AUTOTUNE to this call.",
    "waits": (
        "Pass num_parallel_calls=8, or more than the current value, so that the waits overlap. "
        "To run more calls than there are cores, also set threading.private_threadpool_size in "
        "the dataset's options."
    ),
    "one file": "Pass num_parallel_reads=8 to this dataset, to read several files at once. This "
    "interleaves their records.",
    "generator": "Make the generator yield only keys, and load the data in a map with "
    f"tf.numpy_function and num_parallel_calls=8. {_THREAD_SAFE}",
    "workers": (
        "Pass workers=8, or more than the current value, to the PyDataset (in Keras 2, to fit) "
        f"so that the waits overlap. {_THREAD_SAFE}"
    ),
}
_LESS_WORK = "decode the data once, and read compressed files such as HDF5 in whole chunks."
_PROCESSES = (
    "The loader is CPU-bound, so more workers help only with use_multiprocessing=True. Give each "
    f"process its own random seed. Or reduce its work: {_LESS_WORK}"
)
_THREADS = (
    "If the loader is blocked on I/O, load several batches ahead with ThreadPoolExecutor.map."
)
_NO_CORE = "The job has no core to spare, so more threads or processes would not help."
_SMALLER_BUFFER = "shuffle the file names before they are read, and make this buffer smaller."


def advice(
    window: Window, seconds: float, remedy: Remedy, pipeline: Pipeline | None, stage: Stage | None
) -> str:
    """`stage` is the slow stage, or for the remedy "shuffle" the shuffle, if it is known."""
    stages = pipeline.stages if pipeline else ()
    position = stages.index(stage) + 1 if stage else len(stages)
    so_far, later = stages[:position], stages[position:]
    has_core = _has_spare_core(window, seconds)
    if remedy == "one thread" and not has_core:
        return f"{_NO_CORE} {_less_work(window, so_far, later)}"
    if remedy == "costly":
        return _less_work(window, so_far, later)
    if remedy == "gil":
        return f"Rewrite this with TensorFlow ops. {_less_work(window, so_far, later)}"
    if remedy == "shuffle":
        return _for_shuffle(so_far)
    if remedy == "processes":
        return _PROCESSES if has_core else f"{_NO_CORE} Reduce the loader's work: {_LESS_WORK}"
    if remedy == "plain":
        in_processes = "use a ProcessPoolExecutor, or " if has_core else ""
        return f"{_THREADS} If it is CPU-bound, {in_processes}prepare the data in advance."
    if remedy == "waits" and stage and stage.does == "python":
        return f"{_ADVICE[remedy]} {_THREAD_SAFE}"
    return _ADVICE[remedy]


def _has_spare_core(window: Window, seconds: float) -> bool:
    allowed = window.now.usage.cores  # 0 if unknown
    return not allowed or (allowed > 1 and window.cores(seconds) < allowed - _SPARE_CORES)


def _less_work(window: Window, so_far: tuple[Stage, ...], later: tuple[Stage, ...]) -> str:
    """A cache() repeats the first epoch, so it must never follow anything random."""
    if random := next((each for each in reversed(so_far) if each.is_random), None):
        return (
            f"Do not cache the result: {random.label} is random, and every epoch would get the "
            "same samples. Use fewer or cheaper random ops, or apply them to whole batches. With "
            "a GPU, move them into the model as layers."
        )
    if window.now.job.workload != "training":
        return "Prepare the data in advance, or apply this work to whole batches."
    if any(each.kind == "cache" for each in later):
        return (
            "The cache() after this helps only once it is full. Create the dataset once, put "
            "cache() before repeat() and take(), and let one pass read it to the end."
        )
    is_unknown = not so_far or any(each.does == "python" for each in so_far)
    condition = "If nothing up to here is random, and the" if is_unknown else "If the"
    has_cache = any(each.kind == "cache" for each in so_far)
    action = "move the existing cache() after it" if has_cache else "add cache() after it"
    return (
        f"{condition} result fits in memory, {action}, with any shuffle() and repeat() after the "
        "cache. Otherwise, prepare what you can in advance."
    )


def _for_shuffle(so_far: tuple[Stage, ...]) -> str:
    if any(each.is_random or each.kind == "cache" for each in so_far):
        return f"Move this shuffle before the slow stage, or {_SMALLER_BUFFER}"
    return (
        "If nothing before this shuffle is random and the data fits in memory, put cache() before "
        f"it. Otherwise, {_SMALLER_BUFFER}"
    )
