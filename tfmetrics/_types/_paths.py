"""The metric paths that several modules share, and helpers that parse a path's words and unit."""

import functools
import re

TRACES = "/tfmetrics/function/traces"
DEVICE_MEMORY = "/tfmetrics/device/memory_bytes"
DEVICE_MEMORY_PEAK = "/tfmetrics/device/memory_peak_bytes"
GPU = "/tfmetrics/gpu/"  # a prefix
CPU_LIMIT = "/tfmetrics/cpu/limit_cores"
CPU_WAIT = "/tfmetrics/cpu/wait_seconds"
CPU_THROTTLED = "/tfmetrics/cpu/throttled_seconds"
MEMORY = "/tfmetrics/memory_bytes"
MEMORY_LIMIT = "/tfmetrics/memory/limit_bytes"

STEPS = "/tfmetrics/model/steps"
STEP_DURATION = "/tfmetrics/model/step_duration_seconds"
VALUE = "/tfmetrics/model/value"
LAST_STEP = "/tfmetrics/model/last_step_timestamp_seconds"
ACTIVE = "/tfmetrics/model/active"
OVERDUE = "/tfmetrics/model/step_overdue_seconds"
SAVE_DURATION = "/tfmetrics/model/save_duration_seconds"
CALLS = "/tfmetrics/calls"
CALL_DURATION = "/tfmetrics/call/duration_seconds"
CALL_ROWS = "/tfmetrics/call/rows"
CALLS_IN_PROGRESS = "/tfmetrics/calls_in_progress"
REQUESTS = "/tfmetrics/requests"
REQUEST_DURATION = "/tfmetrics/request/duration_seconds"
REQUEST_TIME = "/tfmetrics/request/time_seconds"
REQUESTS_IN_PROGRESS = "/tfmetrics/requests_in_progress"
LOAD_DURATION = "/tfmetrics/model/load_duration_seconds"
TIME = "/tfmetrics/time_seconds"
FINDING_ACTIVE, FINDING_HELP = "/tfmetrics/finding_active", "1 for each active finding."

# The time in which any caller was waiting for an element, summed over the iterators on CPUs.
INPUT_BUSY = "/tensorflow/data/iterator_busy"
# A histogram of individual waits. A RegistryReading has a histogram's count under its path, and
# its sum under the path with ":sum".
INPUT_WAITS = "/tensorflow/data/getnext_duration"
INPUT_WAITS_SUM = f"{INPUT_WAITS}:sum"
ELEMENTS = "/tensorflow/data/elements"
PIPELINE_MODEL = "/tensorflow/data/model"
COMPILATIONS = "/tensorflow/core/xla_compilations"
XLA_TIME = "/tensorflow/core/xla_compilation_time_usecs"
XLA_START_AND_END = (
    "/tensorflow/core/xla_compilation_start_time",
    "/tensorflow/core/xla_compilation_end_time",
)
OPTIMISING_TIME = "/tensorflow/core/function_graph_optimization_time_usecs"
# Despite its name, it rises whenever TensorFlow runs an eager op or a function.
RUNS = "/tensorflow/core/test_counters"
BATCHING = "/tensorflow/serving/batching/"  # a prefix
BATCH_TIMEOUT, MAX_BATCH_SIZE = BATCHING + "batch_timeout_micros", BATCHING + "max_batch_size"
CHECKPOINT_WRITES = "/tensorflow/core/checkpoint/write/write_durations"

# The name prefix of tf.data's functions, which by design are traced again for every dataset.
TF_DATA_FUNCTIONS = "Dataset_"

MILLISECONDS, MICROSECONDS, NANOSECONDS = 10**3, 10**6, 10**9

TYPE_WORDS = {"counter", "gauge", "histogram", "summary"}
TIME_WORDS = {
    **dict.fromkeys(["secs", "seconds"], 1),
    **dict.fromkeys(["msecs", "ms", "millis", "milliseconds"], MILLISECONDS),
    **dict.fromkeys(["usecs", "usec", "us", "micros", "microseconds"], MICROSECONDS),
    **dict.fromkeys(["ns", "nanoseconds"], NANOSECONDS),
}
_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def words_of(text: str) -> list[str]:
    return [word.lower() for word in re.findall("[a-zA-Z0-9]+", _WORD_BOUNDARY.sub("_", text))]


@functools.lru_cache(maxsize=1024)  # a timer may be made for each request
def per_second(path: str) -> int:
    """The number of the path's time units in one second, or 0 if the path names no time unit."""
    words = [word for word in words_of(path) if word not in TYPE_WORDS]
    return TIME_WORDS.get(words[-1], 0) if words else 0
