"""The label values that TensorFlow is known to use. Its registry lists only those used so far."""

from collections.abc import Mapping

_SAVERS = ("checkpoint_v2", "checkpoint_v1", "saver_v1")
_ASYNC = "async_checkpoint"
_STAGES = ("TensorSlice", "TFRecord", "ParallelMapV2", "Filter", "MemoryCache", "BatchV2")

# Path, label, values. tests/testing/test_label_values.py checks that TensorFlow produces each one.
KNOWN: Mapping[str, Mapping[str, tuple[str, ...]]] = {
    "/tensorflow/core/checkpoint/read/read_durations": {"api_label": _SAVERS},
    "/tensorflow/core/checkpoint/write/async_write_durations": {"api_label": (_ASYNC,)},
    "/tensorflow/core/checkpoint/write/checkpoint_size": {"api_label": _SAVERS},
    "/tensorflow/core/checkpoint/write/training_time_saved": {"api_label": (*_SAVERS, _ASYNC)},
    "/tensorflow/core/checkpoint/write/write_durations": {"api_label": (*_SAVERS, _ASYNC)},
    "/tensorflow/core/saved_model/read/api": {"api_label": ("load_v2", "load_v1_in_v2", "loader")},
    "/tensorflow/core/saved_model/read/count": {"write_version": ("2", "1")},
    "/tensorflow/core/saved_model/write/api": {"api_label": ("save_v2", "save_v1_builder")},
    "/tensorflow/core/saved_model/write/count": {"write_version": ("2", "1")},
    "/tensorflow/core/tf_function_compile": {"compilation_option": ("enabled", "disabled")},
    "/tensorflow/core/tf_function_counter": {"jit_compile": ("1", "0")},
    "/tensorflow/core/xla_launch_counter": {"device": ("CPU",)},
    "/tensorflow/data/autotune": {"name": ("ParallelMap", "ParallelInterleave", "Prefetch")},
    "/tensorflow/data/bytes_produced": {"name": _STAGES},
    "/tensorflow/data/bytes_read": {"name": ("TFRecord", "TextLineDataset", "FixedLengthRecord")},
    "/tensorflow/data/elements": {"name": _STAGES},
    "/tensorflow/data/filename": {"name": ("TFRecord", "TextLine", "FixedLengthRecord")},
    "/tensorflow/data/optimization": {
        "name": ("map_parallelization", "inject_prefetch", "shuffle_and_repeat_fusion")
    },
}


def shown(path: str) -> str:
    """The known values as text, such as "jit_compile=1|0". Empty if none are known."""
    return " ".join(f"{label}={'|'.join(values)}" for label, values in KNOWN.get(path, {}).items())
