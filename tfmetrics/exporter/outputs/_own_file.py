"""An output file that only this process writes, and that is replaced atomically."""

import contextlib
import os
from pathlib import Path

from tfmetrics._runtime._descriptors import Descriptor
from tfmetrics._runtime._rank import rank
from tfmetrics._types._errors import ConfigError
from tfmetrics.exporter.workers._slots import Slot, lowest_free


class OwnFile:
    """A locked file name, derived from the requested one.

    A single process writes job.prom, and a worker with a rank writes job.worker-1.prom. If that
    file is in use, the name gets the lowest free number: job.1.prom. With a `mark`, such as the
    pid, it becomes job.MARK.prom instead, and then job.MARK-2.prom.
    """

    def __init__(self, option: str, path: str, mark: str = "") -> None:
        self._given, self._mark = Path(path), mark
        self._stem = self._given.stem
        if rank() not in ("", "0"):
            self._stem += f".{rank()}"
        if self._given.is_dir():
            raise ConfigError(f"{option}={path!r}: that is a directory")
        try:
            self._claim()
        except OSError as error:
            raise ConfigError(
                f"{option}={path!r}: cannot write in {self._given.parent}: {error.strerror}"
            ) from None

    def _path_of(self, number: int) -> Path:
        if number == 0:
            ending = ""
        elif not self._mark:
            ending = f".{number}"
        else:
            ending = f".{self._mark}" if number == 1 else f".{self._mark}-{number}"
        return self._given.with_name(self._stem + ending + self._given.suffix)

    def _claim(self, *preferred: int) -> None:
        def lock(number: int) -> Slot:
            return Slot(number, self._given.with_name(f".{self._path_of(number).name}.lock"))

        self._slot = lowest_free(lock, preferred)
        self.path = self._path_of(self._slot.number)

    def renew(self) -> None:
        """Claims the file again if its lock was removed. `path` changes if it is taken by now."""
        if not self._slot.is_held():
            self._slot.release()
            self._claim(self._slot.number)

    def replace(self, content: bytes) -> None:
        draft = self.path.with_name(f".{self.path.name}.new")  # node_exporter reads only *.prom
        try:
            draft.unlink(missing_ok=True)
            file = Descriptor.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
            with contextlib.closing(file), open(file.fileno(), "wb", closefd=False) as stream:
                stream.write(content)
            os.replace(draft, self.path)
        finally:
            draft.unlink(missing_ok=True)

    def close(self) -> None:
        self._slot.release()
