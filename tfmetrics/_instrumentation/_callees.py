"""Gives each model and function the name by which the user knows it."""

import itertools
import os
import pathlib
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from tfmetrics._instrumentation import _call_sites
from tfmetrics._instrumentation._event_queue import emit
from tfmetrics._instrumentation._probe_spec import Arguments, Keywords
from tfmetrics._introspection._objects import ByIdentity, fields, is_a
from tfmetrics._types._events import UNNAMED, Callee, FirstCall, ModelCall

SESSION = Callee("", "", "Session.run")
UNKNOWN_SOURCE = Callee(UNNAMED, "", "")  # of a model whose file is not known

_GENERATED = re.compile(r"(?:__inference_)(.*?)_\d+")
_SUFFIX = re.compile(r"\.(keras|h5|hdf5|tflite|lite)$")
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


class _SavedModels:
    """The loads of SavedModels that have been dealt with."""

    loads = 0
    source_of_others = UNKNOWN_SOURCE  # for a loaded function that was not found in its model

    def note_load(self) -> None:
        self.loads += 1
        self.source_of_others = UNKNOWN_SOURCE

    def note_unseen(self, loads: int, source: Callee) -> None:
        self.loads, self.source_of_others = loads, source


saved_models = _SavedModels()
functions: ByIdentity[Callee] = ByIdentity()
plain_layers: ByIdentity[None] = ByIdentity()
_named_functions: ByIdentity[Callee] = ByIdentity()  # by a load, or by the user
_models: ByIdentity[_Model] = ByIdentity()
_instances = itertools.count()


def of_function(arguments: Arguments, _: Keywords) -> Callee:
    """Runs at the first call of a tf.function or a concrete function."""
    function = arguments[0]
    is_loaded = is_a(function, "RestoredFunction", "_WrapperFunction")
    if named := _named_functions.get(function):
        if is_loaded or is_a(function, "WrappedFunction"):  # a signature from TensorFlow 1
            emit(FirstCall, named, _call_sites.capture_call_site())
        return functions.set(function, named)
    if is_a(wrapped := fields(function).get("_python_function"), "Model"):
        model = _model(wrapped)
        return functions.set(function, Callee(model.name, model.version, "__call__"))
    source = saved_models.source_of_others if is_loaded else Callee("", "", "")
    return functions.set(function, source._replace(function=function_name(function)))


def function_name(function: object) -> str:
    if named := _named_functions.get(function):
        return named.function
    own = fields(function)
    if is_a(own.get("_python_function"), "Model"):
        return "__call__"
    name = str(own["_name"] if "_name" in own else own["_func_graph"].name)
    if generated := _GENERATED.fullmatch(name):
        name = generated[1]
    return name.removeprefix("signature_wrapper_").replace("restored_function_body", "loaded")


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
    """For a function that loads the path in its first argument."""
    return source_at(next(iter([*arguments[:1], *(keywords or {}).values()]), None))


def source_at(path: Any) -> Callee:
    """`ranker/3`, `ranker/3/model.keras` and `3/ranker.keras` are all version 3 of ranker."""
    if type(path) not in (str, bytes, pathlib.PosixPath) or not path:  # a file in memory
        return UNKNOWN_SOURCE
    path = pathlib.PurePath(os.path.abspath(os.fsdecode(path)))
    name, folder = _SUFFIX.sub("", path.name), path.parent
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
    if source != UNKNOWN_SOURCE and is_a(model, "Model"):
        _models.set(model, _Model(source.model, source.version, next(_instances), {}, {}, True))
    name_functions(source, functions_in(fields(model)))


def name_saved_model(source: Callee, _: Arguments, loaded: dict[str, object]) -> None:
    """The graphs of a SavedModel have generated names, so the user's are noted now."""
    saved_models.note_load()
    for root in loaded.values():
        name_functions(source, functions_in(fields(root)))


def name_functions(source: Callee, found: Iterable[tuple[str, object]]) -> None:
    for name, function in found:
        if not is_named(function):
            rename_function(function, source._replace(function=name))


def is_named(function: object) -> bool:
    return _named_functions.get(function) is not None


def rename_function(function: object, callee: Callee) -> None:
    _named_functions.set(function, callee)
    if functions.get(function):
        functions.set(function, callee)


def rename_keras_model(model: object, source: Callee) -> None:
    known = _model(model)
    _models.set(model, _Model(source.model, source.version, known.instance, {}, {}))
    for key, callee in list(functions.by_id.items()):  # as for tf.function(model)
        if callee == (known.name, known.version, "__call__") and key not in _named_functions.by_id:
            functions.by_id.pop(key, None)


def functions_in(root: dict[str, Any]) -> Iterator[tuple[str, object]]:
    """The loaded functions under an object that has these attributes, each with its name."""
    yield from fields(root.get("signatures")).get("_signatures", {}).items()
    found, seen = [("", root)], {id(root)}
    for prefix, attributes in itertools.islice(found, _MOST_OBJECTS):  # grows meanwhile
        for name, value in list(attributes.items()):
            if is_a(value, "RestoredFunction", "ConcreteFunction"):
                yield f"{prefix}{name}", value
            elif is_a(value, "_UserObject") and id(inner := fields(value)) not in seen:
                seen.add(id(inner))
                found.append((f"{prefix}{name}.", inner))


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
