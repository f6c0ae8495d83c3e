"""Puts the probes of the table in place, as the host imports their modules."""

import functools
import operator
import sys
import types
from collections.abc import Callable

from tfmetrics._host import _event_queue, _fork, _stacks
from tfmetrics._host._faults import describe, warn_once
from tfmetrics._host._imports import after_import, imported, load_module
from tfmetrics._host._objects import fields
from tfmetrics._model._events import Event
from tfmetrics._probes import _keras, _shapes, _site
from tfmetrics._probes._row import Row
from tfmetrics._probes._switches import GROUPS, mask, switch
from tfmetrics._probes._table import HIDDEN_INSIDE, TABLE

_EMITS = {"before": 1, "after": 2, "door": 3}
_ON_DEMAND = ("notes", "result", "assign", "values")

_lock = _fork.Lock()
_waiting: dict[str, list[Row]] = {}  # by module
_failed: set[str] = set()


@functools.cache
def install() -> None:
    """Imports none of the modules. Until `record`, the probes only take notes."""
    native = load_module("tfmetrics._host._probe")  # built only on Linux
    class_name = vars(type)["__name__"].__get__  # past any metaclass
    native.connect(_event_queue.events, Event, _shapes.getters, class_name, types.MethodType)
    switch(True, "notes")
    for row in TABLE:
        _waiting.setdefault(row.module, []).append(row)
    for module in list(_waiting):
        after_import(module, functools.partial(_install_in, module))
    catch_up()


def record(is_on: bool) -> None:
    """Events are made only while a thread of ours works them off."""
    switch(is_on, *(group for group in GROUPS if group not in _ON_DEMAND))
    switch(is_on and _site.has_seen_async, "result")
    if not is_on:
        switch(False, "assign", "values")


def catch_up() -> None:
    """For the modules that were imported before our hook was there, or meanwhile."""
    for module in list(filter(imported, list(_waiting))):
        _install_in(module)


def missing() -> list[str]:
    """The probes that have failed, and those whose module this release does not have."""
    catch_up()
    absent = {
        f"{module}.{row.attribute}"
        for module, rows in list(_waiting.items())
        if imported(module.partition(".")[0]).get("__version__") and module not in sys.modules
        for row in rows
        if not row.is_optional
    }
    return sorted(_failed | absent)


def _install_in(module: str) -> None:
    with _lock:
        for row in _waiting.pop(module, ()):
            try:
                _install(row)
            except Exception as error:
                if not row.is_optional:
                    _report(row, error)
        _shapes.learn(_site.has_seen_async)


def _install(row: Row) -> None:
    if row.backends and _keras.backend() not in row.backends:
        return
    *classes, name = row.attribute.split(".")
    owner = sys.modules[row.module]
    for names in classes:
        owner = fields(owner)[next(filter(fields(owner).get, names.split("|")), names)]
    context = sys.modules.get("tensorflow.python.eager.context")
    # Made of built-in parts, so that no Python of ours runs in a call.
    is_eager = functools.partial(
        operator.attrgetter("_context._thread_local_data.is_eager"), context
    )
    probe = sys.modules["tfmetrics._host._probe"].Probe(
        getattr(owner, name),
        row.kind,
        row.subject,
        row.subjects,
        row.before and _contained(row.before, row),
        row.after and _contained(row.after, row),
        _contained(_site.look, row) if row.looks else None,
        is_eager if row.only_eager else None,
        group=GROUPS.index(row.group),
        hidden_by=mask(*HIDDEN_INSIDE[row.group]),
        emits=_EMITS[row.emits] if row.kind else 0,
        counts_rows=row.kind in ("call", "predict"),
    )
    setattr(owner, name, probe)


def _contained(hook: Callable[..., object], row: Row) -> Callable[..., object]:
    def contained(*arguments: object) -> object:
        try:
            return hook(*arguments)
        except Exception as error:
            if _stacks.is_the_hosts(error):
                raise
            _report(row, error)
            return None

    return contained


def _report(row: Row, error: Exception) -> None:
    _failed.add(name := f"{row.module}.{row.attribute}")
    warn_once(f"probe {name}", f"cannot watch {name}: {describe(error)}")
