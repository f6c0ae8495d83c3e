"""Inspects a new trace to find out what caused it. It keeps no reference to the user's objects."""

import types
from collections.abc import Iterator
from typing import Any

from tfmetrics._introspection import _stacks
from tfmetrics._introspection._objects import fields, is_a, is_frameworks
from tfmetrics._types._findings import Location

_MAX_VALUE_LENGTH = 24  # characters; a longer argument value is not shown
_MAX_DECORATORS, _MAX_SPEC_DEPTH = 20, 10
_TENSOR_SPECS = (
    "TensorSpec",
    "BoundedTensorSpec",
    "WeakTensorSpec",
    "VariableSpec",
    "RaggedTensorSpec",
    "SparseTensorSpec",
    "IndexedSlicesSpec",
)
_ITERATORS = ("tensorflow/python/data/", "tensorflow/python/distribute/input_lib")


def definition(options: Any) -> Location | None:
    """Where the traced function is defined, or None if it is not the user's."""
    code = _code(options)
    if code is None or _stacks.origin(code.co_filename) not in ("user", "library"):
        return None
    return Location(code.co_filename, code.co_firstlineno, code.co_name)


def belongs_to_iterator(options: Any) -> bool:
    """Whether this is a function that tf.data traces for each iterator that copies to a device."""
    code = _code(options)
    return bool(code) and _stacks.in_framework(code.co_filename).startswith(_ITERATORS)


def _code(options: Any) -> Any:
    """The function's code object. It unwraps decorators without running the user's properties."""
    function = options.python_function
    for _ in range(_MAX_DECORATORS):
        if type(function) is types.MethodType:
            function = function.__func__
        elif (inner := fields(function).get("__wrapped__")) is not None:
            function = inner
        else:
            break
    return function.__code__ if type(function) is types.FunctionType else None


def uses_xla(options: Any) -> bool:
    return bool((getattr(options, "attributes", None) or {}).get("_XlaMustCompile"))


def has_traces(options: Any) -> bool:
    return bool(getattr(options, "function_cache", None))


def newest_variable(traced: Any) -> int:
    """The id of the newest variable that the trace captures. Ids increase in creation order."""
    handles = (each for each in traced.graph.external_captures if each.dtype.name == "resource")
    return max((each._id for each in handles if hasattr(each, "_numpy")), default=0)


def changed_argument(options: Any, traced: Any) -> tuple[str, str, str] | None:
    """Compares with the previous trace: the kind of change, the argument, and a description."""
    if not has_traces(options):
        return None
    before = dict(_leaves(options.function_cache.values()[-1]))
    for name, now in _leaves(traced):
        if (then := before.get(name)) is None:
            return "object", name.partition("[")[0], ""
        if type(now) is not type(then) and not (_is_tensor(now) and _is_tensor(then)):
            return "object", name, ""
        if _is_tensor(now):
            if now.dtype != then.dtype:
                return "dtype", name, f"from {then.dtype.name} to {now.dtype.name}"
            if now != then:
                return "shape", name, _from_to(then.shape, now.shape)
        elif _is_exactly(now, "Literal"):
            if _values_differ(then.value, now.value):
                are_numbers = all(type(each.value) in (int, float, bool) for each in (then, now))
                return "value", name, _from_to(then.value, now.value) if are_numbers else ""
        elif _differ(now, then):
            return "object", name, ""
    return None


def _differ(now: Any, then: Any, depth: int = _MAX_SPEC_DEPTH) -> bool:
    """Compares two specs field by field.

    Even TensorFlow's own specs may contain a user's object, whose properties and __eq__ must not
    run.
    """
    if now is then or depth == 0:
        return False
    if type(now) is not type(then):
        return True
    if _is_tensor(now) or _is_exactly(now, "TensorShape", "DType"):
        return bool(now != then)
    if _is_exactly(now, "Weakref"):
        return now._ref() is not then._ref()
    if type(now) in (tuple, list):
        pairs = zip(now, then, strict=False)
        return len(now) != len(then) or any(_differ(*pair, depth - 1) for pair in pairs)
    if type(now) is dict:
        return _differ(list(now.values()), list(then.values()), depth)
    if is_a(now, "TraceType"):
        # Skip cache fields, which either spec may not have filled yet.
        shared = [key for key in fields(now).keys() & fields(then).keys() if "cache" not in key]
        return any(_differ(fields(now)[key], fields(then)[key], depth - 1) for key in shared)
    return _values_differ(then, now)


def _is_exactly(spec: object, *names: str) -> bool:
    """Whether the spec is of one of these TensorFlow classes, and not of a user's subclass."""
    return is_frameworks(type(spec)) and type(spec).__name__ in names


def _is_tensor(spec: object) -> bool:
    return _is_exactly(spec, *_TENSOR_SPECS)


def _values_differ(then: object, now: object) -> bool:
    """Compares by identity unless both are built-in, since a subclass may override __eq__."""
    are_plain = all(type(each) in (int, float, bool, str, bytes) for each in (then, now))
    return then != now if are_plain else then is not now


def _from_to(then: object, now: object) -> str:
    texts = [f"{each:.6g}" if isinstance(each, float) else str(each) for each in (then, now)]
    return f"from {texts[0]} to {texts[1]}" if max(map(len, texts)) <= _MAX_VALUE_LENGTH else ""


def _leaves(traced: Any) -> Iterator[tuple[str, Any]]:
    for name, parameter in traced.function_type.parameters.items():
        yield from _leaves_of(name, parameter.type_constraint)


def _leaves_of(name: str, spec: Any) -> Iterator[tuple[str, Any]]:
    own = fields(spec) if is_frameworks(type(spec)) else {}
    if inner := own.get("components_tuple") or own.get("attributes") or own.get("named_attributes"):
        yield from _leaves_of(name, inner)
    elif "components" in own or "mapping" in own:
        # Name the parts by position, because a dict's keys are the user's data.
        parts = dict.values(own["mapping"]) if "mapping" in own else own["components"]
        for index, part in enumerate(parts):
            yield from _leaves_of(f"{name}[{index}]", part)
    else:
        yield name, spec
