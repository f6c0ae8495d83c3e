"""The one table of all that is hooked in the host. `make generate` copies it to docs/host.md."""

import functools
from collections.abc import Iterator

from tfmetrics._instrumentation import _callees, _graphs, _keras
from tfmetrics._instrumentation._probe_spec import Group, ProbeSpec
from tfmetrics._types._events import PhaseName, ReportedValues
from tfmetrics.reader import _pipelines, _traces
from tfmetrics.reader.profiler import _scopes, _slot

# Nothing runs while a function is traced, and all that a save or a load does is a part of it.
_ALWAYS: tuple[Group, ...] = ("trace", "files")
HIDDEN_INSIDE: dict[Group, tuple[Group, ...]] = {
    "notes": (),
    "call": ("call", *_ALWAYS),
    "graph": _ALWAYS,
    "fetch": ("fetch", *_ALWAYS),
    "result": ("result", *_ALWAYS),
    "update": ("update", *_ALWAYS),
    "assign": ("update", *_ALWAYS),
    "trace": _ALWAYS,
    "files": _ALWAYS,
    "keras": _ALWAYS,
    "train hooks": ("train hooks",),  # a list of callbacks may hold another
    "evaluate hooks": ("evaluate hooks",),
    "predict hooks": ("predict hooks",),
    "values": (),
}
HOOK_GROUPS: dict[PhaseName, Group] = {
    "train": "train hooks",
    "evaluate": "evaluate hooks",
    "predict": "predict hooks",
}

_TF = "tensorflow.python."
_FUNCTIONS = _TF + "eager.polymorphic_function."
_ONLY_TF = ("tensorflow",)

_call = functools.partial(ProbeSpec, group="call", kind="call", looks=True, only_eager=True)
_function_call = functools.partial(
    _call, before=_callees.of_function, subjects=_callees.functions.by_id
)
_session_call = functools.partial(_call, subject=_callees.SESSION, only_eager=False)
_graph = functools.partial(ProbeSpec, group="graph", kind="graph", emits="before")
_fetch = functools.partial(ProbeSpec, group="fetch", kind="fetch", only_eager=True)
_result = functools.partial(ProbeSpec, group="result", kind="result")
_update = functools.partial(
    ProbeSpec,
    group="update",
    kind="update",
    before=_graphs.of_first_replica,
    looks=True,
    only_eager=True,
)
_save = functools.partial(ProbeSpec, group="files", kind="save", subject="tensorflow")
_keras_save = functools.partial(_save, subject="keras")
_restore = functools.partial(ProbeSpec, group="files", kind="restore")
_load = functools.partial(
    ProbeSpec,
    group="files",
    kind="load",
    before=_callees.of_path,
    after=_callees.name_keras_model,
    looks=True,
)


