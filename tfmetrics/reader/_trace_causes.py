"""Looks into a trace that has just been made. Nothing of the user's is kept."""

import types
from collections.abc import Iterator
from typing import Any

from tfmetrics._introspection import _stacks
from tfmetrics._introspection._objects import fields, is_a, is_frameworks
from tfmetrics._types._findings import Location

_LONGEST_VALUE = 24  # characters; no more of a user's argument is shown
_MOST_DECORATORS, _DEEPEST_SPEC = 20, 10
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
    """None unless the function is the user's."""
    code = _code(options)
    if code is None or _stacks.origin(code.co_filename) not in ("user", "library"):
        return None
    return Location(code.co_filename, code.co_firstlineno, code.co_name)


def is_an_iterators(options: Any) -> bool:
    """tf.data traces functions of its own for each iterator that copies to a device."""
    code = _code(options)
    return bool(code) and _stacks.in_framework(code.co_filename).startswith(_ITERATORS)


def _code(options: Any) -> Any:
    """Past decorators, but through no attribute that the user's class could compute."""
    function = options.python_function
    for _ in range(_MOST_DECORATORS):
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
    """Eager tensors are numbered as they are made, so a higher number means a newer variable."""
    handles = (each for each in traced.graph.external_captures if each.dtype.name == "resource")
    return max((each._id for each in handles if hasattr(each, "_numpy")), default=0)


def changed_argument(options: Any, traced: Any) -> tuple[str, str, str] | None:
    """Against the trace before: what changed, in which argument, and how."""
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


def _differ(now: Any, then: Any, depth: int = _DEEPEST_SPEC) -> bool:
    """Compares two specs by their fields. Even TensorFlow's own may hold one of the user's, whose
    properties and __eq__ must not run."""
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
        # The others are caches, which either may not have filled yet.
        shared = [key for key in fields(now).keys() & fields(then).keys() if "cache" not in key]
        return any(_differ(fields(now)[key], fields(then)[key], depth - 1) for key in shared)
    return _values_differ(then, now)


def _is_exactly(spec: object, *names: str) -> bool:
    """Whether it is of one of these classes of TensorFlow's, and of no subclass of the user's."""
    return is_frameworks(type(spec)) and type(spec).__name__ in names


def _is_tensor(spec: object) -> bool:
    return _is_exactly(spec, *_TENSOR_SPECS)


def _values_differ(then: object, now: object) -> bool:
    """An enum or a subclass of str may have an __eq__ of the user's."""
    are_plain = all(type(each) in (int, float, bool, str, bytes) for each in (then, now))
    return then != now if are_plain else then is not now


def _from_to(then: object, now: object) -> str:
    texts = [f"{each:.6g}" if isinstance(each, float) else str(each) for each in (then, now)]
    return f"from {texts[0]} to {texts[1]}" if max(map(len, texts)) <= _LONGEST_VALUE else ""


def _leaves(traced: Any) -> Iterator[tuple[str, Any]]:
    for name, parameter in traced.function_type.parameters.items():
        yield from _leaves_of(name, parameter.type_constraint)


def _leaves_of(name: str, spec: Any) -> Iterator[tuple[str, Any]]:
    own = fields(spec) if is_frameworks(type(spec)) else {}
    if inner := own.get("components_tuple") or own.get("attributes") or own.get("named_attributes"):
        yield from _leaves_of(name, inner)
    elif "components" in own or "mapping" in own:
        # By position, since a dict's keys are the user's data.
        parts = dict.values(own["mapping"]) if "mapping" in own else own["components"]
        for index, part in enumerate(parts):
            yield from _leaves_of(f"{name}[{index}]", part)
    else:
        yield name, spec
