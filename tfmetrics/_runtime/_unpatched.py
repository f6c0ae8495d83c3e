"""The original versions of the standard library objects that gevent and eventlet patch.

tfmetrics uses OS threads whether the program patches before or after it starts. As greenlets, they
would share the program's thread, with its signals and its running event loop.
"""

import _thread
import os
import select
import socket
import sys
import threading
import time
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tfmetrics._runtime._imports import imported


def _original(module: ModuleType, name: str) -> Any:
    if (patcher := sys.modules.get("eventlet.patcher")) and patcher.already_patched:
        return getattr(patcher.original(module.__name__), name)
    monkey = sys.modules.get("gevent.monkey")
    return monkey.get_original(module.__name__, name) if monkey else getattr(module, name)


start_new_thread = _original(_thread, "start_new_thread")
get_ident: Callable[[], int] = _original(_thread, "get_ident")
allocate_lock: Callable[[], _thread.LockType] = _original(_thread, "allocate_lock")
sleep: Callable[[float], None] = _original(time, "sleep")
# Windows has no poll(), but must still import this module to report that it is unsupported.
poll: "Callable[[], select.poll]" = os.name != "nt" and _original(select, "poll")  # type: ignore[assignment]  # see above

if TYPE_CHECKING:
    Socket = socket.socket
else:
    Socket = _original(socket, "socket")


def kernel_id(thread: int, main_thread: int) -> int | None:
    """None for a thread that the threading module does not know."""
    if thread == main_thread:
        return os.getpid()
    listed = vars(threading)["_active"].get(thread)
    return vars(listed).get("_native_id") if listed else None  # a property could be the program's


def unlist_thread() -> None:
    """Removes the current thread's dummy entry from the threading module.

    Creating a log record adds such an entry for an unknown thread, and the program could not join
    it.
    """
    listed = vars(threading)["_active"]
    if type(listed.get(get_ident())).__name__ == "_DummyThread":
        del listed[get_ident()]


def destroy_gevent_hub() -> None:
    """Destroys the current thread's gevent hub. Call it when a tfmetrics thread ends.

    gevent creates a hub for each thread that uses its TLS or its locks, and never closes the hub's
    descriptors.
    """
    hubs = imported("gevent._hub_local")
    if hubs and (hub := hubs["get_hub_if_exists"]()):
        hub.destroy(destroy_loop=True)
