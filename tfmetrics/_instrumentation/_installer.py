"""Puts the probes of the table in place as the program imports their modules, and removes them."""

import functools
import operator
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from tfmetrics._instrumentation import _call_sites, _earlier_loads, _event_queue, _keras
from tfmetrics._instrumentation._probe_spec import GROUP_NAMES, ProbeSpec, mask, switch
from tfmetrics._instrumentation._table import FIRST_USE, GROUPS, TABLE
from tfmetrics._instrumentation.requests import _request
from tfmetrics._instrumentation.requests._table import POOLS, SERVERS
from tfmetrics._introspection._objects import fields
from tfmetrics._runtime import _imports
from tfmetrics._runtime._faults import debug, log_fault, raise_if_from_signal_handler
from tfmetrics._runtime._fork import Lock
from tfmetrics._runtime._imports import imported
from tfmetrics._types._events import (
    CallSpan,
    InputSpan,
    KerasSpan,
    LoadSpan,
    PredictSpan,
    ResultSpan,
    Span,
)

if sys.platform == "linux":  # it is built only there
    from tfmetrics import _native

_EMITS_BEFORE, _EMITS_AFTER = 1, 2  # as in probe.c
_MODEL_SPANS = (CallSpan, KerasSpan, LoadSpan, ResultSpan)  # the part `model` of a request
_ON_DEMAND = ("notes", "result", "assign", "values")


class _Patch(NamedTuple):
    """A probe that is in place."""

    spec: ProbeSpec[Any]
    owner: Any
    name: str
    probe: object
    replaced: object  # None if the owner had only inherited the attribute


