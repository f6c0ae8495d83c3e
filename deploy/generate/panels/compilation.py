from deploy.generate.panels import Panel
from deploy.generate.queries import share, so_far
from tfmetrics._types._paths import TF_DATA_FUNCTIONS

_CORE = "tensorflow_core"
_SETTLES = "a rise at the start, then level."

TRACES = Panel(
    "Traces so far",
    "short",
    "Traces of each tf.function since the process started, without tf.data's own.",
    _SETTLES,
    {
        "{{function}}": so_far(
            "tfmetrics_function_traces_total", "function", f'function!~"{TF_DATA_FUNCTIONS}.*"'
        )
    },
)
COMPILATIONS = Panel(
    "XLA compilations so far",
    "short",
    "XLA compiles a function once for each input shape.",
    _SETTLES,
    {"": so_far(f"{_CORE}_xla_compilations_total")},
)

PANELS = [
    Panel(
        "Time spent tracing and compiling",
        "percentunit",
        "The share of the wall clock in which the loop waits for a graph to be built or compiled.",
        "a burst at the start, then zero.",
        {"{{activity}}": share("tracing", "compiling")},
    ),
    TRACES,
    COMPILATIONS,
    Panel(
        "Time in tf.function's tracing and XLA's compiler so far",
        "s",
        "TensorFlow's own counts, over all threads. Each is added when the work ends.",
        _SETTLES,
        {
            "tracing": so_far(f"{_CORE}_tf_function_graph_building_time_seconds_total"),
            "XLA": so_far(f"{_CORE}_xla_compilation_time_seconds_total"),
        },
    ),
    Panel(
        "Time optimising graphs so far",
        "s",
        "The time in each group of graph passes, over all threads.",
        f"{_SETTLES} Each new trace and each new dataset adds some.",
        # "*" is the group's total. The other names are its parts, some of them within each other.
        {"{{kind}}": so_far(f"{_CORE}_graph_optimization_seconds_total", "kind", 'name="*"')},
    ),
    Panel(
        "tf.function objects called so far",
        "short",
        "Each counts once, at its first call, which has to trace it.",
        f"{_SETTLES} Otherwise one is being created inside a loop.",
        {"": so_far(f"{_CORE}_tf_function_total")},
    ),
]
