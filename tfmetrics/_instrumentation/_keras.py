"""Reads the state of a Keras loop from a callback or a CallbackList, in Keras 2 and 3.

Only plain attributes are read. Properties such as `model` and `learning_rate` run code: under JAX
the first syncs the state, and the second calls the user's schedule.
"""

import math
import numbers
import sys
from typing import Any

from tfmetrics._instrumentation import _call_sites
from tfmetrics._instrumentation._event_queue import emit
from tfmetrics._instrumentation._probe_spec import Arguments, Keywords
from tfmetrics._introspection._objects import fields, is_a, is_frameworks
from tfmetrics._runtime import _clock
from tfmetrics._types._events import BatchSizeSeen, Epoch, KerasPass, PhaseName, ReportedValues
from tfmetrics.reader._devices import is_eager

_DEVICE_READ_SECONDS = 5
_PLAIN = (int, float, bool, str, type(None))

_device_read_due = 0.0

_BATCHING = ("_BatchDataset", "_ParallelBatchDataset", "_PaddedBatchDataset")
# A map could change the batch size, but hardly any does.
_KEEPING_SIZE = ("UnaryUnchangedStructureDataset", "_MapDataset", "_ParallelMapDataset")


def major_version() -> int:
    """Of the package `keras`. Unlike `__version__`, this is known early in its import."""
    return 2 if "keras.src.backend_config" in sys.modules else 3


def backend() -> str:
    """The backend of Keras 3."""
    return str(fields(sys.modules.get("keras.src.backend.config")).get("_BACKEND", "tensorflow"))


def pass_of(callback: object, phase: PhaseName) -> KerasPass:
    model = fields(_model(callback))
    validation = fields(model.get("_eval_epoch_iterator") or model.get("_eval_data_handler"))
    names = ("steps_per_epoch", "_num_batches", "_inferred_steps")
    validation_length = next(filter(None, (count(validation.get(name)) for name in names)), None)
    length = _parameter(callback, "steps")
    return KerasPass(
        phase,
        _call_sites.capture_call_site(),
        length,
        validation_length,
        _steps_per_execution(model),
    )


def epoch_of(callback: object, number: object) -> Epoch:
    global _device_read_due
    _device_read_due = 0.0  # a scheduler may change the learning rate between epochs
    model = fields(_model(callback))
    # Under gradient accumulation, the public count is of updates rather than steps.
    iterations = _optimizer(callback).get("_iterations")
    done = count(iterations) if _steps_per_execution(model) > 1 else None
    length, epochs = _parameter(callback, "steps"), _parameter(callback, "epochs")
    return Epoch(count(number) or 0, length, epochs, done, model.get("stop_training") is True)


def batch_values(callback: object, logs: object) -> ReportedValues:
    """A tensor on a device is read only every few seconds, since reading waits for the device."""
    global _device_read_due
    if (now := _clock.monotonic()) < _device_read_due:
        return ReportedValues("train", scalars(logs, may_wait=False))
    _device_read_due = now + _DEVICE_READ_SECONDS
    return epoch_values(callback, logs)


def epoch_values(callback: object, logs: object) -> ReportedValues:
    values = scalars(logs, may_wait=True)
    if (rate := _learning_rate(_optimizer(callback))) is not None:
        values["learning_rate"] = rate
    return ReportedValues("train", values)


def scalars(logs: object, may_wait: bool) -> dict[str, float]:
    """The numbers in the logs. Keras 3 has made floats of them, and Keras 2 leaves tensors."""
    found = {}
    entries: Any = logs if issubclass(type(logs), dict) else {}
    for name, value in dict.items(entries):
        if type(value) is not float:  # the usual case is checked first, for speed
            would_wait = _call_sites.has_seen_async and is_a(value, "_EagerTensorBase")
            value = None if would_wait and not may_wait else _number(value)
        if type(name) is str and value is not None:
            found[name] = value
    return found


def begin_hook(phase: PhaseName, arguments: Arguments, _: Keywords) -> KerasPass:
    """This and the next four give the subject of a probe on a method of a callback."""
    return pass_of(arguments[0], phase)


def epoch_number_hook(arguments: Arguments, keywords: Keywords) -> Epoch:
    return epoch_of(arguments[0], _argument(arguments, keywords, 1, "epoch"))


def batch_hook(arguments: Arguments, keywords: Keywords) -> ReportedValues:
    logs = arguments[2] if len(arguments) > 2 else (keywords or {}).get("logs")  # inlined for speed
    return batch_values(arguments[0], logs)


def epoch_hook(arguments: Arguments, keywords: Keywords) -> ReportedValues:
    return epoch_values(arguments[0], _argument(arguments, keywords, 2, "logs"))


