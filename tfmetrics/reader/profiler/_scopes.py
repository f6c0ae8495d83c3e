"""Maps an op's name to the layer that it belongs to.

An op's name starts with the name scopes that were open when it was traced. Keras appends numbers to
those, and TensorFlow adds scopes of its own. So each layer's scope is recorded as it is entered.
"""

import math
import re
import sys
from collections.abc import Container
from typing import Any, NamedTuple

from tfmetrics._introspection._objects import fields, is_a, is_frameworks
from tfmetrics._types._findings import Location
from tfmetrics._types._profile import NO_LAYER, OPTIMIZER, Table
from tfmetrics.reader.profiler._origins import creation_of

_MAX_SCOPES = 20_000

_BACKWARD = re.compile(r"(?:^|/)(?:gradient_tape|gradients)(?:_\d+)?/")
# Scopes that gradients, inlined calls, loops and strategies insert around the layers' scopes.
_WRAPPERS = re.compile(
    r"(?<![^/])(?:(?:body|cond|then|else)/_\d+|(?:(?:Stateful)?PartitionedCall|gradient_tape"
    r"|gradients|while|cond|replica)(?:_\d+)?(?:_grad)?)/"
)
# The next two patterns are for graphs whose tracing was not observed, such as a SavedModel's.
_HELPERS = re.compile(
    r"(?:Add|BiasAdd|Cast|Conv[123]D|Gelu|MatMul|Mul|Reshape|Sub|Tensor\w+|ArithmeticOptimizer"
    r"|batchnorm|convolution|depthwise|einsum|moments|separable_conv2d|stateless_\w+|strided_slice"
    r"|embedding_lookup)(?:_\d+)?"
)
_OPTIMIZERS = re.compile(
    r"(?i:n?adam(?:w|ax)?|ada(?:delta|factor|grad)|ftrl|lamb|lion|rmsprop|sgd|gradientdescent)"
    r"(?:_\d+)?"
)


class Owner(NamedTuple):
    """The layer or optimizer that an op's time is attributed to."""

    name: str
    kind: str = ""
    is_whole: bool = False  # a built-in Keras layer, whose inner layers are not listed
    is_float16: bool = False
    table: Table | None = None
    location: Location | None = None  # the line that created it


_owners: dict[tuple[str, ...], Owner] = {}


def note(_: object, arguments: tuple[Any, ...], result: object) -> None:
    """Records the owner of a name scope. A probe calls it after Keras 3 has entered the scope."""
    if sys.modules["tensorflow.python.eager.context"].executing_eagerly():
        return
    scope = fields(arguments[0])
    caller = scope.get("caller")
    if not scope.get("_pop_on_exit") or not is_a(caller, "Layer", "BaseOptimizer"):
        return
    graph = sys.modules["tensorflow.python.framework.ops"].get_default_graph()
    path = _scopes_in(f"{graph.get_name_scope()}/")
    if is_a(caller, "Layer"):
        _record(path, _of_layer(caller, scope["name"], _noted(path[:-1])))
    else:
        kind, table = type(caller).__name__, _rewritten_table(caller)
        _record(path, Owner(OPTIMIZER, kind, table=table, location=creation_of(caller)))


def note_keras_2(_: object, arguments: tuple[Any, ...], scope: object) -> None:
    """Records the owner of a name scope. A probe calls it with the scope that a layer asks for."""
    layer = arguments[0]
    if type(scope) is str and type(name := fields(layer).get("_name")) is str:
        path = _scopes_in(scope)
        if path[-1:] == (name,):  # not if the layer is named like one of TensorFlow's own scopes
            _record(path, _of_layer(layer, name, _noted(path[:-1])))


def _record(path: tuple[str, ...], owner: Owner) -> None:
    if len(_owners) > _MAX_SCOPES:
        _owners.clear()
    _owners[path] = owner


def owner_of(op_name: str, forward: Container[str]) -> Owner:
    """The owner of an op. `forward` has the names of the owners seen in the forward pass."""
    path = _scopes_in(op_name)
    if noted := _noted(path):
        return noted
    if path and _OPTIMIZERS.fullmatch(path[0]):
        return Owner(OPTIMIZER)
    around = ("/".join(path[:end]) for end in range(len(path), 0, -1))
    if is_backward(op_name) and (ran := next((each for each in around if each in forward), None)):
        return Owner(ran)
    # Gradient ops and variable reads have an extra scope, named after the original op.
    if is_backward(op_name) or op_name.rpartition("/")[2].startswith("ReadVariableOp"):
        path = path[:-1]
    # The body of a loop repeats the scopes around it.
    ends = (at for at, each in enumerate(path) if _HELPERS.fullmatch(each) or each in path[:at][:1])
    return Owner("/".join(path[: next(ends, None)]) or NO_LAYER)


def is_backward(op_name: str) -> bool:
    return bool(_BACKWARD.search(op_name))


def forward_name(op_name: str) -> str:
    """The op's own name, or for a gradient the likely name of the op that it is the gradient of."""
    if not is_backward(op_name):
        return op_name
    return _BACKWARD.sub("/", op_name).lstrip("/").rpartition("/")[0].removesuffix("_grad")


def _scopes_in(op_name: str) -> tuple[str, ...]:
    return tuple(_WRAPPERS.sub("", op_name).split("/")[:-1])


def _noted(path: tuple[str, ...]) -> Owner | None:
    return next(filter(None, (_owners.get(path[:end]) for end in range(len(path), 0, -1))), None)


def _of_layer(layer: object, name: str, around: Owner | None) -> Owner:
    if around and around.is_whole:
        return around
    return Owner(
        f"{around.name}/{name}" if around else name,
        type(layer).__name__,
        is_whole=is_frameworks(type(layer)) and not is_a(layer, "Model"),
        is_float16=fields(fields(layer).get("_dtype_policy")).get("_compute_dtype") == "float16",
        location=creation_of(layer),
    )


def _rewritten_table(optimizer: object) -> Table | None:
    """The largest embedding table that Adam updates in full, including rows not in the batch."""
    variables = [fields(each) for each in fields(optimizer).get("_trainable_variables", ())]
    variables = [each for each in variables if type(each.get("_shape")) is tuple]
    tables = [each for each in variables if each.get("_name") == "embeddings"]
    if not tables or not is_a(optimizer, "Adam"):
        return None
    largest = max(tables, key=_size)
    share = sum(map(_size, tables)) / max(1, sum(map(_size, variables)))
    return Table(largest["_path"].removesuffix("/embeddings"), largest["_shape"][0], share)


def _size(variable: dict[str, Any]) -> int:
    return int(math.prod(variable["_shape"]))
