"""The directory that workers share with `tfmetrics serve`, and the protocol between them.

Worker N holds the lock on N.lock and listens on N.sock. Each connection carries one exchange:

    tfmetrics <version> <subject>\\n                    from serve
    tfmetrics <version> <size in bytes>\\n<body>        from the worker

A body begins with a line that gives its `Sender`. A worker answers an unknown subject with an empty
body.

It answers "end" twice, without that line: immediately with its pid, and with its final status when
it exits. If the connection breaks between the two answers, the worker was killed. An earlier break
proves nothing, because the worker may have just exited.
"""

import contextlib
import json
import os
import socket
import struct
import urllib.parse
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from tfmetrics._runtime._descriptors import Descriptor
from tfmetrics._types._errors import ConfigError
from tfmetrics.exporter.exposition._text import Format
from tfmetrics.exporter.http._views import View

GREETING = b"tfmetrics 3 "  # increase the version when `serve` needs more from its workers
END = b"end"
MAX_REQUEST_BYTES = 4096
_ORIGIN = b"# sender "
_LATEST_ANSWER_SECONDS = 60  # a larger difference means that the clock was set back
_SUBJECTS = {
    b"text": View(Format.TEXT),
    b"openmetrics": View(Format.OPENMETRICS),
    b"status": View("status"),
    b"detail": View("detail"),
    b"pulse": View("heartbeat"),
}


class Sender(NamedTuple):
    """Which process gave an answer, and when. Times are Unix timestamps."""

    pid: int
    joined_at: float  # it tells apart two processes with the same pid
    parent_pid: int
    labels: Mapping[str, str]
    at: float

    def is_same_process(self, other: "Sender") -> bool:
        return (self.pid, self.joined_at) == (other.pid, other.joined_at)

    def is_overtaken_by(self, other: "Sender") -> bool:
        """Whether an answer that has arrived before this one is newer."""
        return 0 < other.at - self.at < _LATEST_ANSWER_SECONDS


class WorkerAnswer(NamedTuple):
    """A worker's metrics or status."""

    sender: Sender
    body: bytes

    def encode(self) -> bytes:
        return b"%s%s\n%s" % (_ORIGIN, json.dumps(self.sender).encode(), self.body)

    @classmethod
    def decode(cls, data: bytes) -> "WorkerAnswer":
        first_line, _, body = data.partition(b"\n")
        return cls(Sender(*json.loads(first_line.removeprefix(_ORIGIN))), body)


def subject_of(view: View) -> bytes:
    if view.search:
        return b"search " + urllib.parse.quote(view.search).encode()
    return next(subject for subject, each in _SUBJECTS.items() if each == view)


def view_of(subject: bytes) -> View | None:
    if subject.startswith(b"search "):
        return View("detail", search=urllib.parse.unquote(subject.removeprefix(b"search ")))
    return _SUBJECTS.get(subject)


def prepare(directory: str) -> Path:
    """Creates the directory if needed, and checks that no other user can write to it."""
    try:
        os.makedirs(directory, mode=0o700, exist_ok=True)
        status = os.stat(directory)
    except OSError as error:
        reason = "not a directory" if isinstance(error, FileExistsError) else error.strerror
        raise ConfigError(f"directory={directory!r}: {reason}") from None
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise ConfigError(
            f"directory={directory!r}: other users can write to it, so they could inject "
            "metrics; use a new directory inside it, or one that you own with mode 700"
        )
    return Path(directory)


def lock_path(directory: Path, number: int) -> Path:
    return directory / f"{number}.lock"


def socket_path(directory: Path, number: int) -> Path:
    return directory / f"{number}.sock"


@contextlib.contextmanager
def short_address(path: Path) -> Iterator[str]:
    """Yields a short path to the socket, because a socket's address is limited to 107 bytes."""
    with contextlib.closing(Descriptor.open(path.parent, os.O_PATH | os.O_DIRECTORY)) as parent:
        yield f"/proc/self/fd/{parent.fileno()}/{path.name}"


def is_own_user(connection: socket.socket) -> bool:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    _, uid, _ = struct.unpack("iII", credentials)
    return bool(uid == os.geteuid())
