from deploy.generate.panels import Panel
from deploy.generate.panels.compilation import COMPILATIONS, TRACES
from deploy.generate.panels.input import INPUT_WAIT
from deploy.generate.queries import (
    BUDGET,
    GPU_BUSY,
    RECENT,
    gauge,
    mean,
    of_process,
    over_elapsed,
    per_run,
    rate,
    so_far,
)

_STEP = "tfmetrics_model_step_duration_seconds"

PANELS = [
    Panel(
        "Where the time goes",
        "percentunit",
        "Each activity's share of the wall clock, as the mean over a run's workers.",
        "compute near 100% once the job has started.",
        {
            "{{activity}}": per_run(
                "avg", lambda runs: over_elapsed(rate(BUDGET, "activity", runs)), "activity"
            )
        },
        wide=True,
    ),
    Panel(
        "Steps per second",
        "ops",
        "Steps that ended, by phase. Needs `tfmetrics run --keras`, MetricsCallback, "
        "tfmetrics.steps or record_step.",
        "level, with dips at evaluations and checkpoints.",
        {"{{phase}}": rate("tfmetrics_model_steps_total", "phase")},
    ),
    Panel(
        "Loss",
        "short",
        "The latest loss. Under Keras it is the epoch's running mean.",
        "falling. A line that ends while steps go on means NaN.",
        {"{{phase}}": gauge("tfmetrics_model_value", 'name="loss"')},
    ),
    INPUT_WAIT,
    Panel(
        "Step time",
        "s",
        "The mean time of a step, with its wait for input. The 99th percentile is estimated from "
        "buckets, and can be off by a factor of up to 2.5.",
        "level, with the percentile within a few times the mean.",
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
        "How long the loop has been in a step that should have ended.",
        "zero. If it keeps rising, the job has stalled.",
        {"{{phase}}": gauge("tfmetrics_model_step_overdue_seconds")},
    ),
    Panel(
        "Learning rate",
        "sci",
        "The optimizer's learning rate.",
        "what your schedule says.",
        {"": gauge("tfmetrics_model_value", 'name="learning_rate"')},
    ),
    TRACES,
    COMPILATIONS,
    Panel(
        "Errors so far",
        "short",
        "The errors that TensorFlow counts, since the process started. It counts only a few kinds.",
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
        "GPU utilisation",
        "percentunit",
        "The share of the time in which each of the job's GPUs ran a kernel, of any process.",
        "over 90% while it trains.",
        {"GPU {{gpu}}": gauge(GPU_BUSY)},
    ),
    Panel(
        "GPU power",
        "watt",
        "What each of the job's GPUs draws.",
        "level. Far below the card's limit at a high utilisation, its kernels are small.",
        {"GPU {{gpu}}": gauge("tfmetrics_gpu_power_watts")},
    ),
    Panel(
        "GPU temperature",
        "celsius",
        "Of each of the job's GPUs. A card that gets too hot lowers its clock.",
        "level, and alike for cards that do the same work.",
        {"GPU {{gpu}}": gauge("tfmetrics_gpu_temperature_celsius")},
    ),
    Panel(
        "Device memory",
        "bytes",
        "What TensorFlow's allocator has in use, and its peak.",
        "level after the first steps, with the peak below the device's size.",
        {
            "{{device}}": gauge("tfmetrics_device_memory_bytes"),
            "{{device}} peak": gauge("tfmetrics_device_memory_peak_bytes"),
        },
    ),
    Panel(
        "Process memory",
        "bytes",
        "Resident memory.",
        "level once caches and buffers are full. Retracing makes it climb.",
        {"": of_process(str, "process_resident_memory_bytes")},
    ),
    Panel(
        "CPU cores in use",
        "short",
        "The process's CPU time per second.",
        "level. At the machine's core count, the input pipeline has no room to speed up.",
        {"": of_process(lambda series: f"rate({series}[{RECENT}])", "process_cpu_seconds_total")},
    ),
    Panel(
        "Registry readable",
        "bool",
        "Whether tfmetrics can read TensorFlow's registry.",
        "true from TensorFlow's import on. If not, run `tfmetrics doctor`.",
        {"": gauge("tfmetrics_source_up", 'source="registry"')},
    ),
    Panel(
        "Faults of the Monitor so far",
        "short",
        "Failures of tfmetrics's own checks. A check that fails raises no finding and no alert.",
        "no data. Otherwise the job's log has the reason.",
        {"{{part}}": so_far("tfmetrics_monitor_faults_total", "part")},
    ),
    Panel(
        "Failed deliveries so far",
        "short",
        "Times that the job could not push, send or write its metrics. Each leaves a gap.",
        "zero, or no data for a job that is scraped.",
        {"{{output}}": so_far("tfmetrics_delivery_failures_total", "output")},
    ),
]
