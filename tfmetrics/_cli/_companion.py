"""The process beside `run --children`, which serves the program's workers and sums them up."""

import contextlib
import os
import shutil
import signal
import time
from pathlib import Path

from tfmetrics._cli import _last_wait, _serve
from tfmetrics._host._faults import describe, say
from tfmetrics._model._errors import AddressError
from tfmetrics.exporter.http import _web_config
from tfmetrics.exporter.options._options import Options
from tfmetrics.exporter.processes._totals import Totals

_LOOK_SECONDS = 0.1  # between two looks at the program


class Companion:
    """Of the process that makes it, and ends when that one does.

    It is no child of that process, whose program may wait for all its children. Nor is it in that
    one's group, so it serves on while the program deals with a Ctrl-C.
    """

    def __init__(self, options: Options, removes_directory: bool) -> None:
        self._options, self._removes_directory = options, removes_directory
        self._access = _web_config.load(options.web_config)
        self._totals = Totals(os.getpid(), time.time())
        self.sign = Path(options.directory, f"program-{os.getpid()}").absolute()

    def start(self) -> None:
        """Returns once it serves, or has said why it cannot."""
        program = os.open("/proc/self/stat", os.O_RDONLY)  # unlike a pid, it is never another's
        waiting, ready = os.pipe()
        if (between := os.fork()) == 0:
            try:
                os.setsid()
                if os.fork() == 0:
                    _let_go_of_descriptors(but={2, program, ready})
                    self._accompany(program, ready)
            finally:
                os._exit(0)
        os.close(ready)
        os.read(waiting, 1)
        with contextlib.suppress(ChildProcessError):  # if SIGCHLD is ignored
            os.waitpid(between, 0)
        os.close(waiting)
        os.close(program)

    def _accompany(self, program: int, ready: int) -> None:
        renamed = Path(f"{self.sign}{_last_wait.SUFFIX}")
        with contextlib.ExitStack() as at_end:
            at_end.callback(renamed.unlink, missing_ok=True)
            at_end.callback(self.sign.unlink, missing_ok=True)
            if self._removes_directory:
                at_end.callback(shutil.rmtree, self._options.directory, ignore_errors=True)
            at_end.callback(self._sum_up)
            try:
                serving = _serve.serving(self._options, self._access, self._totals)
                say(f"serving {at_end.enter_context(serving)}")
                renamed.unlink(missing_ok=True)  # of a killed run that had the same pid
                self.sign.touch()
            except Exception as error:
                reason = error.strerror if isinstance(error, AddressError) else describe(error)
                say(f"{reason}; the program runs without it")
            os.close(ready)
            while _is_alive(program) and not os.path.exists(renamed):
                if signal.sigtimedwait(_serve.ENDINGS, _LOOK_SECONDS):
                    break

    def _sum_up(self) -> None:
        for line in self._totals.lines():
            say(line)


def _let_go_of_descriptors(but: set[int]) -> None:
    """Or a pipe or a socket that the program has closed would stay open."""
    null = os.open(os.devnull, os.O_RDWR)
    for number in set(map(int, os.listdir("/proc/self/fd"))) - but:
        os.dup2(null, number)


def _is_alive(stat_file: int) -> bool:
    try:
        state = os.pread(stat_file, 1024, 0).rpartition(b")")[2].split()[0]
    except ProcessLookupError:
        return False
    return state != b"Z"  # it has ended, and its parent may be waiting for our stderr to close
