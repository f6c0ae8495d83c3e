"""Puts the probes of the table in place as the program imports their modules, and removes them."""

import functools
import operator
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from tfmetrics._instrumentation import _call_sites, _event_queue, _keras
from tfmetrics._instrumentation._probe_spec import GROUPS, ProbeSpec, mask, switch
from tfmetrics._instrumentation._table import FIRST_USE, HIDDEN_INSIDE, TABLE
from tfmetrics._introspection._objects import fields
from tfmetrics._runtime import _imports
from tfmetrics._runtime._faults import debug, log_fault, raise_if_from_signal_handler
from tfmetrics._runtime._fork import Lock
from tfmetrics._runtime._imports import imported
from tfmetrics._types._events import Event

if sys.platform == "linux":  # it is built only there
    from tfmetrics import _native

_EMITS = {"before": 1, "after": 2, "door": 3}
_ON_DEMAND = ("notes", "result", "assign", "values")


class _Patch(NamedTuple):
    row: ProbeSpec
    owner: Any
    name: str
    probe: object
    replaced: object  # None if the owner had only inherited the attribute


class Probes:
    """The probes that are in place, and those that wait for their module to be imported."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._is_installed = False
        self._waiting: dict[str, list[ProbeSpec]] = {}  # by module
        self._patches: list[_Patch] = []
        self._failed: set[str] = set()

    def install(self) -> None:
        """Imports none of the modules. Until `record`, the probes only take notes."""
        with self._lock:
            if self._is_installed:
                return
            self._is_installed = True
            class_name = vars(type)["__name__"].__get__  # past any metaclass
            _native.connect_probes(
                _event_queue.events, Event, _call_sites.shape_getters, class_name, types.MethodType
            )
            switch(True, "notes")
            self._add(TABLE)

    def install_for_first_use(self) -> None:
        """Adds the probe through which even an eager op passes."""
        with self._lock:
            self._add([FIRST_USE])

    def record(self, is_on: bool, with_keras_values: bool = False) -> None:
        """Events must be made only while a thread of ours takes them off the queue."""
        switch(is_on, *(group for group in GROUPS if group not in _ON_DEMAND))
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
            switch(False, *GROUPS)
            _imports.cancel_after_import(self._install_in)
            self._waiting.clear()
            self._patches = [each for each in reversed(self._patches) if not _undo(each)][::-1]
        debug("removed the probes")

    def missing(self) -> list[str]:
        """The probes that have failed, and those whose module this release does not have."""
        self._catch_up()
        absent = {
            row.name
            for module, rows in list(self._waiting.items())
            if imported(module.partition(".")[0]).get("__version__") and module not in sys.modules
            for row in rows
            if not row.is_optional
        }
        return sorted(self._failed | absent)

    def _add(self, rows: Iterable[ProbeSpec]) -> None:
        in_place = {id(patch.row) for patch in self._patches}
        for row in rows:
            if id(row) not in in_place:
                if row.module not in self._waiting:
                    _imports.after_import(row.module, self._install_in)
                self._waiting.setdefault(row.module, []).append(row)
        self._catch_up()

    def _catch_up(self) -> None:
        """For the modules that were imported before our hook was there, or meanwhile."""
        for module in list(filter(imported, list(self._waiting))):
            self._install_in(module)

    def _install_in(self, module: str) -> None:
        with self._lock:
            for row in self._waiting.pop(module, ()):
                try:
                    if not row.backends or _keras.backend() in row.backends:
                        self._patch(row)
                except Exception as error:
                    raise_if_from_signal_handler(error)
                    if not row.is_optional:
                        self._report(row, error)
            _call_sites.learn_shapes(_call_sites.has_seen_async)

    def _patch(self, row: ProbeSpec) -> None:
        *classes, name = row.attribute.split(".")
        owner = sys.modules[row.module]
        for names in classes:
            owner = fields(owner)[next(filter(fields(owner).get, names.split("|")), names)]
        context = sys.modules.get("tensorflow.python.eager.context")
        # Made of built-in parts, so that no Python of ours runs in a call.
        is_eager = functools.partial(
            operator.attrgetter("_context._thread_local_data.is_eager"), context
        )
        probe = _native.Probe(
            getattr(owner, name),
            row.kind,
            row.subject,
            row.subjects,
            row.before and self._contained(row.before, row),
            row.after and self._contained(row.after, row),
            self._contained(_call_sites.capture_call_site, row) if row.looks else None,
            is_eager if row.only_eager else None,
            group=GROUPS.index(row.group),
            hidden_by=mask(*HIDDEN_INSIDE[row.group]),
            emits=_EMITS[row.emits] if row.kind else 0,
            counts_rows=row.kind in ("call", "predict"),
        )
        replaced = vars(owner).get(name)
        setattr(owner, name, probe)
        self._patches.append(_Patch(row, owner, name, probe, replaced))
        debug(f"installed a probe on {row.name}")

    def _contained(self, hook: Callable[..., object], row: ProbeSpec) -> Callable[..., object]:
        def contained(*arguments: object) -> object:
            try:
                return hook(*arguments)
            except Exception as error:
                self._report(row, error)
                return None

        return contained

    def _report(self, row: ProbeSpec, error: Exception) -> None:
        log_fault(f"probe {row.name}", f"cannot watch {row.name}", error)
        self._failed.add(row.name)


def _undo(patch: _Patch) -> bool:
    """False if something else has taken the probe's place."""
    if vars(patch.owner).get(patch.name) is not patch.probe:
        return False
    if patch.replaced is None:
        delattr(patch.owner, patch.name)
    else:
        setattr(patch.owner, patch.name, patch.replaced)
    return True
