"""prometheus_client, without importing it for the host.

It reads PROMETHEUS_MULTIPROC_DIR and its other variables once, at its import, and a script may set
them just before its own. So until the host has imported it we use a copy under another name.
"""

import importlib.util
import sys
from typing import Any

from tfmetrics._host import _fork
from tfmetrics._host._imports import imported

_NAME = "prometheus_client"
_COPY = "tfmetrics._prometheus_client"


def client() -> Any:
    """Call it first in the caller's thread, since ours import nothing."""
    if imported(_NAME):
        return sys.modules[_NAME]
    with _fork.fork_lock:  # also the lock among threads
        if _COPY not in sys.modules:
            _load_copy()
        return sys.modules[_COPY]


def _load_copy() -> None:
    found = importlib.util.find_spec(_NAME)
    spec = found and importlib.util.spec_from_file_location(_COPY, found.origin)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"No module named {_NAME!r}", name=_NAME)
    sys.modules[_COPY] = copy = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(copy)
    except BaseException:
        del sys.modules[_COPY]
        raise
