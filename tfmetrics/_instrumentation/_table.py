"""The functions of TensorFlow and Keras that are wrapped. docs/host.md is made from this."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, cast

from tfmetrics._instrumentation import _callees, _graphs, _keras, _lite
from tfmetrics._instrumentation._callback_lists import CallbackLists
from tfmetrics._instrumentation._probe_spec import Arguments, Group, Keywords, ProbeSpec
from tfmetrics._types import _events
from tfmetrics._types._events import Callee, Event, Library, NoSubject, PhaseName, ReportedValues
from tfmetrics.reader import _pipelines, _traces
from tfmetrics.reader.profiler import _origins, _scopes, _slot

# Of ProbeSpec. With ProbeSpec[Any] here, mypy would not check the subjects against the events.
_Specs: TypeAlias = Iterator[object]


class GroupInfo(NamedTuple):
    purpose: str  # for the manual
    silent_inside: tuple[Group, ...]  # its probes do nothing inside a probe of these groups


# Calls inside a trace only build a graph. Calls inside a save or a load count as part of it.
_OPAQUE: tuple[Group, ...] = ("trace", "files")
GROUPS: dict[Group, GroupInfo] = {
    "call": GroupInfo("Calls", ("call", *_OPAQUE)),
    "graph": GroupInfo("Whether a call trains", _OPAQUE),
    "fetch": GroupInfo("Waits for input", ("fetch", *_OPAQUE)),
    "result": GroupInfo("Waits for a device", ("result", *_OPAQUE)),
    "update": GroupInfo("Steps of an eager loop", ("update", *_OPAQUE)),
    "assign": GroupInfo("Steps of an eager loop", ("update", *_OPAQUE)),
    "trace": GroupInfo("Tracing", _OPAQUE),
    "files": GroupInfo("Saves and loads", _OPAQUE),
    "keras": GroupInfo("Keras's loops", _OPAQUE),
    "train hooks": GroupInfo("Keras's steps", ()),
    "evaluate hooks": GroupInfo("Keras's steps", ()),
    "predict hooks": GroupInfo("Keras's steps", ()),
    "values": GroupInfo("Keras's loss and metrics", ()),
    "request": GroupInfo("Requests", ()),  # see requests/_table.py
    "notes": GroupInfo("The lines and names that findings and profiles show", ()),
}
HOOK_GROUPS: dict[PhaseName, Group] = {
    "train": "train hooks",
    "evaluate": "evaluate hooks",
    "predict": "predict hooks",
}

_TF = "tensorflow.python."
_FUNCTIONS = _TF + "eager.polymorphic_function."


def _tensorflow() -> _Specs:
    concrete, session = _FUNCTIONS + "concrete_function", _TF + "client.session"
    for module, name in (
        (_FUNCTIONS + "polymorphic_function", "Function"),
        (concrete, "ConcreteFunction"),
    ):
        call = _call(module, f"{name}.__call__", _callees.of_function)
        yield replace(call, known_subjects=_callees.functions.by_id)
    for name in ("BaseSession.run", "BaseSession._Callable.__call__"):
        yield ProbeSpec(
            session, name, "call", _events.CallSpan, subject=_callees.SESSION, captures_site=True
        )
    yield ProbeSpec(
        concrete,
        "ConcreteFunction._call_flat",
        "graph",
        _events.GraphRun,
        get_subject=_graphs.of_function,
        known_subjects=_graphs.functions.by_id,
        only_eager=True,
    )
    yield ProbeSpec(
        session,
        "BaseSession._do_run",
        "graph",
        _events.GraphRun,
        get_subject=_graphs.of_session_run,
    )

    yield _note(session, "BaseSession.__init__", _origins.note_session)

    tracing = _FUNCTIONS + "tracing_compilation", "_create_concrete_function"
    yield _note(*tracing, _traces.note)
    yield _without_subject(*tracing, "trace", _events.TraceSpan)

    for method in ("_next_internal", "get_next_as_optional"):
        fetch = _without_subject(
            _TF + "data.ops.iterator_ops", f"OwnedIterator.{method}", "fetch", _events.FetchSpan
        )
        yield replace(fetch, only_eager=True)
    datasets = _TF + "data.ops.dataset_ops"
    yield _note(datasets, "DatasetV2.__init__", _pipelines.note_origin)
    # Every kind of iterator calls this method on its dataset.
    yield _note(datasets, "DatasetV2._apply_debug_options", _pipelines.note_opening)

    yield ProbeSpec(_slot.NATIVE, "ProfilerSession.start", "notes", get_subject=_slot.give_way)

    yield _result(_TF + "framework.ops", "_EagerTensorBase._numpy")
    yield _result(_TF + "eager.executor", "Executor.wait")
    yield _result(_TF + "eager.context", "Context.sync_executors")

    gradient = _update(_TF + "eager.backprop", "GradientTape.gradient")
    yield replace(gradient, event=_events.GradientSpan, on_return=_graphs.await_assign)
    yield _update(_TF + "training.optimizer", "Optimizer.apply_gradients")
    for method in ("assign", "assign_add", "assign_sub"):
        yield ProbeSpec(
            _TF + "ops.resource_variable_ops",
            f"ResourceVariable.{method}",
            "assign",
            _events.VariableAssigned,
            get_subject=_graphs.first_assign,
            only_eager=True,
        )

    checkpoints = _TF + "checkpoint.checkpoint"
    yield _save(checkpoints, "TrackableSaver.save")
    yield _save(checkpoints, "Checkpoint.save")
    yield _save(_TF + "checkpoint.checkpoint_management", "CheckpointManager.save")
    yield _save(_TF + "training.saver", "Saver.save")
    yield _save(_TF + "saved_model.save", "save_and_return_nodes")
    yield _restore(checkpoints, "TrackableSaver.restore")
    yield _restore(_TF + "training.saver", "Saver.restore")
    yield from _load(_TF + "saved_model.load", "load_partial", _callees.name_saved_model)


def _interpreters(module: str) -> _Specs:
    yield from _load(module, "Interpreter.__init__", _lite.name_interpreter, _lite.of_load)
    yield _lite_call(module, "Interpreter.invoke", _lite.of_invoke)
    yield _lite_call(module, "SignatureRunner.__call__", _lite.of_signature)
    given = _lite_call(module, "Interpreter.set_tensor", _lite.of_input)
    yield replace(given, event=_events.InputSpan, known_subjects=_lite.inputs.by_id)


def _compiled_models(module: str) -> _Specs:
    # Not CompiledModel.from_file, since a probe cannot stand in for a class method.
    native = "_cm.CreateCompiledModelFromFile"
    yield from _load(module, native, _lite.note_compiled_file, _lite.of_load)
    yield _note(module, "CompiledModel.__init__", _lite.name_compiled_model)
    for method in ("run_by_name", "run_by_index"):
        yield _lite_call(module, f"CompiledModel.{method}", _lite.of_compiled_run)


def _lite_runtimes() -> _Specs:
    specs = [spec for module in _lite.INTERPRETERS for spec in _interpreters(module)]
    for spec in (*specs, *_compiled_models(_lite.COMPILED_MODELS)):
        yield replace(cast(ProbeSpec[Any], spec), is_optional=True)


def _keras_3() -> _Specs:
    for backend, name in (("tensorflow", "TensorFlow"), ("jax", "JAX"), ("torch", "Torch")):
        methods = _model_methods(f"keras.src.backend.{backend}.trainer", f"Trainer|{name}Trainer")
        yield from (replace(cast(ProbeSpec[Any], each), is_optional=True) for each in methods)
    yield from _callback_hooks("keras.src.callbacks.callback_list")
    for module in ("core", "ops.core"):  # it has moved in 3.16
        scope = _note(
            f"keras.src.backend.tensorflow.{module}", "name_scope.__enter__", _scopes.note
        )
        yield replace(scope, is_optional=True)
    # Not Layer.__init__, whose signature Keras inspects.
    for module, name in (
        ("keras.src.layers.layer", "Layer._initialize_tracker"),
        ("keras.src.optimizers.base_optimizer", "BaseOptimizer.__init__"),
    ):
        creation = _note(module, name, _origins.note_creation)
        yield replace(creation, backends=("tensorflow",), is_optional=True)
    data = _note(
        "keras.src.trainers.epoch_iterator", "EpochIterator.__init__", _keras.note_batch_size
    )
    yield replace(data, group="keras", is_optional=True)
    # Every fit has a History. It gets the logs as floats, with what other callbacks have added.
    yield _values("keras.src.callbacks.history", "History.on_train_batch_end", _keras.batch_hook)
    yield _values("keras.src.callbacks.history", "History.on_epoch_end", _keras.epoch_hook)

    # These three are limited to some backends, since the others' compilers trace through them.
    layer = _call("keras.src.layers.layer", "Layer.__call__", _callees.of_layer)
    yield replace(layer, known_subjects=_callees.plain_layers.by_id, backends=("tensorflow",))
    update = _update("keras.src.optimizers.base_optimizer", "BaseOptimizer.apply")
    yield replace(update, backends=("tensorflow",))
    logs = _result("keras.src.utils.python_utils", "pythonify_logs")
    yield replace(logs, backends=("tensorflow", "jax"), only_eager=True, is_optional=True)

    yield _save("keras.src.models.model", "Model.save", "keras")
    yield _save("keras.src.models.model", "Model.save_weights", "keras")
    yield _save("keras.src.models.model", "Model.export")
    yield _restore("keras.src.models.model", "Model.load_weights")
    yield _save("keras.src.saving.saving_lib", "save_model", "keras")
    yield _save("keras.src.saving.saving_lib", "save_weights_only", "keras")
    yield from _load("keras.src.saving.saving_lib", "load_model")
    yield _save("keras.src.legacy.saving.legacy_h5_format", "save_model_to_hdf5", "keras")
    yield from _load("keras.src.legacy.saving.legacy_h5_format", "load_model_from_hdf5")


def _keras_2(package: str) -> _Specs:
    models, callbacks = f"{package}.src.engine.training", f"{package}.src.callbacks"
    yield from _model_methods(models, "Model")
    yield from _callback_hooks(callbacks)
    yield _values(callbacks, "CallbackList.on_train_batch_end", _keras.batch_hook)
    yield _values(callbacks, "History.on_epoch_end", _keras.epoch_hook)
    yield _call(models, "Model.__call__", _callees.of_layer)
    adapters, layers = f"{package}.src.engine.data_adapter", f"{package}.src.engine.base_layer"
    data = _note(adapters, "DataHandler.__init__", _keras.note_keras_2_batch_size)
    yield replace(data, group="keras", is_optional=True)
    yield replace(_note(layers, "Layer._init_set_name", _origins.note_creation), is_optional=True)
    yield replace(_note(layers, "Layer._name_scope", _scopes.note_keras_2), is_optional=True)
    yield _update(f"{package}.src.optimizers.optimizer", "_BaseOptimizer.apply_gradients")
    yield _update(f"{package}.src.optimizers.legacy.optimizer_v2", "OptimizerV2.apply_gradients")

    yield _restore(models, "Model.load_weights")
    for module, weights in (("saving_lib", "save_weights_only"), ("legacy.save", "save_weights")):
        yield _save(f"{package}.src.saving.{module}", "save_model", "keras")
        yield _save(f"{package}.src.saving.{module}", weights, "keras")
        yield from _load(f"{package}.src.saving.{module}", "load_model")


def _only_for_keras(version: int, specs: _Specs) -> _Specs:
    """Keras 2 and 3 are both named `keras`, and have some modules of the same name."""
    return (replace(cast(ProbeSpec[Any], each), keras_version=version) for each in specs)


def _model_methods(module: str, owner: str) -> _Specs:
    spans = {
        "fit": _events.FitSpan,
        "evaluate": _events.EvaluateSpan,
        "predict": _events.PredictSpan,
    }
    for method, span in spans.items():
        subject = _callees.of_loop_method(method)
        yield ProbeSpec(
            module, f"{owner}.{method}", "keras", span, get_subject=subject, captures_site=True
        )
    for method in ("train_on_batch", "test_on_batch", "predict_on_batch"):
        call = _call(module, f"{owner}.{method}", _callees.of_method(method))
        yield replace(call, only_eager=False)
    subject = _callees.of_loop_method("test_on_batch")  # its time counts as evaluation
    yield ProbeSpec(
        module, f"{owner}.test_on_batch", "keras", _events.EvaluateSpan, get_subject=subject
    )


def _callback_hooks(module: str) -> _Specs:
    for (phase, group), word in zip(HOOK_GROUPS.items(), ("train", "test", "predict"), strict=True):
        hook, lists = f"CallbackList.on_{word}", CallbackLists(phase, group)
        describe = lists.unless_part(functools.partial(_keras.begin_hook, phase))
        yield ProbeSpec(
            module, f"{hook}_begin", group, _events.KerasLoopStarted, get_subject=describe
        )
        ended = ProbeSpec(
            module,
            f"{hook}_batch_end",
            group,
            _events.BatchEnded,
            get_subject=lists.phase_of,
            known_subjects=lists.phases.by_id,
        )
        yield replace(ended, attribute=f"{hook}_end", event=_events.KerasLoopEnded, when="after")
        # A step starts after the callbacks have run, and ends before they run again.
        begin = f"{hook}_batch_begin"
        yield replace(ended, attribute=begin, event=_events.BatchStarted, when="after")
        yield replace(ended, captures_site=phase != "predict")
        if phase == "train":
            hook, epoch = "CallbackList.on_epoch", lists.unless_part(_keras.epoch_number_hook)
            yield ProbeSpec(
                module,
                f"{hook}_begin",
                group,
                _events.EpochStarted,
                get_subject=epoch,
                when="after",
            )
            yield ProbeSpec(module, f"{hook}_end", group, _events.EpochEnded, get_subject=epoch)
    yield _values(module, "CallbackList.on_test_end", _keras.test_end_hook)


def _without_subject(
    module: str, name: str, group: Group, event: type[Event[NoSubject]]
) -> ProbeSpec[NoSubject]:
    return ProbeSpec(module, name, group, event, subject="")


def _note(
    module: str, name: str, hook: Callable[[NoSubject, Arguments, Any], object]
) -> ProbeSpec[NoSubject]:
    return ProbeSpec(module, name, "notes", subject="", on_return=hook)


def _call(
    module: str, name: str, callee: Callable[[Arguments, Keywords], Callee | None]
) -> ProbeSpec[Callee]:
    return ProbeSpec(
        module,
        name,
        "call",
        _events.CallSpan,
        get_subject=callee,
        captures_site=True,
        only_eager=True,
    )


def _lite_call(
    module: str, name: str, callee: Callable[[Arguments, Keywords], Callee]
) -> ProbeSpec[Callee]:
    return replace(_call(module, name, callee), known_subjects=_lite.calls.by_id, only_eager=False)


def _result(module: str, name: str) -> ProbeSpec[NoSubject]:
    return _without_subject(module, name, "result", _events.ResultSpan)


def _update(module: str, name: str) -> ProbeSpec[NoSubject]:
    spec = _without_subject(module, name, "update", _events.UpdateSpan)
    return replace(spec, get_subject=_graphs.of_first_replica, captures_site=True, only_eager=True)


def _save(module: str, name: str, library: Library = "tensorflow") -> ProbeSpec[Library]:
    return ProbeSpec(module, name, "files", _events.SaveSpan, subject=library)


def _restore(module: str, name: str) -> ProbeSpec[NoSubject]:
    return _without_subject(module, name, "files", _events.RestoreSpan)


def _load(
    module: str,
    name: str,
    give_name: Callable[[Callee, Arguments, Any], object] = _callees.name_keras_model,
    source: Callable[[Arguments, Keywords], Callee] = _callees.of_path,
) -> _Specs:
    yield ProbeSpec(module, name, "files", _events.LoadSpan, get_subject=source, captures_site=True)
    # A note of its own, so that a model gets its name even while nothing is being measured.
    yield ProbeSpec(module, name, "notes", get_subject=source, on_return=give_name)


def _values(
    module: str, name: str, read: Callable[[Arguments, Keywords], ReportedValues]
) -> ProbeSpec[ReportedValues]:
    return ProbeSpec(module, name, "values", _events.ValuesRecorded, get_subject=read)


TABLE = cast(
    tuple[ProbeSpec[Any], ...],
    (
        *_tensorflow(),
        *_only_for_keras(3, _keras_3()),
        *_only_for_keras(2, _keras_2("keras")),
        *_keras_2("tf_keras"),
        *_lite_runtimes(),
    ),
)
# `run --children` watches a child from its first call of any probe. Every eager op makes this call.
FIRST_USE: ProbeSpec[Any] = ProbeSpec(_TF + "eager.context", "Context.ensure_initialized", "notes")
