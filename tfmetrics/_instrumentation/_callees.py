"""Gives each model and function the name by which the user knows it."""

import itertools
import os
import pathlib
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tfmetrics._instrumentation import _call_sites
from tfmetrics._instrumentation._event_queue import emit
from tfmetrics._instrumentation._probe_spec import Arguments, Keywords
from tfmetrics._introspection._objects import ByIdentity, fields, is_a
from tfmetrics._types._events import Callee, FirstCall, ModelCall

SESSION = Callee("", "", "Session.run")

_GENERATED = re.compile(r"(?:__inference_)(.*?)_\d+")
_KERAS_SUFFIX = re.compile(r"\.(keras|h5|hdf5)$")
# File names that many models share. Such a model is known by its folder.
_GENERIC = re.compile(r"((saved|keras|best|final|last|latest)[-_]?)?(model|checkpoint)?|export")
_MOST_OBJECTS = 2000  # of a loaded SavedModel, that are searched for functions


class _Model(NamedTuple):
    """What is known of a Keras model."""

    name: str
    version: str
    instance: int
    callees: dict[str, Callee]  # of the methods that have been called
    loop_calls: dict[str, ModelCall]
    is_loaded: bool = False


functions: ByIdentity[Callee] = ByIdentity()
plain_layers: ByIdentity[None] = ByIdentity()
_loaded_functions: ByIdentity[Callee] = ByIdentity()
_models: ByIdentity[_Model] = ByIdentity()
_instances = itertools.count()


def of_function(arguments: Arguments, _: Keywords) -> Callee:
    """Runs at the first call of a tf.function or a concrete function."""
    function = arguments[0]
    if loaded := _loaded_functions.get(function):
        emit(FirstCall, loaded, _call_sites.capture_call_site())
        return functions.set(function, loaded)
    own = fields(function)
    if is_a(wrapped := own.get("_python_function"), "Model"):
        model = _model(wrapped)
        return functions.set(function, Callee(model.name, model.version, "__call__"))
    name = str(own["_name"] if "_name" in own else own["_func_graph"].name)
    if generated := _GENERATED.fullmatch(name):
        name = generated[1]
    name = name.removeprefix("signature_wrapper_").replace("restored_function_body", "loaded")
    return functions.set(function, Callee("", "", name))


def of_layer(arguments: Arguments, keywords: Keywords) -> Callee | None:
    """Only a model's call counts, and not while it is built into another model."""
    if _models.get(layer := arguments[0]) is None and not is_a(layer, "Model"):
        return plain_layers.set(layer, None)
    first = next(iter([*arguments[1:2], *(keywords or {}).values()]), None)
    while type(first) in (list, tuple, dict) and first:
        first = next(iter(first.values() if isinstance(first, dict) else first))
    return None if is_a(first, "KerasTensor") else _callee(layer, "__call__")


def of_method(method: str) -> Callable[[Arguments, Keywords], Callee]:
    """For a method of a Keras model that makes one call."""
    return lambda arguments, _: _callee(arguments[0], method)


def of_loop_method(method: str) -> Callable[[Arguments, Keywords], ModelCall]:
    """For fit, evaluate and predict. It returns the same object each time, as a probe needs to
    limit how often it captures the call site."""

    def get_subject(arguments: Arguments, _: Keywords) -> ModelCall:
        model = _model(arguments[0])
        call = ModelCall(_callee(arguments[0], method), model.instance)
        return model.loop_calls.setdefault(method, call)

    return get_subject


def of_path(arguments: Arguments, keywords: Keywords) -> Callee:
    """`ranker/3`, `ranker/3/model.keras` and `3/ranker.keras` are all version 3 of ranker."""
    path: Any = next(iter([*arguments[:1], *(keywords or {}).values()]), None)
    if type(path) not in (str, bytes, pathlib.PosixPath):  # a file in memory
        return Callee("", "", "")
    path = pathlib.PurePath(os.path.abspath(os.fsdecode(path)))
    name, folder = _KERAS_SUFFIX.sub("", path.name), path.parent
    if name.isdecimal():
        return Callee(folder.name, name, "")
    version = folder.name if folder.name.isdecimal() else ""
    folder = folder.parent if version else folder
    # The name of a temporary folder changes, and that of the current one says nothing.
    is_named = folder.name and not folder.name.startswith("tmp") and not _is_current(folder)
    return Callee(folder.name if is_named and _GENERIC.fullmatch(name) else name, version, "")


def _is_current(folder: pathlib.PurePath) -> bool:
    try:
        return str(folder) == os.getcwd()
    except FileNotFoundError:  # it has been deleted
        return False


def name_keras_model(source: Callee, _: Arguments, model: object) -> None:
    if source.model and is_a(model, "Model"):
        _models.set(model, _Model(source.model, source.version, next(_instances), {}, {}, True))
    name_saved_model(source, (), {"root": model})


def name_saved_model(source: Callee, _: Arguments, loaded: dict[str, object]) -> None:
    """The graphs of a SavedModel have generated names, so the user's are noted now."""
    for root in loaded.values():
        for name, function in _functions_in(root):
            if _loaded_functions.get(function) is None:
                _loaded_functions.set(function, source._replace(function=name))


def _functions_in(root: object) -> Iterator[tuple[str, object]]:
    yield from fields(fields(root).get("signatures")).get("_signatures", {}).items()
    found, seen = [("", root)], {id(root)}
    for prefix, owner in itertools.islice(found, _MOST_OBJECTS):  # grows meanwhile
        for name, value in list(fields(owner).items()):
            if is_a(value, "RestoredFunction", "ConcreteFunction"):
                yield f"{prefix}{name}", value
            elif is_a(value, "_UserObject") and id(value) not in seen:
                seen.add(id(value))
                found.append((f"{prefix}{name}.", value))


def _model(model: Any) -> _Model:
    if known := _models.get(model):
        return known
    name = fields(model).get("name") or fields(model).get("_name")
    return _models.set(
        model, _Model(name if type(name) is str else "", "", next(_instances), {}, {})
    )


def _callee(owner: object, method: str) -> Callee:
    model = _model(owner)
    if (callee := model.callees.get(method)) is None:
        callee = model.callees[method] = Callee(model.name, model.version, method)
        if model.is_loaded and method in ("__call__", "predict", "predict_on_batch"):
            emit(FirstCall, callee, _call_sites.capture_call_site())
    return callee
