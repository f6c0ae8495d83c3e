"""Detects that an app with `router()` runs in several worker processes."""

import contextlib
import os
import re
from pathlib import Path

from tfmetrics._runtime._faults import warn_once

_LISTENING = {
    "tcp": r"(?m)^ *\S+ \S+ \S+ 0A(?: +\S+){5} +(\d+)",
    "tcp6": r"(?m)^ *\S+ \S+ \S+ 0A(?: +\S+){5} +(\d+)",
    "unix": r"(?m)^\S+ \S+ \S+ 00010000 \S+ \S+ +(\d+)",
}


def warn_if_there_are_any() -> None:
    """Looks for sibling processes that share a listening socket, which works for any server."""
    parent = os.getppid()
    own = _sockets(os.getpid())
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    siblings = [pid for pid in pids if pid != os.getpid() and _parent_of(pid) == parent]
    if (shared := own & set().union(*map(_sockets, siblings))) and shared & _listening():
        warn_once(
            "workers",
            "this app runs in several worker processes, so each scrape of router() may reach a "
            "different one, and counters will jump. Call tfmetrics.start(directory=...) in each "
            "worker, and scrape `tfmetrics serve`.",
        )


def _parent_of(pid: int) -> int | None:
    with contextlib.suppress(OSError):
        return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    return None


def _sockets(pid: int) -> set[str]:
    inodes = set()
    with contextlib.suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                inodes |= set(re.findall(r"^socket:\[(\d+)]", os.readlink(link)))
    return inodes


def _listening() -> set[str]:
    inodes = set()
    for table, pattern in _LISTENING.items():
        with contextlib.suppress(OSError):
            inodes |= set(re.findall(pattern, Path(f"/proc/net/{table}").read_text("latin-1")))
    return inodes
