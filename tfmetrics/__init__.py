"""Exports TensorFlow's internal metrics to Prometheus and to your tests, and shows where a job's
time goes.

PYTEST_DONT_REWRITE: `tfmetrics run -m pytest` imports this package before pytest starts. Without
this marker, pytest warns that it cannot rewrite the asserts of its plugin, and -W error fails.
"""

import sys as _sys

__version__ = "0.3.0"

if "t" in getattr(_sys, "abiflags", ""):  # our native modules are built for the GIL
    raise ImportError("tfmetrics does not work on a free-threaded Python. Use one with the GIL.")

# Each name is imported on first use, so that importing the package costs nothing.
_HOMES = {
    "_types._errors": ["ConfigError", "Error", "UnknownMetricError", "UnsupportedError"],
    "_server": ["Server"],
    "_serving": ["Collector", "create_app", "render", "router", "start", "stop"],
    "_types._snapshot": ["Histogram", "Metric", "Percentiles", "Snapshot"],
    "_testing._streamz": ["CellReader", "Streamz"],
    "_testing._readings": ["ANY"],
    "_instrumentation._name_model": ["name_model"],
    "_loops": ["record_step", "record_values", "steps"],
    "_profiling": ["profile"],
    "_blocks": ["Block", "compare", "watch"],
    "_types._findings": ["Finding"],
    "_types._status": ["Status"],
    "_wiring": ["findings", "snapshot", "status"],
    "reader.cells._definitions": [
        "BoolGauge",
        "Counter",
        "ExponentialBuckets",
        "IntGauge",
        "Sampler",
        "StringGauge",
    ],
    "reader.cells._timer": ["MonitoredTimer", "monitored_timer"],
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tfmetrics import keras as keras
    from tfmetrics._blocks import Block as Block
    from tfmetrics._blocks import compare as compare
    from tfmetrics._blocks import watch as watch
    from tfmetrics._instrumentation._name_model import name_model as name_model
    from tfmetrics._loops import record_step as record_step
    from tfmetrics._loops import record_values as record_values
    from tfmetrics._loops import steps as steps
    from tfmetrics._profiling import profile as profile
    from tfmetrics._server import Server as Server
    from tfmetrics._serving import Collector as Collector
    from tfmetrics._serving import create_app as create_app
    from tfmetrics._serving import render as render
    from tfmetrics._serving import router as router
    from tfmetrics._serving import start as start
    from tfmetrics._serving import stop as stop
    from tfmetrics._testing._readings import ANY as ANY
    from tfmetrics._testing._streamz import CellReader as CellReader
    from tfmetrics._testing._streamz import Streamz as Streamz
    from tfmetrics._types._errors import ConfigError as ConfigError
    from tfmetrics._types._errors import Error as Error
    from tfmetrics._types._errors import UnknownMetricError as UnknownMetricError
    from tfmetrics._types._errors import UnsupportedError as UnsupportedError
    from tfmetrics._types._findings import Finding as Finding
    from tfmetrics._types._snapshot import Histogram as Histogram
    from tfmetrics._types._snapshot import Metric as Metric
    from tfmetrics._types._snapshot import Percentiles as Percentiles
    from tfmetrics._types._snapshot import Snapshot as Snapshot
    from tfmetrics._types._status import Status as Status
    from tfmetrics._wiring import findings as findings
    from tfmetrics._wiring import snapshot as snapshot
    from tfmetrics._wiring import status as status
    from tfmetrics.reader.cells._definitions import BoolGauge as BoolGauge
    from tfmetrics.reader.cells._definitions import Counter as Counter
    from tfmetrics.reader.cells._definitions import ExponentialBuckets as ExponentialBuckets
    from tfmetrics.reader.cells._definitions import IntGauge as IntGauge
    from tfmetrics.reader.cells._definitions import Sampler as Sampler
    from tfmetrics.reader.cells._definitions import StringGauge as StringGauge
    from tfmetrics.reader.cells._timer import MonitoredTimer as MonitoredTimer
    from tfmetrics.reader.cells._timer import monitored_timer as monitored_timer
else:
    __all__ = sorted(name for names in _HOMES.values() for name in names)

    def __getattr__(name: str) -> object:
        from tfmetrics._runtime._imports import load_module

        if name == "keras":  # not in __all__, since it imports Keras
            return load_module("tfmetrics.keras")
        if name == "load_ipython_extension":  # for `%load_ext tfmetrics`
            return load_module("tfmetrics._magic").load_ipython_extension
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(load_module(f"tfmetrics.{home}"), name)
                return globals()[name]
        message = f"module 'tfmetrics' has no attribute {name!r}"
        if name in ("Gauge", "FloatGauge", "DoubleGauge", "ExplicitBuckets"):
            from tfmetrics._types._validation import CLIENT_CAN

            message += f". TensorFlow's C API cannot hold floats or explicit buckets. {CLIENT_CAN}"
        raise AttributeError(message)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
