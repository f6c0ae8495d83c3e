"""The work of MetricsCallback. It imports no Keras, so it serves Keras 3 and tf_keras alike.

Where probes see Keras's loop, it adds only the values. Elsewhere it gives their events too.
"""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from tfmetrics._instrumentation import _call_sites, _keras
from tfmetrics._instrumentation._event_queue import mark
from tfmetrics._instrumentation._probe_spec import is_inside
from tfmetrics._instrumentation._table import HOOK_GROUPS
from tfmetrics._runtime._faults import log_fault
from tfmetrics._types._events import Mark, PhaseName, ReportedValues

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
    """To be mixed with a Callback class."""

    # This and `_supports_tf_logs` keep either Keras from waiting for the device on our account.
    async_safe = True

    def __init__(self, watch: Callable[[], bool]) -> None:
        """`watch` starts to measure, also in another process, and says whether that is on."""
        super().__init__()
        self._supports_tf_logs = True
        self._watch = watch
        self._is_probed: dict[PhaseName, bool] = {}  # for each phase that has begun
        self._has_looked = False

    def _implements_train_batch_hooks(self) -> bool:
        # Under a parameter server, tf_keras refuses callbacks that have them.
        strategy = sys.modules["tensorflow"].distribute.get_strategy()
        return not getattr(strategy, "_should_use_with_coordinator", False)

    _implements_test_batch_hooks = _implements_predict_batch_hooks = _implements_train_batch_hooks

    @_contained
    def on_train_begin(self, logs: _Logs = None) -> None:
        self._begin("train")

    @_contained
    def on_epoch_begin(self, epoch: int, logs: _Logs = None) -> None:
        if self._tells("train"):
            mark("epoch begins", _keras.epoch_of(self, epoch))

    @_contained
    def on_train_batch_begin(self, batch: int, logs: _Logs = None) -> None:
        self._mark("batch begins", "train")

    @_contained
    def on_train_batch_end(self, batch: int, logs: _Logs = None) -> None:
        self._mark("batch ends", "train")
        mark("values", _keras.batch_values(self, logs))

    @_contained
    def on_epoch_end(self, epoch: int, logs: _Logs = None) -> None:
        if self._tells("train"):
            mark("epoch ends", _keras.epoch_of(self, epoch))
        mark("values", _keras.epoch_values(self, logs))

    @_contained
    def on_train_end(self, logs: _Logs = None) -> None:
        self._end("train")

    @_contained
    def on_test_begin(self, logs: _Logs = None) -> None:
        self._begin("evaluate")

    @_contained
    def on_test_batch_begin(self, batch: int, logs: _Logs = None) -> None:
        self._mark("batch begins", "evaluate")

    @_contained
    def on_test_batch_end(self, batch: int, logs: _Logs = None) -> None:
        self._mark("batch ends", "evaluate")
        mark("values", ReportedValues("evaluate", _keras.scalars(logs, may_wait=False)))

    @_contained
    def on_test_end(self, logs: _Logs = None) -> None:
        mark("values", ReportedValues("evaluate", _keras.scalars(logs, may_wait=True)))
        self._end("evaluate")

    @_contained
    def on_predict_begin(self, logs: _Logs = None) -> None:
        self._begin("predict")

    @_contained
    def on_predict_batch_begin(self, batch: int, logs: _Logs = None) -> None:
        self._mark("batch begins", "predict")

    @_contained
    def on_predict_batch_end(self, batch: int, logs: _Logs = None) -> None:
        self._mark("batch ends", "predict")  # its logs are the model's outputs

    @_contained
    def on_predict_end(self, logs: _Logs = None) -> None:
        self._end("predict")

    def _begin(self, phase: PhaseName) -> None:
        self._is_probed[phase], self._has_looked = is_inside(HOOK_GROUPS[phase]), False
        mark("keras reports", _keras.pass_of(self, phase), self._is_probed[phase])

    def _tells(self, phase: PhaseName) -> bool:
        """Whether the events of this phase are ours to give."""
        if phase not in self._is_probed:  # a custom loop may call only some of the hooks
            self._begin(phase)
        return not self._is_probed[phase]

    def _mark(self, kind: Mark, phase: PhaseName) -> None:
        if self._tells(phase):
            # A custom loop that calls the hooks has been entered only now.
            mark(kind, phase, None if self._has_looked else _call_sites.capture_call_site())
            self._has_looked = True

    def _end(self, phase: PhaseName) -> None:
        if self._is_probed.pop(phase, True) is False:
            mark("keras ends", phase)
