"""The panels of the "Input pipeline" dashboard."""

from deploy.generate.panels import Panel
from deploy.generate.queries import mean, over_elapsed, rate, share, so_far

_DATA = "tensorflow_data"
_BY_STAGE_NOTE = (
    "Stages of the same kind are summed. tf.data's autotuner reports them only about once a "
    "minute, so this is a 10-minute mean and is too low in a job's first minutes."
)


def _by_stage(metric: str) -> dict[str, str]:
    return {"{{name}}": over_elapsed(rate(metric, "name", window="10m"), "10m")}


INPUT_WAIT = Panel(
    "Input wait",
    "percentunit",
    "The share of wall time that the loop spends waiting for a training batch.",
    "a few percent. A worker that is far above the others is a straggler.",
    {"": share("input")},
)

PANELS = [
    INPUT_WAIT,
    Panel(
        "Iterator wait and time between fetches",
        "s",
        "The mean wait for an element, and the mean time between two fetches. Both cover all "
        "tf.data iterators, including those used for evaluation.",
        "the wait is a small part of the time between fetches.",
        {
            "wait": mean(f"{_DATA}_getnext_duration_seconds"),
            "between fetches": mean(f"{_DATA}_iterator_gap_seconds"),
        },
    ),
    Panel(
        "Record bytes from file sources",
        "Bps",
        "The bytes that sources such as TFRecordDataset and TextLineDataset produce, after "
        "decompression. This is not the load on storage, because TensorFlow does not count "
        "tf.io.read_file or files that Python reads.",
        "proportional to the step rate, or zero once the data is cached.",
        {"{{name}}": rate(f"{_DATA}_bytes_read_total", "name")},
    ),
    Panel(
        "Bytes from iterators",
        "Bps",
        "The bytes returned by all tf.data iterators.",
        "proportional to the step rate.",
        {"": rate(f"{_DATA}_bytes_fetched_total")},
    ),
    Panel(
        "Elements by stage",
        "ops",
        f"Elements that each kind of stage produces. {_BY_STAGE_NOTE}",
        "steady. A stage before batch() produces batch_size times as many elements as one after "
        "it.",
        _by_stage(f"{_DATA}_elements_total"),
    ),
    Panel(
        "Bytes by stage",
        "Bps",
        f"Bytes that each kind of stage produces. {_BY_STAGE_NOTE}",
        "steady. The stage where the rate jumps is the one that decodes; cache before that stage "
        "to save memory.",
        _by_stage(f"{_DATA}_bytes_produced_total"),
    ),
    Panel(
        "Time in the prefetch buffer",
        "s",
        "The mean time that an element stays in a prefetch buffer. Requires TensorFlow 2.22.",
        "at least the duration of a step. A value near zero means that the buffer is running "
        "empty.",
        {"": mean(f"{_DATA}_prefetch_residence_time_seconds")},
    ),
    Panel(
        "Total source files",
        "short",
        "The file names passed to sources such as TFRecordDataset since the process started. A "
        "repeated source counts its files once.",
        "constant, or rising slowly with interleave. Thousands of files per minute mean that the "
        "shards are very small.",
        {"{{name}}": so_far(f"{_DATA}_filename_total", "name")},
    ),
]