def test_end_hook(arguments: Arguments, keywords: Keywords) -> ReportedValues:
    logs = _argument(arguments, keywords, 1, "logs")
    return ReportedValues("evaluate", scalars(logs, may_wait=True))


def _argument(arguments: Arguments, keywords: Keywords, position: int, name: str) -> object:
    return arguments[position] if len(arguments) > position else (keywords or {}).get(name)


def _model(callback: object) -> object:
    own = fields(callback)
    return own["_model"] if "_model" in own else own.get("model")


def _parameter(callback: object, name: str) -> int | None:
    parameters = fields(callback).get("params")
    return count(parameters.get(name)) if type(parameters) is dict else None


def _steps_per_execution(model: dict[str, Any]) -> int:
    return count(model.get("steps_per_execution", model.get("_steps_per_execution"))) or 1


def _optimizer(callback: object) -> dict[str, Any]:
    """The optimizer's attributes. Empty under JAX, whose loop takes the variables' values away."""
    model = _model(callback)
    if "jax_state_sync" in dir(type(model)):
        return {}
    optimizer = fields(fields(model).get("optimizer"))
    return fields(optimizer.get("inner_optimizer", optimizer.get("_optimizer"))) or optimizer


def _learning_rate(optimizer: dict[str, Any]) -> float | None:
    if "_current_learning_rate" in optimizer:  # Keras 2 keeps its schedule's latest value
        return _number(optimizer["_current_learning_rate"])
    legacy = dict(optimizer.get("_hyper", ()))
    rate: Any = optimizer.get("_learning_rate", legacy.get("learning_rate"))
    if (
        _is_formula(rate)
        and is_eager()
        and (step := count(optimizer.get("_iterations"))) is not None
    ):
        return _number(rate(step))
    return _number(rate)


def _is_formula(rate: object) -> bool:
    """Whether it is one of Keras's own schedules, made of plain numbers and not random."""
    kind = type(rate)
    if (
        not is_a(rate, "LearningRateSchedule")
        or not is_frameworks(kind)
        or "Noisy" in kind.__name__
    ):
        return False
    parts = (each if type(each) in (list, tuple) else [each] for each in fields(rate).values())
    return all(type(each) in _PLAIN or _is_numpy(each) for part in parts for each in part)


def count(value: object) -> int | None:
    number = _number(value)
    return int(number) if number is not None and abs(number) < 2**63 else None


def _number(value: Any) -> float | None:
    """The value of a plain number, or of a scalar tensor or variable. None for anything else."""
    if type(value) in (int, float, bool) or _is_numpy(value):
        return float(value)
    if not is_frameworks(type(value)) or not is_a(value, "_EagerTensorBase", "Variable"):
        return None
    if not is_eager():
        return None
    if is_a(value, "_EagerTensorBase"):
        plain = value._numpy()  # which gives up the GIL while it waits, as `shape` may not
    elif len(value.shape):
        return None
    else:  # not keras.ops.convert_to_numpy, which fails on a variable under NumPy 1
        held = fields(value).get("_value", value)
        plain = held.item() if type(held).__module__.startswith("torch") else held.numpy()
    return float(plain) if type(plain) is float or _is_numpy(plain) else None


def _is_numpy(value: object) -> bool:
    return type(value).__module__ == "numpy" and issubclass(type(value), numbers.Real)


def note_batch_size(_: object, arguments: Arguments, result: object) -> None:
    """Reads it from the data, for steps that fetch their batches inside their graph."""
    adapter = fields(fields(arguments[0]).get("data_adapter"))
    size, samples = count(adapter.get("_batch_size")), count(adapter.get("_num_samples"))
    if size and samples:
        emit(BatchSizeSeen, samples / math.ceil(samples / size))  # the last batch may be short
    else:
        emit(BatchSizeSeen, size or _of_dataset(adapter.get("_dataset")) or 0)


def note_keras_2_batch_size(_: object, arguments: Arguments, result: object) -> None:
    """The same for Keras 2, whose adapter for arrays counts batches instead of samples."""
    adapter = fields(fields(arguments[0]).get("_adapter"))
    size, batches = count(adapter.get("_batch_size")), count(adapter.get("_size"))
    if size and batches:
        last = count(adapter.get("_partial_batch_size")) or size
        emit(BatchSizeSeen, (size * (batches - 1) + last) / batches)
    else:
        first = count(adapter.get("_first_batch_size"))  # of a generator or a Sequence
        emit(BatchSizeSeen, first or _of_dataset(adapter.get("_dataset")) or 0)


def _of_dataset(dataset: Any) -> int | None:
    while is_a(dataset, *_KEEPING_SIZE):
        dataset = fields(dataset).get("_input_dataset")
    return count(fields(dataset).get("_batch_size")) if is_a(dataset, *_BATCHING) else None
