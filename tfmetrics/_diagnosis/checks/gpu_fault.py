"""A GPU has failed while the job had it. That stays true for the rest of the run."""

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
    "Look the number up in NVIDIA's catalogue of Xid errors, and tell the machine's administrator. "
    "If the job fails or stalls next, restart it on another machine."
)


def _run(window: Window) -> Iterator[Finding]:
    for gpu in window.now.gpus.own:
        severity: Severity = "critical"
        advice = ADVICE
        if gpu.errors.get("lost"):
            says = "no longer answers its driver"
        elif count := gpu.errors.get("ecc_uncorrected"):
            says = f"has had {counted(count, 'memory error')} that it could not correct"
        elif count := gpu.errors.get("xid"):
            says = f"has reported {counted(count, 'error')}, the latest with Xid {gpu.now.xid}"
            severity, advice = "warning", ADVICE_FOR_XID
        else:
            continue
        summary = f"{gpu} {says}. Its UUID is {gpu.now.uuid}."
        yield Finding(CHECK.kind, severity, f"GPU {gpu.number}", summary, advice)


CHECK = Check(
    "gpu_fault",
    "A GPU has a fault",
    "TensorFlowGpuFault",
    "A GPU of the job has been lost, or has reported errors.",
    _run,
    is_immediate=True,
)
