"""The public way to set the labels of a model's calls."""

from collections.abc import Iterator

from tfmetrics._instrumentation import _callees, _lite
from tfmetrics._introspection._objects import fields, is_a
from tfmetrics._types import _validation
from tfmetrics._types._errors import ConfigError, WrongTypeError
from tfmetrics._types._events import Callee


def name_model(model: object, name: str, version: str | int | None = None) -> None:
    """Sets the labels `model` and `version` of this model's calls from now on.

    `model` is a Keras model, a loaded SavedModel or one of its signatures, a tf.Module, a
    tf.function, or an interpreter or compiled model of TensorFlow Lite or LiteRT.
    """
    source = Callee(_validation.readable(_validation.text(name, "a model's name")), "", "")
    if not source.model:
        raise ConfigError("a model's name cannot be empty")
    if version is not None:
        label = _validation.label(version, "version", source.model)
        source = source._replace(version=_validation.readable(label))

    if _lite.is_lite(model, "SignatureRunner"):
        model = fields(model)["_interpreter"]
    if _lite.is_lite(model, "Interpreter") or _lite.is_lite(model, "CompiledModel"):
        _lite.rename(model, source)
        return
    functions = list(_functions_of(model))
    if is_a(model, "Model"):
        _callees.rename_keras_model(model, source)
    elif not functions:
        raise WrongTypeError(
            "name_model() needs a Keras model, a loaded SavedModel, a tf.function, an object that "
            f"has one, or a TensorFlow Lite interpreter, not the {type(model).__name__} given"
        )
    for function_name, function in functions:
        _callees.rename_function(function, source._replace(function=function_name))


def _functions_of(model: object) -> Iterator[tuple[str, object]]:
    """Each with the name of its calls."""
    if is_a(model, "Function", "ConcreteFunction"):
        yield _callees.function_name(model), model
        return
    owner = fields(model).get("_reloaded_obj", model)  # that of a TFSMLayer
    # A Keras model's attributes include the functions of its steps, which are not calls.
    if not is_a(owner, "Model"):
        yield from (each for each in fields(owner).items() if is_a(each[1], "Function"))
    yield from _callees.functions_in(fields(owner))
    members = {
        name: each for kind in type(owner).__mro__[::-1] for name, each in vars(kind).items()
    }
    for name, member in members.items():
        if is_a(member, "Function"):
            yield name, member.__get__(owner, type(owner))  # each instance has its own
