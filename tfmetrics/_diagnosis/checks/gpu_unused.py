"""A GPU is available to the job, but nothing runs on it."""

from collections.abc import Iterator, Sequence

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._recurrence import recurs
from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks import _gpus
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import counted, duration
from tfmetrics._types._gpus import Gpu, Obstacle
from tfmetrics._types._observations import Observation

SECONDS = 30
COMPUTING = 0.3  # of the time; below this, the readings may miss brief use of a GPU
_IF_CPU_INTENDED = (
    'If the job should run on the CPU, set CUDA_VISIBLE_DEVICES="" and request no GPU.'
)
CAUSES: dict[Obstacle, tuple[str, str]] = {
    "build": (
        "This is a CPU-only build of TensorFlow.",
        'Replace it with pip install "tensorflow[and-cuda]".',
    ),
    "cuda": (
        "CUDA did not initialize.",
        "Look for cuInit or libcuda at the start of TensorFlow's log. The driver may be too old, "
        "or the container may lack the compute driver capability.",
    ),
    "libraries": (
        "CUDA initialized, but TensorFlow did not register a GPU.",
        "CUDA libraries are probably missing. Install them with pip install "
        '"tensorflow[and-cuda]", or set TF_CPP_MAX_VLOG_LEVEL=1 to log their names.',
    ),
    "": (
        "TensorFlow has a GPU, but places no ops on it.",
        'Look for a tf.device("CPU") around the model.',
    ),
}
ADVICE_FOR_SOME = (
    "Build and compile the model inside tf.distribute.MirroredStrategy().scope(), or request "
    "fewer GPUs and list them in CUDA_VISIBLE_DEVICES."
)


def _run(window: Window) -> Iterator[Finding]:
    gpus, job = window.now.gpus, window.now.job
    if job.started is None or window.now.time - job.started < SECONDS:
        return
    read = [_gpus.history(window, each, SECONDS) for each in gpus.every]
    # If TensorFlow has no GPU, one that reports no utilization also counts as unused.
    idle = [each[-1] for each in read if each and _is_idle(each, bool(gpus.obstacle))]
    if not idle or not _is_working(window):
        return
    if len(idle) == len(read):
        cause, advice = CAUSES[gpus.obstacle]
        if gpus.obstacle or window.exceeds(window.share(SECONDS, "compute"), COMPUTING):
            summary = (
                f"The job ran on the CPU for the last {duration(SECONDS)}, with "
                f"{counted(len(idle), 'idle GPU')}. {cause}"
            )
            yield _finding(
                window, gpus.obstacle or "all", summary, f"{advice} {_IF_CPU_INTENDED}", idle
            )
    elif not gpus.obstacle:  # on a shared machine, an idle GPU may belong to someone else
        numbers = ", ".join(str(each.number) for each in idle)
        summary = (
            f"Nothing ran on {len(idle)} of the job's {len(read)} GPUs in the last "
            f"{duration(SECONDS)} (GPU {numbers})."
        )
        yield _finding(window, "some", summary, ADVICE_FOR_SOME, idle)


def _is_idle(readings: Sequence[Gpu], if_unknown: bool) -> bool:
    known = [each.now.utilization for each in readings if each.now.utilization is not None]
    return not any(known) if len(known) == len(readings) else if_unknown


def _is_working(window: Window) -> bool:
    """Whether steps or calls keep coming. An evaluation or a save may use fewer devices."""

    def made_progress(start: Observation, end: Observation) -> bool:
        if window.now.job.workload == "training":
            return end.job.steps.get("train", 0) > start.job.steps.get("train", 0)
        return end.job.last_call > start.job.last_call

    return recurs(window.observations, SECONDS, made_progress, parts=2)


def _finding(window: Window, subject: str, summary: str, advice: str, idle: list[Gpu]) -> Finding:
    hours = 24 * len(idle)
    return Finding(
        CHECK.kind,
        "warning",
        subject,
        f"{summary} This wastes {hours} GPU-hours per day.",
        advice,
        None if window.now.gpus.obstacle else window.now.job.location,
        {"gpu_hours_per_day": hours},
    )


CHECK = Check(
    "gpu_unused",
    "GPU not used",
    "TensorFlowGpuUnused",
    "A GPU is available to the job, but nothing runs on it.",
    _run,
)
