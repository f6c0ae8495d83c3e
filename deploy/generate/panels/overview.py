"""The panels of the "Overview" dashboard."""

from deploy.generate.panels import Panel
from deploy.generate.panels.compilation import COMPILATIONS, TRACES
from deploy.generate.panels.input import INPUT_WAIT
from deploy.generate.queries import (
    GPU_BUSY,
    NAMED,
    PROCESS,
    RESIDENT,
    RUN,
    TIME,
    chosen,
    cores_in_use,
    gauge,
    mean,
    of_process,
    over_elapsed,
    per_run,
    rate,
    resident_by_run,
    so_far,
)

_STEP = "tfmetrics_model_step_duration_seconds"
_MEMORY = "tfmetrics_memory_bytes"


def _of_largest(query: str, runs: str) -> str:
    """A sum would count a worker twice: by itself, and among its parent's children."""
    run = RUN if runs == NAMED else PROCESS
    return f"({query}) and on ({PROCESS}) topk by ({run}) (1, {resident_by_run(runs)})"


def _other_memory(runs: str) -> str:
    resident, heap = resident_by_run(runs), chosen(_MEMORY, 'kind=~"heap_in_use|heap_free"')
    # The two metrics are not read at the same moment.
    rest = f"clamp_min({resident} - sum by ({PROCESS}) ({heap}), 0)"
    return _of_largest(f"{rest} or {resident}", runs)


PANELS = [
    Panel(
        "Time breakdown",
        "percentunit",
        "Each activity's share of wall time, averaged over a run's workers.",
        "compute is near 100% after startup.",
        {
            "{{activity}}": per_run(
                "avg", lambda runs: over_elapsed(rate(TIME, "activity", runs)), "activity"
            )
        },
        wide=True,
    ),
    Panel(
        "Steps/s",
        "ops",
        "Completed steps by phase.",
        "steady, with dips during evaluations and checkpoints.",
        {"{{phase}}": rate("tfmetrics_model_steps_total", "phase")},
    ),
    Panel(
        "Loss",
        "short",
        "The latest loss. With Keras, this is the running mean over the current epoch.",
        "falling. If the line ends while steps continue, the loss is NaN.",
        {"{{phase}}": gauge("tfmetrics_model_value", 'name="loss"')},
    ),
    INPUT_WAIT,
    Panel(
        "Step time",
        "s",
        "The mean duration of a step, including its wait for input. The 99th percentile is "
        "estimated from histogram buckets and can be off by a factor of 2.5.",
        "steady, with the 99th percentile at most a few times the mean.",
        {
            "{{phase}} mean": mean(_STEP, "phase"),
            "{{phase}} p99 estimate": (
                f"histogram_quantile(0.99, {rate(f'{_STEP}_bucket', 'phase, le')})"
            ),
        },
    ),
    Panel(
        "Overdue step",
        "s",
        "How long the current step has been running, once it is overdue.",
        "zero. If it keeps rising, the job has stalled.",
        {"{{phase}}": gauge("tfmetrics_model_step_overdue_seconds")},
    ),
    Panel(
        "Learning rate",
        "sci",
        "The optimizer's learning rate.",
        "follows your learning rate schedule.",
        {"": gauge("tfmetrics_model_value", 'name="learning_rate"')},
    ),
    TRACES,
    COMPILATIONS,
    Panel(
        "Total TensorFlow errors",
        "short",
        "Errors since the process started. TensorFlow counts only a few kinds of error.",
        "no data.",
        {
            "tf.data {{error_type}} {{status_code}}": so_far(
                "tensorflow_data_error_total", "error_type, status_code"
            ),
            "remote worker {{error_type}}": so_far(
                "tensorflow_core_eager_client_error_total", "error_type"
            ),
        },
    ),
    Panel(
        "GPU utilization",
        "percentunit",
        "The share of time in which each of the job's GPUs was running a kernel from any process.",
        "above 90% during training.",
        {"GPU {{gpu}}": gauge(GPU_BUSY)},
    ),
    Panel(
        "GPU power",
        "watt",
        "The power draw of each of the job's GPUs.",
        "steady. Power far below the GPU's limit at high utilization means that the kernels are "
        "small.",
        {"GPU {{gpu}}": gauge("tfmetrics_gpu_power_watts")},
    ),
    Panel(
        "GPU temperature",
        "celsius",
        "The temperature of each of the job's GPUs. A GPU that overheats lowers its clock speed.",
        "steady, and similar for GPUs that do the same work.",
        {"GPU {{gpu}}": gauge("tfmetrics_gpu_temperature_celsius")},
    ),
    Panel(
        "Device memory",
        "bytes",
        "The memory in use by TensorFlow's allocator, and its peak.",
        "steady after the first steps, with the peak below the device's capacity.",
        {
            "{{device}}": gauge("tfmetrics_device_memory_bytes"),
            "{{device}} peak": gauge("tfmetrics_device_memory_peak_bytes"),
        },
    ),
    Panel(
        "Process memory",
        "bytes",
        "The resident memory of the process.",
        "steady once caches and buffers are full. Retracing makes it grow.",
        {"": of_process(str, RESIDENT)},
    ),
    Panel(
        "Memory by kind",
        "bytes",
        "The memory of each run's largest process. heap_in_use holds tensors, arrays and graphs. "
        "heap_free has been freed, but glibc keeps it. other is the rest of the resident memory, "
        "and all of it under another allocator. children belongs to child processes.",
        "steady. If heap_in_use or other keeps growing, the job is keeping something. If "
        "heap_free does, there is no leak, and another allocator helps.",
        {
            "{{kind}}": per_run("sum", lambda runs: _of_largest(chosen(_MEMORY), runs), "kind"),
            "other": per_run("sum", _other_memory),
        },
        stacked=True,
    ),
    Panel(
        "CPU cores in use",
        "short",
        "The CPU time that the process uses per second.",
        "steady. If it equals the number of cores, the input pipeline has no spare CPU to run "
        "faster.",
        {"": cores_in_use()},
    ),
    Panel(
        "Registry readable",
        "bool",
        "Whether tfmetrics can read TensorFlow's metrics registry.",
        "true once TensorFlow is imported. If it stays false, run `tfmetrics doctor`.",
        {"": gauge("tfmetrics_source_up", 'source="registry"')},
    ),
    Panel(
        "Total tfmetrics errors",
        "short",
        "Errors in tfmetrics's own checks since the process started. A check that fails produces "
        "no finding and no alert.",
        "no data. If there are errors, the job's log has the reason.",
        {"{{part}}": so_far("tfmetrics_monitor_faults_total", "part")},
    ),
    Panel(
        "Total failed deliveries",
        "short",
        "How often the job failed to push, send or write its metrics since it started. Each "
        "failure leaves a gap in the graphs.",
        "zero, or no data for a job that is scraped.",
        {"{{output}}": so_far("tfmetrics_delivery_failures_total", "output")},
    ),
]