class Probes:
    """The probes that are in place, and those that wait for their module to be imported."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._is_installed = False
        self._waiting: dict[str, list[ProbeSpec[Any]]] = {}  # by module
        self._patches: list[_Patch] = []
        self._failed: set[str] = set()

    def install(self) -> None:
        """Imports none of the modules. The probes make no events until `record` is called."""
        with self._lock:
            if self._is_installed:
                return
            self._is_installed = True
            class_name = vars(type)["__name__"].__get__  # past any metaclass
            _native.connect_probes(
                _event_queue.events, _call_sites.shape_getters, class_name, types.MethodType
            )
            switch(True, "notes")
            _request.on_first_request = self._install_in_pools
            self._add((*TABLE, *SERVERS))
            try:
                _earlier_loads.recover_names()
            except Exception as error:
                log_fault("names", "cannot name the models that are already loaded", error)

    def install_for_first_use(self) -> None:
        """Adds the probe through which even an eager op passes."""
        with self._lock:
            self._add([FIRST_USE])

    def record(self, is_on: bool, with_keras_values: bool = False) -> None:
        """Turns the events on or off. They must be off while our monitor thread is not running."""
        switch(is_on, *(group for group in GROUP_NAMES if group not in _ON_DEMAND))
        switch(is_on and _call_sites.has_seen_async, "result")
        switch(is_on and with_keras_values, "values")
        if not is_on:
            switch(False, "assign")

    def remove(self) -> None:
        """A probe that other code has wrapped in turn stays, and passes every call straight on."""
        with self._lock:
            if not self._is_installed:
                return
            self._is_installed = False
            switch(False, *GROUP_NAMES)
            _imports.cancel_after_import(self._install_in)
            self._waiting.clear()
            self._patches = [each for each in reversed(self._patches) if not _undo(each)][::-1]
        debug("removed the probes")

    def missing(self) -> list[str]:
        """The probes that have failed, and those whose module is missing from this version."""
        self._catch_up()
        absent = {
            spec.name
            for module, specs in list(self._waiting.items())
            if imported(module.partition(".")[0]).get("__version__") and module not in sys.modules
            for spec in specs
            if not spec.is_optional and _applies(spec)
        }
        return sorted(self._failed | absent)

    def _install_in_pools(self) -> None:
        with self._lock:
            if self._is_installed:
                self._add(POOLS)

    def _add(self, specs: Iterable[ProbeSpec[Any]]) -> None:
        in_place = {id(patch.spec) for patch in self._patches}
        for spec in specs:
            if id(spec) not in in_place:
                if spec.module not in self._waiting:
                    _imports.after_import(spec.module, self._install_in)
                self._waiting.setdefault(spec.module, []).append(spec)
        self._catch_up()

    def _catch_up(self) -> None:
        """For the modules that were imported before our hook was there, or meanwhile."""
        for module in list(filter(imported, list(self._waiting))):
            self._install_in(module)

    def _install_in(self, module: str) -> None:
        with self._lock:
            for spec in self._waiting.pop(module, ()):
                try:
                    if _applies(spec):
                        self._patch(spec)
                except Exception as error:
                    raise_if_from_signal_handler(error)
                    if not spec.is_optional:
                        self._report(spec, error)
            _call_sites.learn_shapes(_call_sites.has_seen_async)

    def _patch(self, spec: ProbeSpec[Any]) -> None:
        *classes, name = spec.attribute.split(".")
        owner = sys.modules[spec.module]
        for names in classes:
            owner = fields(owner)[next(filter(fields(owner).get, names.split("|")), names)]
        original, replaced = getattr(owner, name), vars(owner).get(name)
        if spec.wrapper:
            probe: object = functools.wraps(original)(spec.wrapper(original))
        else:
            probe = self._probe(spec, original)
        setattr(owner, name, probe)
        self._patches.append(_Patch(spec, owner, name, probe, replaced))
        debug(f"installed a probe on {spec.name}")

    def _probe(self, spec: ProbeSpec[Any], original: Callable[..., Any]) -> object:
        context = sys.modules.get("tensorflow.python.eager.context")
        # Made of built-in parts, so that no Python of ours runs in a call.
        is_eager = functools.partial(
            operator.attrgetter("_context._thread_local_data.is_eager"), context
        )
        return _native.Probe(
            original,
            spec.event,
            spec.subject,
            spec.known_subjects,
            spec.get_subject and self._contained(spec.get_subject, spec),
            spec.on_return and self._contained(spec.on_return, spec),
            self._contained(_call_sites.capture_call_site, spec) if spec.captures_site else None,
            is_eager if spec.only_eager else None,
            group=GROUP_NAMES.index(spec.group),
            silent_inside=mask(*GROUPS[spec.group].silent_inside),
            emits=_emits(spec),
            reads_batch_size=spec.event in (CallSpan, InputSpan, PredictSpan),
            runs_model=issubclass(spec.event or object, _MODEL_SPANS),
        )

    def _contained(
        self, hook: Callable[..., object], spec: ProbeSpec[Any]
    ) -> Callable[..., object]:
        """Keeps a fault of the hook from reaching the program."""

        def contained(*arguments: object) -> object:
            try:
                return hook(*arguments)
            except Exception as error:
                self._report(spec, error)
                return None

        return contained

    def _report(self, spec: ProbeSpec[Any], error: Exception) -> None:
        log_fault(f"probe {spec.name}", f"cannot watch {spec.name}", error)
        self._failed.add(spec.name)


def _applies(spec: ProbeSpec[Any]) -> bool:
    """Whether the probe is meant for the program's version and backend of Keras."""
    if spec.keras_version not in (None, _keras.major_version()):
        return False
    return not spec.backends or _keras.backend() in spec.backends


def _emits(spec: ProbeSpec[Any]) -> int:
    if spec.event is None:
        return 0
    if issubclass(spec.event, Span):
        return _EMITS_BEFORE | _EMITS_AFTER
    return _EMITS_BEFORE if spec.when == "before" else _EMITS_AFTER


def _undo(patch: _Patch) -> bool:
    """False if something else has taken the probe's place."""
    if vars(patch.owner).get(patch.name) is not patch.probe:
        return False
    if patch.replaced is None:
        delattr(patch.owner, patch.name)
    else:
        setattr(patch.owner, patch.name, patch.replaced)
    return True