def _tensorflow() -> Iterator[ProbeSpec]:
    concrete, session = _FUNCTIONS + "concrete_function", _TF + "client.session"
    yield _function_call(_FUNCTIONS + "polymorphic_function", "Function.__call__")
    yield _function_call(concrete, "ConcreteFunction.__call__")
    yield _graph(
        concrete,
        "ConcreteFunction._call_flat",
        before=_graphs.of_function,
        subjects=_graphs.functions.by_id,
        only_eager=True,
    )
    yield _session_call(session, "BaseSession.run")
    yield _session_call(session, "BaseSession._Callable.__call__")
    yield _graph(session, "BaseSession._do_run", before=_graphs.of_session_run)

    tracing = _FUNCTIONS + "tracing_compilation", "_create_concrete_function"
    yield ProbeSpec(*tracing, "notes", after=_traces.note)
    yield ProbeSpec(*tracing, "trace", "trace")

    for method in ("_next_internal", "get_next_as_optional"):
        yield _fetch(_TF + "data.ops.iterator_ops", f"OwnedIterator.{method}")
    datasets = _TF + "data.ops.dataset_ops"
    yield ProbeSpec(datasets, "DatasetV2.__init__", "notes", after=_pipelines.note_origin)
    # Every kind of iterator calls this on its dataset.
    yield ProbeSpec(
        datasets, "DatasetV2._apply_debug_options", "notes", after=_pipelines.note_opening
    )

    yield ProbeSpec(_slot.NATIVE, "ProfilerSession.start", "notes", before=_slot.give_way)

    yield _result(_TF + "framework.ops", "_EagerTensorBase._numpy")
    yield _result(_TF + "eager.executor", "Executor.wait")
    yield _result(_TF + "eager.context", "Context.sync_executors")

    tape = _TF + "eager.backprop", "GradientTape.gradient"
    yield _update(*tape, kind="gradient", after=_graphs.await_assign)
    yield _update(_TF + "training.optimizer", "Optimizer.apply_gradients")
    for method in ("assign", "assign_add", "assign_sub"):
        variable = _TF + "ops.resource_variable_ops", f"ResourceVariable.{method}"
        yield ProbeSpec(
            *variable,
            "assign",
            "assign",
            emits="before",
            before=_graphs.first_assign,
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
    yield _load(_TF + "saved_model.load", "load_partial", after=_callees.name_saved_model)


def _model_methods(module: str, owner: str, is_optional: bool = False) -> Iterator[ProbeSpec]:
    row = functools.partial(ProbeSpec, module, is_optional=is_optional, looks=True)
    for kind in ("fit", "evaluate", "predict"):
        subject = _callees.of_method(kind, is_loop=True)
        yield row(f"{owner}.{kind}", "keras", kind, before=subject)
    for method in ("train_on_batch", "test_on_batch", "predict_on_batch"):
        yield row(f"{owner}.{method}", "call", "call", before=_callees.of_method(method))
    subject = _callees.of_method("test_on_batch", is_loop=True)
    yield row(f"{owner}.test_on_batch", "keras", "evaluate", before=subject, looks=False)


def _callback_list(module: str) -> Iterator[ProbeSpec]:
    def row(method: str, phase: PhaseName) -> "functools.partial[ProbeSpec]":
        name, group = f"CallbackList.on_{method}", HOOK_GROUPS[phase]
        return functools.partial(ProbeSpec, module, name, group, subject=phase, emits="before")

    for phase, word in zip(HOOK_GROUPS, ("train", "test", "predict"), strict=True):
        begins = functools.partial(_keras.pass_of_hook, phase)
        yield row(f"{word}_begin", phase)("keras begins", before=begins)
        # The callbacks themselves are no part of a step.
        yield row(f"{word}_batch_begin", phase)("batch begins", emits="after")
        yield row(f"{word}_batch_end", phase)("batch ends", looks=phase != "predict")
        yield row(f"{word}_end", phase)("keras ends", emits="after")
    epoch = _keras.hook(_keras.epoch_of, "epoch")
    yield row("epoch_begin", "train")("epoch begins", before=epoch, emits="after")
    yield row("epoch_end", "train")("epoch ends", before=epoch)
    result = _keras.hook(
        lambda _, logs: ReportedValues("evaluate", _keras.scalars(logs, True)), "last logs"
    )
    yield _values(module, "CallbackList.on_test_end", before=result)


_values = functools.partial(ProbeSpec, group="values", kind="values", emits="before")
_batch_values = _keras.hook(_keras.batch_values, "logs")
_epoch_values = _keras.hook(_keras.epoch_values, "logs")


def _keras_3() -> Iterator[ProbeSpec]:
    for backend, name in (("tensorflow", "TensorFlow"), ("jax", "JAX"), ("torch", "Torch")):
        trainer = f"keras.src.backend.{backend}.trainer"
        yield from _model_methods(trainer, f"Trainer|{name}Trainer", is_optional=True)
    yield from _callback_list("keras.src.callbacks.callback_list")
    for module in ("core", "ops.core"):  # it has moved in 3.16
        scope = f"keras.src.backend.tensorflow.{module}", "name_scope.__enter__"
        yield ProbeSpec(*scope, "notes", after=_scopes.note, is_optional=True)
    data = "keras.src.trainers.epoch_iterator", "EpochIterator.__init__"
    yield ProbeSpec(*data, "keras", after=_keras.note_batch_size, is_optional=True)
    # Every fit has a History, which gets the logs as floats, with what other callbacks have added.
    yield _values("keras.src.callbacks.history", "History.on_train_batch_end", before=_batch_values)
    yield _values("keras.src.callbacks.history", "History.on_epoch_end", before=_epoch_values)
    # The compilers of the other backends trace through these three.
    yield _call(
        "keras.src.layers.layer",
        "Layer.__call__",
        before=_callees.of_layer,
        subjects=_callees.plain_layers.by_id,
        backends=_ONLY_TF,
    )
    yield _update("keras.src.optimizers.base_optimizer", "BaseOptimizer.apply", backends=_ONLY_TF)
    logs = "keras.src.utils.python_utils", "pythonify_logs"
    yield _result(*logs, backends=("tensorflow", "jax"), only_eager=True, is_optional=True)

    for method in ("save", "save_weights"):
        yield _keras_save("keras.src.models.model", f"Model.{method}")
    yield _save("keras.src.models.model", "Model.export")
    yield _restore("keras.src.models.model", "Model.load_weights")
    yield _keras_save("keras.src.saving.saving_lib", "save_model")
    yield _keras_save("keras.src.saving.saving_lib", "save_weights_only")
    yield _load("keras.src.saving.saving_lib", "load_model")
    yield _keras_save("keras.src.legacy.saving.legacy_h5_format", "save_model_to_hdf5")
    yield _load("keras.src.legacy.saving.legacy_h5_format", "load_model_from_hdf5")


def _tf_keras() -> Iterator[ProbeSpec]:
    models, callbacks = "tf_keras.src.engine.training", "tf_keras.src.callbacks"
    yield from _model_methods(models, "Model")
    yield from _callback_list(callbacks)
    yield _values(callbacks, "CallbackList.on_train_batch_end", before=_batch_values)
    yield _values(callbacks, "History.on_epoch_end", before=_epoch_values)
    yield _call(models, "Model.__call__", before=_callees.of_layer)
    yield _update("tf_keras.src.optimizers.optimizer", "_BaseOptimizer.apply_gradients")
    yield _update("tf_keras.src.optimizers.legacy.optimizer_v2", "OptimizerV2.apply_gradients")

    yield _restore(models, "Model.load_weights")
    for module, weights in (("saving_lib", "save_weights_only"), ("legacy.save", "save_weights")):
        yield _keras_save(f"tf_keras.src.saving.{module}", "save_model")
        yield _keras_save(f"tf_keras.src.saving.{module}", weights)
        yield _load(f"tf_keras.src.saving.{module}", "load_model")


TABLE: tuple[ProbeSpec, ...] = (*_tensorflow(), *_keras_3(), *_tf_keras())
# Only under `run --children`, which watches a child from the first call of any probe on.
FIRST_USE = ProbeSpec(_TF + "eager.context", "Context.ensure_initialized", "notes", subject=None)
