"""Detects that an app with `router()` is one of a server's worker processes."""

import contextlib
import os
import re
from pathlib import Path

_TCP_STATE_AND_INODE = r"(?m)^ *\S+ \S+ \S+ (\w\w)(?: +\S+){5} +(\d+)"
_TCP_LISTENING = "0A"
_UNCONNECTED_UNIX_STREAM = r"(?m)^\S+ \S+ \S+ \S+ 0001 01 +(\d+)"


def shared_listener() -> str | None:
    """The inode of a server socket that the parent or a sibling has too. It suits any server."""
    if not (own := _sockets(os.getpid())):
        return None
    parent = os.getppid()
    # A master that runs as root hides its descriptors from its workers.
    others = _sockets(parent) or set().union(*map(_sockets, _children_of(parent) - {os.getpid()}))
    return min(_server_sockets(own & others), default=None) if own & others else None


def _children_of(parent: int) -> set[int]:
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return {pid for pid in pids if _parent_of(pid) == parent}


def _parent_of(pid: int) -> int | None:
    with contextlib.suppress(OSError):
        return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    return None


def _sockets(pid: int) -> set[str]:
    inodes = set()
    with contextlib.suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                if int(link.name) > 2:  # a supervisor may give all its jobs one socket as stdout
                    inodes |= set(re.findall(r"^socket:\[(\d+)]", os.readlink(link)))
    return inodes


def _server_sockets(inodes: set[str]) -> set[str]:
    """uvicorn's socket listens only after the app has started. Until then, no table lists it."""
    tcp, unix = _tables("tcp", "tcp6"), _tables("unix")
    rows = re.findall(_TCP_STATE_AND_INODE, tcp)
    servers = {inode for state, inode in rows if state == _TCP_LISTENING}
    servers |= set(re.findall(_UNCONNECTED_UNIX_STREAM, unix))
    listed = {*tcp.split(), *unix.split(), *_tables("udp", "udp6", "netlink").split()}
    return (inodes & servers) or (inodes - listed)


def _tables(*names: str) -> str:
    text = ""
    for name in names:
        with contextlib.suppress(OSError):
            text += Path(f"/proc/net/{name}").read_text("latin-1")
    return text
