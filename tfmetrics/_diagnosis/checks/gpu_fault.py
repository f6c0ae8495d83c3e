"""A GPU failed while the job was using it. The finding stays until the run ends."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding, Severity
from tfmetrics._types._formatting import counted

ADVICE = (
    "Restart from the last checkpoint on another machine, and give this GPU's UUID and the Xid "
    "lines of dmesg to the machine's administrator."
)
ADVICE_FOR_XID = (
    "Look up the number in NVIDIA's catalogue of Xid errors, and report it to the machine's "
    "administrator. If the job then fails or stalls, restart it on another machine."
)


def _run(window: Window) -> Iterator[Finding]:
    for gpu in window.now.gpus.own:
        severity: Severity = "critical"
        advice = ADVICE
        if gpu.errors.get("lost"):
            description = "no longer responds to the driver"
        elif count := gpu.errors.get("ecc_uncorrected"):
            description = f"has had {counted(count, 'uncorrectable memory error')} during this run"
        elif count := gpu.errors.get("xid"):
            description = (
                f"has reported {counted(count, 'error')} during this run, most recently Xid "
                f"{gpu.now.xid}"
            )
            severity, advice = "warning", ADVICE_FOR_XID
        else:
            continue
        summary = f"{gpu} {description}. Its UUID is {gpu.now.uuid}."
        yield Finding(CHECK.kind, severity, f"GPU {gpu.number}", summary, advice)


CHECK = Check(
    "gpu_fault",
    "GPU fault",
    "TensorFlowGpuFault",
    "One of the job's GPUs is unreachable or has reported errors.",
    _run,
    is_immediate=True,
)
