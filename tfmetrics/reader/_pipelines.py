"""Records the line that created each stage of a tf.data pipeline, and which pipelines are in
use."""

import dataclasses
import functools
import re
import sys
import types
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tfmetrics._introspection import _stacks
from tfmetrics._introspection._objects import ByIdentity, fields, is_a, is_frameworks
from tfmetrics._runtime import _fork
from tfmetrics._types._events import Stack
from tfmetrics._types._findings import Location
from tfmetrics._types._observations import DeviceType, Pipeline, Stage
from tfmetrics.reader._devices import is_eager

_MAX_PIPELINES, _MAX_STAGES = 8, 100

# These patterns match both the Python class names and the node names in TensorFlow's timings.
_KINDS = {
    "interleave": "FlatMap|Interleave|TFRecordDataset|TextLineDataset|FixedLengthRecordDataset",
    "map": "Map",
    "filter": "Filter",
    "shuffle": "Shuffle",
    "cache": "Cache",
}
_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}
_STORAGE_OPS = {"ReadFile", "TFRecordDataset", "TFRecordDatasetV2", "TextLineDataset"}
_RANDOM_OP = re.compile("Random|Rng|TruncatedNormal|Multinomial|SampleDistorted")
_MAKERS = {"from_generator_op.py": "from_generator", "py_dataset_adapter.py": "PyDataset"}
_COPY = "_CopyToDeviceDataset"
_PER_DEVICE = ("_PerDeviceGenerator", "_ReincarnatedPerDeviceGenerator")

_lock = _fork.Lock()
_origins: ByIdentity[tuple[Location | None, str]] = ByIdentity()
_stages: ByIdentity[Stage] = ByIdentity()
_pipelines: dict[object, Pipeline] = {}


def pipelines() -> tuple[Pipeline, ...]:
    with _lock:
        return tuple(_pipelines.values())


@functools.lru_cache(maxsize=256)
def kind_of(name: str) -> str:
    return next((kind for kind, names in _KINDS.items() if re.search(names, name)), "other")


def note_origin(_: object, arguments: tuple[Any, ...], result: object) -> None:
    """Records where a dataset was created. A probe calls it after the dataset's __init__."""
    _origins.set(arguments[0], _origin_in(_stacks.here()))


def _traced_origin(own: dict[str, Any]) -> tuple[Location | None, str]:
    """For a dataset from before the probes. TensorFlow keeps the stack that traced its function."""
    wrapper: Any = own.get("_map_func") or own.get("_predicate")
    inputs = wrapper.function.graph.inputs if is_a(wrapper, "StructuredFunctionWrapper") else ()
    lines = (inputs[0].op.traceback or ()) if inputs else ()
    return _origin_in(_stacks.of_lines((each.filename, each.lineno, each.name) for each in lines))


def _origin_in(stack: Stack) -> tuple[Location | None, str]:
    files = [frame.file.rpartition("/")[2] for frame in stack[:20] if frame.origin == "framework"]
    makers = [_MAKERS[file] for file in files if file in _MAKERS]
    return _stacks.own_location(stack), "".join(makers[-1:])


def note_opening(_: object, arguments: tuple[Any, ...], result: object) -> None:
    """Records a pipeline and its stages. A probe calls it when an iterator is created."""
    datasets = list(islice(_upstream(arguments[0]), _MAX_STAGES))
    if any(is_a(each, *_PER_DEVICE) for each in datasets):
        _note_device()
        return
    stack = _stacks.here()
    stages = tuple(_stages.get(each) or _stages.set(each, _stage(each)) for each in datasets[::-1])
    calls = (frame.function for frame in stack if frame.file.startswith("keras/"))
    api = next((call for call in calls if call in ("fit", "evaluate", "predict")), "")
    key = stages, api, (opened_at := _stacks.own_location(stack))
    copies = (fields(each)["_target_device"] for each in datasets if is_a(each, _COPY))
    devices = tuple(map(_device_type, copies))[:1]
    with _lock:
        earlier = _pipelines.pop(key, None)
        opened = earlier.opened + 1 if earlier else 1
        _pipelines[key] = Pipeline(stages, api, opened_at, opened, devices)
        if len(_pipelines) > _MAX_PIPELINES:
            del _pipelines[next(iter(_pipelines))]


