"""Recovers the names of models that were loaded before the probes were in place.

No model keeps its path. A name is given only where other evidence leaves no doubt.
"""

import gc
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfmetrics._instrumentation import _callees, _lite
from tfmetrics._introspection._objects import fields, is_a
from tfmetrics._runtime._faults import ignoring
from tfmetrics._runtime._imports import imported

# A line of /proc/self/maps for a file that is mapped from its start, shared and read-only.
_MAPPED_FILE = re.compile(rb"^([0-9a-f]+)-\S+ r--s 0+ \S+ \S+ +(/.*?)(?: \(deleted\))?$", re.M)
_DEVICE = re.compile(rb"/dev/(?!shm/)")
_LITE_MAGIC, _LITE_MAGIC_OFFSET = b"TFL3", 4


def recover_names() -> None:
    _name_saved_models()
    if any(map(imported, _lite.INTERPRETERS)):
        files = _mapped_lite_files()
        only = files.pop() if len(files) == 1 else None
        _lite.name_earlier_interpreters(_callees.source_at(only))


def _name_saved_models() -> None:
    """TensorFlow's metrics have the number of loads, and the path of the latest."""
    if not (metrics := imported("tensorflow.python.saved_model.load").get("metrics")):
        return
    loads = sum(metrics.GetRead(write_version=version) for version in "12")
    if not (unseen := loads - _callees.saved_models.loads):
        return
    latest = _callees.source_at(metrics.GetReadPath())
    _callees.saved_models.note_unseen(loads, latest if loads == 1 else _callees.UNKNOWN_SOURCE)
    models = [dict(_callees.functions_in(root)) for root in _saved_model_roots()]
    models = [each for each in models if each and not any(map(_callees.is_named, each.values()))]
    # If one of them has been freed, it may have been the latest.
    newest = max(models, key=_load_order) if len(models) == unseen else None
    for functions in models:
        source = latest if functions is newest else _callees.UNKNOWN_SOURCE
        _callees.name_functions(source, functions.items())


def _saved_model_roots() -> Iterator[dict[str, Any]]:
    """The attributes of each loaded SavedModel. Each search of the heap takes about 25 ms."""
    kind = imported("tensorflow.python.saved_model.signature_serialization")["_SignatureMap"]
    if signatures := [each for each in gc.get_referrers(kind) if type(each) is kind]:
        for owner in gc.get_referrers(*signatures):
            attributes = fields(owner) if is_a(owner, "AutoTrackable") else owner
            if type(attributes) is dict and "graph_debug_info" in attributes:
                yield attributes


def _load_order(functions: dict[str, Any]) -> int:
    """A load gives each concrete function a new name, which ends in a serial number."""
    names = (
        os.fsdecode(concrete.name)
        for function in functions.values()
        for concrete in fields(function).get("concrete_functions", [function])
    )
    return min((int(name.rpartition("_")[2]) for name in names), default=0)


def _mapped_lite_files() -> set[bytes]:
    """An interpreter maps its file into memory.

    The files themselves are not opened, since closing one would release the program's locks on it.
    """
    with ignoring(OSError), open("/proc/self/mem", "rb", buffering=0) as memory:
        return {
            path
            for start, path in _MAPPED_FILE.findall(Path("/proc/self/maps").read_bytes())
            if not _DEVICE.match(path)
            and os.pread(memory.fileno(), 4, int(start, 16) + _LITE_MAGIC_OFFSET) == _LITE_MAGIC
        }
    return set()
