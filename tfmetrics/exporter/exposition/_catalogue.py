"""Exceptions for individual metrics. All others follow the rules in _naming.py."""

from dataclasses import dataclass

from tfmetrics._types._paths import MICROSECONDS, MILLISECONDS


@dataclass(frozen=True)
class Entry:
    """How the export of one metric differs from the general rules."""

    name: str = ""  # replaces the path; the suffixes of the unit and the type are appended
    per_second: int = 0  # for a duration, the number of its units in a second
    sum_away: tuple[str, ...] = ()  # high-cardinality labels, removed by default
    off: bool = False  # not exported by default: it has such a label, and cannot be summed
    # Replaces a HELP text that is wrong, or that differs between TensorFlow's versions.
    # node_exporter rejects text files that give one name different HELP texts.
    description: str = ""


_MICROSECONDS = Entry(per_second=MICROSECONDS)
_OFF = Entry(off=True)
_WITH_MESSAGE = Entry(sum_away=("error_message",))
_WITH_STACK = Entry(sum_away=("stacktrace",))

CATALOGUE: dict[str, Entry] = {
    "/pjrt/gpu/free_gpu_system_memory": Entry("pjrt_gpu_free_gpu_system_memory_bytes"),
    "/tensorflow/api/distribution_strategy/preemption_watcher_handled": Entry(
        description="Preemptions that PreemptionWatcher has caught and handled."
    ),
    "/tensorflow/api/resource_variables": Entry(
        description="Whether enable_resource_variables() was called."
    ),
    "/tensorflow/cc/saved_model/load_attempt_count": Entry(sum_away=("model_path",)),
    "/tensorflow/cc/saved_model/load_latency": Entry(
        per_second=MICROSECONDS, sum_away=("model_path",)
    ),
    "/tensorflow/cc/saved_model/load_latency_by_stage": Entry(
        per_second=MICROSECONDS, sum_away=("model_path",)
    ),
    "/tensorflow/core/bfc_allocator_delay": Entry(
        per_second=MICROSECONDS,
        description="Time that allocations have waited for the BFC allocator to find memory.",
    ),
    "/tensorflow/core/checkpoint/read/read_durations": _MICROSECONDS,
    "/tensorflow/core/checkpoint/sharding/callback_duration": _MICROSECONDS,
    "/tensorflow/core/checkpoint/write/async_write_durations": _MICROSECONDS,
    "/tensorflow/core/checkpoint/write/checkpoint_size": Entry(
        "tensorflow_core_checkpoint_write_checkpoints",
        sum_away=("filesize",),
        description="Checkpoints written.",
    ),
    "/tensorflow/core/checkpoint/write/training_time_saved": _MICROSECONDS,
    "/tensorflow/core/checkpoint/write/write_durations": _MICROSECONDS,
    # By the rules it would share its name with the counter graph_run_time_usecs.
    "/tensorflow/core/graph_run_time_usecs_histogram": Entry(
        "tensorflow_core_graph_run_duration", MICROSECONDS
    ),
    "/tensorflow/core/mlir_v1_compat_graph_conversion_failure_model_name_count": Entry(
        sum_away=("model_name",)
    ),
    "/tensorflow/core/tf_mlir_bridge_graph_analysis_per_op": Entry(
        sum_away=("unsupported_reason",)
    ),
    "/tensorflow/core/xla_compilation_end_time": Entry(
        "tensorflow_core_xla_compilation_end_timestamp", MICROSECONDS
    ),
    "/tensorflow/core/xla_compilation_start_time": Entry(
        "tensorflow_core_xla_compilation_start_timestamp", MICROSECONDS
    ),
    "/tensorflow/data/autoshard": _OFF,
    "/tensorflow/data/debug": Entry(description="Events that tf.data counts for debugging."),
    "/tensorflow/data/experiment": Entry(
        description="Times that a tf.data experiment was applied."
    ),
    "/tensorflow/data/file_logger_errors": _WITH_MESSAGE,
    "/tensorflow/data/file_logger_errors_num_files": _WITH_MESSAGE,
    "/tensorflow/data/filename": Entry(
        sum_away=("filename",), description="Files opened by tf.data sources."
    ),
    "/tensorflow/data/fingerprint": Entry(
        sum_away=("name",), description="Dataset graphs whose fingerprint was recorded."
    ),
    "/tensorflow/data/getelement_duration": _MICROSECONDS,
    "/tensorflow/data/getnext_duration": _MICROSECONDS,
    "/tensorflow/data/iterator_busy": _MICROSECONDS,
    "/tensorflow/data/iterator_gap": Entry(per_second=MILLISECONDS),
    "/tensorflow/data/iterator_lifetime": _MICROSECONDS,
    "/tensorflow/data/model": _OFF,
    "/tensorflow/data/pipeline_processing_time": Entry(per_second=MICROSECONDS, off=True),
    # node_name ends in the node's number within its graph.
    "/tensorflow/data/prefetch_buffer": Entry(sum_away=("node_name",)),
    "/tensorflow/data/prefetch_buffer_size": _OFF,
    "/tensorflow/data/prefetch_residence_time_usecs": Entry(sum_away=("node_name",)),
    "/tensorflow/data/service/client_iterators": Entry(sum_away=("worker_uid",)),
    "/tensorflow/data/service/client_routing_outcome": Entry(
        sum_away=("client_id", "worker_address", "thread_id")
    ),
    "/tensorflow/data/service/data_transfer_protocol_error": _WITH_MESSAGE,
    "/tensorflow/data/service/data_transfer_protocol_fallback": _WITH_MESSAGE,
    "/tensorflow/data/service/snapshot_ops": Entry(sum_away=("path",)),
    "/tensorflow/distributed_runtime/eager/enqueue_request_size": Entry(
        "tensorflow_distributed_runtime_eager_enqueue_request_size_bytes"
    ),
    "/tensorflow/serving/batching/batch_delay_us": _OFF,
    "/tensorflow/serving/batching/batch_delay_us_v2": Entry(
        "tensorflow_serving_batching_batch_delay_v2", MICROSECONDS, ("processed_batch_size",)
    ),
    "/tensorflow/serving/batching/costs": Entry(
        per_second=MICROSECONDS, sum_away=("processed_size",)
    ),
    "/tensorflow/serving/batching/padding_size": _OFF,
    "/tensorflow/serving/batching/padding_size_v2": Entry(sum_away=("execution_batch_size",)),
    "/tensorflow/serving/batching/processed_batch_size_v2": Entry(
        "tensorflow_serving_batching_processed_batches",
        sum_away=("batch_size",),
        description="Batches processed.",
    ),
    "/tensorflow/serving/batching/queueing_delay_us_v2": Entry(
        "tensorflow_serving_batching_queueing_delay_v2", MICROSECONDS, ("processed_batch_size",)
    ),
    "/tensorflow/tpu/variable_distribution_time": _MICROSECONDS,
    "/tensorflow/tpu/worker_address": _OFF,
    "/xla/service/cpu/compiler_stacktrace_count": _WITH_STACK,
    "/xla/service/gpu/compiler_stacktrace_count": _WITH_STACK,
    "/xla/service/gpu/xla_device_binary_size": Entry(
        "xla_service_gpu_xla_device_binary_size_bytes"
    ),
}


def entry_for(path: str) -> Entry:
    return CATALOGUE.get(path) or Entry()