def _note_device() -> None:
    """Adds a device to the latest pipeline. A strategy opens one more iterator for each device."""
    device = sys.modules["tensorflow.python.eager.context"].context().device_name
    with _lock:
        for key, pipeline in list(_pipelines.items())[-1:]:
            devices = (*pipeline.copied_to, _device_type(device))
            _pipelines[key] = dataclasses.replace(pipeline, copied_to=devices)


def _device_type(name: str) -> DeviceType:
    return "accelerator" if re.search("[GT]PU", name, re.IGNORECASE) else "CPU"


def _upstream(dataset: Any) -> Iterator[Any]:
    waiting = [dataset]
    while waiting:
        yield (dataset := waiting.pop())
        if is_frameworks(type(dataset)):  # a subclass's methods would run the user's code
            waiting += dataset._inputs()


def _stage(dataset: Any) -> Stage:
    name, own = type(dataset).__name__, fields(dataset)
    location, maker = _origins.get(dataset) or _traced_origin(own)
    kind = kind_of(name)
    if maker and kind == "interleave":
        return Stage(kind, maker, location, does="python")
    if reader := re.match("(TFRecord|TextLine|FixedLengthRecord)Dataset", name):
        is_parallel = own.get("_num_parallel_reads") is not None
        return Stage(kind, reader[0], location, is_parallel, "storage")
    if kind in ("cache", "shuffle") and is_frameworks(type(dataset)):
        size = _cache_size(dataset) if kind == "cache" else _buffer_size(dataset)
        return Stage(kind, kind, location, size=size, element_bytes=_element_bytes(dataset))
    wrapper = own.get("_map_func") or own.get("_predicate")
    if kind == "other" or wrapper is None:
        return Stage(kind, kind, location)
    ops = _op_types(wrapper.function.graph)
    if kind == "map" and _is_identity(wrapper.function.graph):
        # a strategy adds such a map, and TensorFlow removes it
        return Stage("other", "other", location)
    does = "python" if ops & _PYTHON_OPS else "storage" if ops & _STORAGE_OPS else ""
    method = "flat_map" if "FlatMap" in name else kind
    is_named = type(wrapper._func) in (types.FunctionType, types.MethodType)
    function = (wrapper._func if is_named else type(wrapper._func)).__name__
    if is_a(wrapper._func, "Function"):  # a tf.function
        function = str(fields(wrapper._func).get("_name"))
    label, is_random = f"{method}({function})", any(map(_RANDOM_OP.search, ops))
    return Stage(kind, label, location, "Parallel" in name, does, is_random=is_random)


def _op_types(graph: Any) -> set[str]:
    """The types of a graph's ops, including those in its functions, loops and branches."""
    # The graph lists its functions at any depth.
    inner = (getattr(each, "_cached_graph", None) for each in graph._functions.values())
    return {op.type for each in (graph, *inner) if each is not None for op in each.get_operations()}


def _is_identity(graph: Any) -> bool:
    if any(op.type not in ("Placeholder", "Identity") for op in graph.get_operations()):
        return False
    return [each.op.inputs[0].name for each in graph.outputs] == [e.name for e in graph.inputs]


def _cache_size(dataset: Any) -> int | None:
    if not is_eager() or dataset._filename.numpy():
        return None
    return size if (size := int(dataset.cardinality())) >= 0 else None


def _buffer_size(dataset: Any) -> int | None:
    if not is_eager():
        return None
    sizes = (int(dataset._buffer_size), int(dataset.cardinality()))
    return min((size for size in sizes if size >= 0), default=None)


def _element_bytes(dataset: Any) -> int | None:
    """The size of one element, or None if its shapes and dtypes do not determine it."""
    specs = list(_specs_in(dataset.element_spec))
    if not all(_is_dense(each) and each.dtype.name != "string" for each in specs):
        return None
    counts = [each.shape.num_elements() for each in specs]
    if None in counts:
        return None
    return sum(count * each.dtype.size for count, each in zip(counts, specs, strict=True))


def _specs_in(structure: Any) -> Iterator[Any]:
    """Flattens a structure. Unlike tf.nest.flatten, it calls no method of a user's container."""
    if issubclass(type(structure), tuple | dict):
        is_dict = issubclass(type(structure), dict)
        for part in dict.values(structure) if is_dict else tuple.__iter__(structure):
            yield from _specs_in(part)
    else:
        yield structure


def _is_dense(spec: object) -> bool:
    return is_frameworks(type(spec)) and is_a(spec, "TensorSpec")
