"""The job has been given a GPU, and runs nothing on it."""

from collections.abc import Iterator, Sequence

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks import _gpus
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import counted, duration
from tfmetrics._types._gpus import Gpu, Obstacle

SECONDS = 30
COMPUTING = 0.3  # of the time; with less, a GPU may just be too seldom used for a reading to show
_RELEASE = 'If it is meant for the CPU, set CUDA_VISIBLE_DEVICES="", and ask for no GPU.'
CAUSES: dict[Obstacle, tuple[str, str]] = {
    "build": (
        "This TensorFlow is a build for CPUs.",
        'Replace it with pip install "tensorflow[and-cuda]".',
    ),
    "cuda": (
        "CUDA has not started.",
        "Look for cuInit or libcuda in TensorFlow's first lines of log. The driver may be too "
        "old, or the container may lack its compute capability.",
    ),
    "libraries": (
        "CUDA has started, but TensorFlow has taken no GPU.",
        'It most likely lacks libraries, which pip install "tensorflow[and-cuda]" brings. With '
        "TF_CPP_MAX_VLOG_LEVEL=1 its log names them.",
    ),
    "": (
        "TensorFlow has it, but puts no work on it.",
        'Look for a tf.device("CPU") around the model.',
    ),
}
ADVICE_FOR_SOME = (
    "Build and compile the model inside tf.distribute.MirroredStrategy().scope(). Or ask for "
    "fewer GPUs, and name those in CUDA_VISIBLE_DEVICES."
)


def _run(window: Window) -> Iterator[Finding]:
    gpus, job = window.now.gpus, window.now.job
    if job.started is None or window.now.time - job.started < SECONDS:
        return
    read = [_gpus.history(window, each, SECONDS) for each in gpus.every]
    # Without TensorFlow on it, one that tells no utilisation is unused too.
    idle = [each[-1] for each in read if each and _is_idle(each, bool(gpus.obstacle))]
    if not idle or not _works(window):
        return
    if len(idle) == len(read):
        cause, advice = CAUSES[gpus.obstacle]
        if gpus.obstacle or window.exceeds(window.share(SECONDS, "compute"), COMPUTING):
            summary = f"The job runs on the CPU, beside {counted(len(idle), 'idle GPU')}. {cause}"
            yield _finding(window, gpus.obstacle or "all", summary, f"{advice} {_RELEASE}", idle)
    elif not gpus.obstacle:  # on a machine that others use, an idle GPU may be meant for them
        numbers = ", ".join(str(each.number) for each in idle)
        summary = (
            f"The job has {len(read)} GPUs, and nothing has run on {len(idle)} of them for "
            f"{duration(SECONDS)}: GPU {numbers}."
        )
        yield _finding(window, "some", summary, ADVICE_FOR_SOME, idle)


def _is_idle(readings: Sequence[Gpu], if_unknown: bool) -> bool:
    known = [each.now.utilization for each in readings if each.now.utilization is not None]
    return not any(known) if len(known) == len(readings) else if_unknown


def _works(window: Window) -> bool:
    """In both halves of the stretch. An evaluation or a save may rightly use fewer devices."""
    trains = window.now.job.workload == "training"
    first, middle, last = (
        each.steps.get("train", 0) if trains else each.last_call
        for each in (window.last(seconds)[0].job for seconds in (SECONDS, SECONDS / 2, 0))
    )
    return first < middle < last


def _finding(window: Window, subject: str, summary: str, advice: str, idle: list[Gpu]) -> Finding:
    hours = 24 * len(idle)
    return Finding(
        CHECK.kind,
        "warning",
        subject,
        f"{summary} That loses {hours} GPU-hours a day.",
        advice,
        None if window.now.gpus.obstacle else window.now.job.location,
        {"gpu_hours_per_day": hours},
    )


CHECK = Check(
    "gpu_unused",
    "A GPU is unused",
    "TensorFlowGpuUnused",
    "The job has been given a GPU, and runs nothing on it.",
    _run,
)
