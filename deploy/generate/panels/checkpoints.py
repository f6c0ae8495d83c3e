"""The panels of the "Checkpoints and serving" dashboard."""

from deploy.generate.panels import Panel
from deploy.generate.queries import PROCESS, chosen, mean, rate, share, so_far

_WRITES = "tensorflow_core_checkpoint_write_write_durations_seconds"
_KERAS_SAVES = "tfmetrics_model_save_duration_seconds"
_BATCHING = "tensorflow_serving_batching"
_QUEUE = "model_name, op_name"
_NAME = "{{model_name}} {{op_name}}"

# This uses the mean. The buckets double in size, so a percentile could show up to twice the timeout
# for an idle queue.
_DELAY = mean(f"{_BATCHING}_batch_delay_v2_seconds", _QUEUE)
_TIMEOUT = chosen(f"{_BATCHING}_batch_timeout_seconds")

PANELS = [
    Panel(
        "Time spent on checkpoints",
        "percentunit",
        "The share of wall time that the loop spends saving or restoring checkpoints.",
        "a few percent over a long time range. If it is higher, save less often or asynchronously.",
        {"": share("checkpoint")},
    ),
    Panel(
        "Total checkpoints",
        "short",
        "Writes by tf.train.Checkpoint and saves by Keras, since the process started.",
        "increases according to your checkpoint schedule.",
        {
            "tf.train.Checkpoint": so_far(f"{_WRITES}_count"),
            "Keras": so_far(f"{_KERAS_SAVES}_count"),
        },
    ),
    Panel(
        "Checkpoint duration",
        "s",
        "The mean time that the caller waits for a checkpoint to be written or read.",
        "steady. An increase suggests slow storage.",
        {
            "write": mean(_WRITES),
            "read": mean("tensorflow_core_checkpoint_read_read_durations_seconds"),
            "Keras save": mean(_KERAS_SAVES),
        },
    ),
    Panel(
        "Total SavedModel writes and loads",
        "short",
        "SavedModels written and loaded since the process started.",
        "constant, except when a model is exported or reloaded.",
        {
            "written": so_far("tensorflow_core_saved_model_write_total"),
            "loaded": so_far("tensorflow_core_saved_model_read_total"),
        },
    ),
    Panel(
        "Batches/s",
        "ops",
        "The rate of batches processed by TensorFlow's batch functions.",
        "follows the request rate.",
        {_NAME: rate(f"{_BATCHING}_processed_batches_total", _QUEUE)},
    ),
    Panel(
        "Batch size and padding",
        "short",
        "The mean batch size including padding, and the mean padding.",
        "under load, the size is near max_batch_size and there is little padding.",
        {
            f"{_NAME} size": mean(f"{_BATCHING}_processed_batch_size", _QUEUE),
            f"{_NAME} padding": mean(f"{_BATCHING}_padding_size_v2", _QUEUE),
        },
    ),
    Panel(
        "Batching delay",
        "s",
        "The mean time that a request waits for its batch to start, and the part of that beyond "
        "the batch timeout. With little traffic, every request waits for the whole timeout.",
        "at most about 1 ms beyond the timeout. If that part grows, the batch threads cannot "
        "keep up.",
        {
            f"{_NAME} wait": _DELAY,
            f"{_NAME} beyond the timeout": (
                f"clamp_min({_DELAY} - on ({PROCESS}, {_QUEUE}) {_TIMEOUT}, 0)"
            ),
        },
        wide=True,
    ),
]
