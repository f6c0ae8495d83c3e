"""The panels of the "Compilation" dashboard."""

from deploy.generate.panels import Panel
from deploy.generate.queries import share, so_far
from tfmetrics._types._paths import TF_DATA_FUNCTIONS

_CORE = "tensorflow_core"
_SETTLES = "rises at startup, then stays constant."

TRACES = Panel(
    "Total traces",
    "short",
    "Traces of each tf.function since the process started. tf.data's functions are excluded.",
    _SETTLES,
    {
        "{{function}}": so_far(
            "tfmetrics_function_traces_total", "function", f'function!~"{TF_DATA_FUNCTIONS}.*"'
        )
    },
)
COMPILATIONS = Panel(
    "Total XLA compilations",
    "short",
    "XLA compilations since the process started. XLA compiles a function once for each input "
    "shape.",
    _SETTLES,
    {"": so_far(f"{_CORE}_xla_compilations_total")},
)

PANELS = [
    Panel(
        "Time spent tracing and compiling",
        "percentunit",
        "The share of wall time that the loop spends waiting for a graph to be traced or compiled.",
        "a burst at the start, then zero.",
        {"{{activity}}": share("tracing", "compiling")},
    ),
    TRACES,
    COMPILATIONS,
    Panel(
        "Total tracing and XLA compilation time",
        "s",
        "TensorFlow's own counters since the process started, summed over all threads. They "
        "increase only when a trace or a compilation finishes.",
        _SETTLES,
        {
            "tracing": so_far(f"{_CORE}_tf_function_graph_building_time_seconds_total"),
            "XLA": so_far(f"{_CORE}_xla_compilation_time_seconds_total"),
        },
    ),
    Panel(
        "Total graph optimization time",
        "s",
        "The time spent in each group of graph passes since the process started, summed over all "
        "threads.",
        f"{_SETTLES} Each new trace and each new dataset adds time.",
        # "*" is the group's total. The other names are its parts, and some of those are nested.
        {"{{kind}}": so_far(f"{_CORE}_graph_optimization_seconds_total", "kind", 'name="*"')},
    ),
    Panel(
        "Total tf.function objects",
        "short",
        "The number of tf.function objects that have been called since the process started. Each "
        "one is traced at its first call.",
        f"{_SETTLES} If it keeps rising, a tf.function is being created inside a loop.",
        {"": so_far(f"{_CORE}_tf_function_total")},
    ),
]
