"""The file that each worker leaves in the directory, with its last counts and why it exited.

A worker writes it before it gives up its number. So whoever has heard from the next worker with
that number also finds the note, however briefly the worker lived.
"""

import json
import os
from pathlib import Path
from typing import NamedTuple

from tfmetrics._runtime import _clock
from tfmetrics._runtime._descriptors import Descriptor
from tfmetrics._runtime._faults import ignoring, log_fault
from tfmetrics._types._status import Json
from tfmetrics.exporter.workers import _protocol
from tfmetrics.exporter.workers._protocol import Sender

CAUSES = ("finished", "failed", "killed")
READER_FILE = "traffic.json"  # it exists once `serve` has run in the directory
_MAX_NOTES = 200  # they pile up only while `serve` is down


class ExitNote(NamedTuple):
    """Of a killed worker, only the number is known."""

    number: int
    cause: str
    sender: Sender | None = None
    status: Json | None = None
    page: str = ""  # in the text format


def is_wanted(directory: Path) -> bool:
    return (directory / READER_FILE).exists() and len(waiting(directory)) < _MAX_NOTES


def waiting(directory: Path) -> list[Path]:
    """The notes that nobody has taken yet, the oldest first."""
    with ignoring(FileNotFoundError):
        return sorted(directory / name for name in os.listdir(directory) if name.endswith(".exit"))
    return []


def write(directory: Path, note: ExitNote) -> None:
    replace_file(directory / f"{_clock.wall_time():.6f}-{note.number}.exit", json.dumps(note))


def take(path: Path) -> ExitNote | None:
    """Reads a note and deletes it."""
    try:
        data = path.read_bytes()
        path.unlink()
        number, cause, sender, status, page = json.loads(data)
        return ExitNote(number, cause, sender and Sender(*sender), status, page)
    except (OSError, ValueError, TypeError) as error:
        log_fault("exit note", f"cannot read {path}", error)
        return None


def remove_dead_socket(directory: Path, number: int) -> None:
    """Only a killed worker leaves its socket. Hold the number's lock, so that it counts once."""
    try:
        _protocol.socket_path(directory, number).unlink()
    except FileNotFoundError:
        return
    with ignoring(OSError):
        if is_wanted(directory):
            write(directory, ExitNote(number, "killed"))


def replace_file(path: Path, text: str) -> None:
    """Readers never see a partial file."""
    draft = path.with_name(f".{path.name}.draft")
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
    file = Descriptor.open(draft, flags, 0o600)
    try:
        with open(file.fileno(), "wb", closefd=False) as stream:
            stream.write(text.encode())
        os.replace(draft, path)
    finally:
        file.close()
        draft.unlink(missing_ok=True)
