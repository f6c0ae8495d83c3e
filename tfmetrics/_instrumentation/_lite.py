"""Names the calls of TensorFlow Lite and LiteRT, after the files of their models.

An interpreter refuses to run while anything else refers to its native object, so nothing here does.
"""

from typing import NamedTuple

from tfmetrics._instrumentation import _callees
from tfmetrics._instrumentation._probe_spec import Arguments, Keywords
from tfmetrics._introspection._objects import ByIdentity, fields
from tfmetrics._types._events import Callee, LiteCallee

# Each has the same classes Interpreter and SignatureRunner.
INTERPRETERS = (
    "tensorflow.lite.python.interpreter",
    "ai_edge_litert.interpreter",
    "tflite_runtime.interpreter",
)
COMPILED_MODELS = "ai_edge_litert.compiled_model"


class _CompiledFile(NamedTuple):
    """The latest native model that was compiled from a file."""

    address: int
    source: Callee


calls: ByIdentity[Callee] = ByIdentity()  # by interpreter, signature runner or compiled model
# Equal to those in `calls`, but other objects: a probe limits its call sites for each object.
inputs: ByIdentity[Callee] = ByIdentity()
_sources: ByIdentity[Callee] = ByIdentity()
_earlier_file = _callees.UNKNOWN_SOURCE
_compiled: _CompiledFile | None = None


def is_lite(value: object, class_name: str) -> bool:
    modules = (*INTERPRETERS, COMPILED_MODELS)
    bases = type(value).__mro__
    return any(each.__name__ == class_name and each.__module__ in modules for each in bases)


def of_load(arguments: Arguments, keywords: Keywords) -> Callee:
    path = arguments[1] if len(arguments) > 1 else (keywords or {}).get("model_path")
    return _callees.source_at(path)


def name_interpreter(source: Callee, arguments: Arguments, _: object) -> None:
    _sources.set(arguments[0], source)


def note_compiled_file(source: Callee, _: Arguments, native_model: object) -> None:
    """A CompiledModel is made from the native model next, and is not told the path."""
    global _compiled
    _compiled = _CompiledFile(id(native_model), source)


def name_compiled_model(_: object, arguments: Arguments, __: object) -> None:
    global _compiled
    model, compiled = arguments[0], _compiled
    if compiled and compiled.address == id(fields(model).get("_model")):
        _compiled = None
        _sources.set(model, compiled.source)


def name_earlier_interpreters(source: Callee) -> None:
    """For those that were made from a file before the probes were in place."""
    global _earlier_file
    _earlier_file = source


def rename(model: object, source: Callee) -> None:
    _sources.set(model, source)
    calls.by_id.clear()  # which includes its signature runners
    inputs.by_id.clear()


def of_invoke(arguments: Arguments, _: Keywords) -> Callee:
    return calls.set(arguments[0], _callee(arguments[0], "invoke"))


def of_input(arguments: Arguments, _: Keywords) -> Callee:
    return inputs.set(arguments[0], _callee(arguments[0], "invoke"))


def of_signature(arguments: Arguments, _: Keywords) -> Callee:
    runner = fields(arguments[0])
    return calls.set(arguments[0], _callee(runner["_interpreter"], runner["_signature_key"]))


def of_compiled_run(arguments: Arguments, _: Keywords) -> Callee:
    return calls.set(arguments[0], _callee(arguments[0], "run"))


def _callee(model: object, function: str) -> LiteCallee:
    is_from_file = is_lite(model, "Interpreter") and "_model_content" not in fields(model)
    source = _sources.get(model) or (_earlier_file if is_from_file else _callees.UNKNOWN_SOURCE)
    return LiteCallee(source.model, source.version, function)
