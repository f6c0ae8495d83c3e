"""The methods of MetricsCallback. This module imports no Keras, so it suits Keras 2 and 3.

If the probes see Keras's loop, the callback adds only the values. Otherwise it emits all events.
"""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from tfmetrics._instrumentation import _call_sites, _keras
from tfmetrics._instrumentation._event_queue import emit
from tfmetrics._instrumentation._probe_spec import is_inside
from tfmetrics._instrumentation._table import HOOK_GROUPS
from tfmetrics._runtime._faults import log_fault
from tfmetrics._types import _events
from tfmetrics._types._events import Event, PhaseName, ReportedValues

_Logs: TypeAlias = Mapping[str, Any] | None


def _contained(method: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(method)
    def on_event(hooks: "Hooks", *args: Any, **kwargs: Any) -> None:
        try:
            if hooks._watch():
                method(hooks, *args, **kwargs)
        except Exception as error:
            log_fault("callback", "MetricsCallback has failed", error)

    return on_event


class Hooks:
    """A mixin for a Callback class."""

    # This and `_supports_tf_logs` keep Keras from waiting for the device because of us.
    async_safe = True

    def __init__(self, watch: Callable[[], bool]) -> None:
        """`watch` starts to measure, also in another process, and says whether that is on."""
        super().__init__()
        self._supports_tf_logs = True
        self._watch = watch
        self._is_probed: dict[PhaseName, bool] = {}  # for each phase that has begun
        self._has_site = False

    def _implements_train_batch_hooks(self) -> bool:
        # Under a parameter server, Keras 2 refuses callbacks that have them.
        strategy = sys.modules["tensorflow"].distribute.get_strategy()
        return not getattr(strategy, "_should_use_with_coordinator", False)

    _implements_test_batch_hooks = _implements_predict_batch_hooks = _implements_train_batch_hooks

    @_contained
    def on_train_begin(self, logs: _Logs = None) -> None:
        self._begin("train")

    @_contained
    def on_epoch_begin(self, epoch: int, logs: _Logs = None) -> None:
        if self._is_unprobed("train"):
            emit(_events.EpochStarted, _keras.epoch_of(self, epoch))

    @_contained
    def on_train_batch_begin(self, batch: int, logs: _Logs = None) -> None:
        self._emit_batch(_events.BatchStarted, "train")

    @_contained
    def on_train_batch_end(self, batch: int, logs: _Logs = None) -> None:
        self._emit_batch(_events.BatchEnded, "train")
        emit(_events.ValuesRecorded, _keras.batch_values(self, logs))

    @_contained
    def on_epoch_end(self, epoch: int, logs: _Logs = None) -> None:
        if self._is_unprobed("train"):
            emit(_events.EpochEnded, _keras.epoch_of(self, epoch))
        emit(_events.ValuesRecorded, _keras.epoch_values(self, logs))

    @_contained
    def on_train_end(self, logs: _Logs = None) -> None:
        self._end("train")

    @_contained
    def on_test_begin(self, logs: _Logs = None) -> None:
        self._begin("evaluate")

    @_contained
    def on_test_batch_begin(self, batch: int, logs: _Logs = None) -> None:
        self._emit_batch(_events.BatchStarted, "evaluate")

    @_contained
    def on_test_batch_end(self, batch: int, logs: _Logs = None) -> None:
        self._emit_batch(_events.BatchEnded, "evaluate")
        emit(
            _events.ValuesRecorded, ReportedValues("evaluate", _keras.scalars(logs, may_wait=False))
        )

    @_contained
    def on_test_end(self, logs: _Logs = None) -> None:
        emit(
            _events.ValuesRecorded, ReportedValues("evaluate", _keras.scalars(logs, may_wait=True))
        )
        self._end("evaluate")

    @_contained
    def on_predict_begin(self, logs: _Logs = None) -> None:
        self._begin("predict")

    @_contained
    def on_predict_batch_begin(self, batch: int, logs: _Logs = None) -> None:
        self._emit_batch(_events.BatchStarted, "predict")

    @_contained
    def on_predict_batch_end(self, batch: int, logs: _Logs = None) -> None:
        self._emit_batch(_events.BatchEnded, "predict")  # its logs are the model's outputs

    @_contained
    def on_predict_end(self, logs: _Logs = None) -> None:
        self._end("predict")

    def _begin(self, phase: PhaseName) -> None:
        self._is_probed[phase], self._has_site = is_inside(HOOK_GROUPS[phase]), False
        keras_pass = _keras.pass_of(self, phase)._replace(is_also_probed=self._is_probed[phase])
        emit(_events.CallbackLoopStarted, keras_pass)

    def _is_unprobed(self, phase: PhaseName) -> bool:
        """Whether the callback must emit the events of this phase itself."""
        if phase not in self._is_probed:  # a custom loop may call only some of the hooks
            self._begin(phase)
        return not self._is_probed[phase]

    def _emit_batch(self, kind: type[Event[PhaseName]], phase: PhaseName) -> None:
        if self._is_unprobed(phase):
            # A custom loop that calls the hooks has been entered only now.
            emit(kind, phase, None if self._has_site else _call_sites.capture_call_site())
            self._has_site = True

    def _end(self, phase: PhaseName) -> None:
        if self._is_probed.pop(phase, True) is False:
            emit(_events.KerasLoopEnded, phase)
