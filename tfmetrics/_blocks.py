"""`tfmetrics.watch()`, and the comparison of its results."""

import os
from typing import TypeAlias

from tfmetrics import _wiring
from tfmetrics._block_watching import BlockWatcher
from tfmetrics._introspection import _exit, _source_code
from tfmetrics._report import _files, _notebook
from tfmetrics._report._cell_output import CellOutput
from tfmetrics._report._compare import Comparison, SavedRun
from tfmetrics._runtime._faults import log_fault
from tfmetrics._session import current
from tfmetrics._types import _notebook_cells
from tfmetrics._types._ending import Ending
from tfmetrics._types._errors import ConfigError, Error, WrongTypeError
from tfmetrics._types._status import Json, Status
from tfmetrics.exporter import _status_json


class Block:
    """What `watch()` returns: a context manager that measures its block."""

    def __init__(self, *, show: bool = True) -> None:
        self._show = show
        self._pid: int | None = None  # of the process that has entered it
        self._watcher: BlockWatcher | None = None  # while the block runs
        self._output: CellOutput | None = None
        self._final: Status | None = None

    def __enter__(self) -> "Block":
        if self._pid is not None:
            raise ConfigError("this block has been entered before. Call watch() for each block.")
        self._pid = os.getpid()
        try:
            self._begin()
        except BaseException as error:
            self._close()
            if not isinstance(error, Exception):
                raise
            log_fault("block", "cannot measure a block", error)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._pid != os.getpid():  # a forked child, which must not write to its parent's cell
            return
        try:
            if self._watcher:
                current().watcher().catch_up()
                self._watcher.read_now()
                ending = _exit.at_close() if error_type else Ending("exit", "success")
                self._final = self._watcher.status(_wiring.run(), ending, _wiring.mutes())
        except Exception as error:
            log_fault("block", "cannot measure a block", error)
        finally:
            self._close()

    @property
    def status(self) -> Status:
        """The status of this block alone. It no longer changes once the block has ended."""
        watcher = self._watcher  # first, since another thread may be ending the block
        if self._final:
            return self._final
        if self._pid is None:
            raise ConfigError("this block has not begun. Use `with tfmetrics.watch() as block:`.")
        if self._pid != os.getpid():
            raise ConfigError("this block began before a fork, and is measured in the parent.")
        if watcher is None:
            raise Error("this block was not measured. See the log for the reason.")
        return watcher.status(_wiring.run(), None, _wiring.mutes())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the status as a report: JSON if `path` ends in .json, and otherwise HTML."""
        if not isinstance(path, str | os.PathLike):
            raise WrongTypeError(f"path={path!r}: expected the name of a file")
        name, status = os.fsdecode(path), self.status.as_json()
        report = _status_json.alone({**status, "seconds_observed": status["wall_seconds"]})
        content = _files.encode(report, name)
        try:
            with open(os.path.expanduser(name), "wb") as file:
                file.write(content)
        except OSError as error:
            raise ConfigError(f"cannot write {name}: {error.strerror}") from None

    def __repr__(self) -> str:
        return repr(self.status) if self._has_status() else "<tfmetrics.Block without a status>"

    def _repr_html_(self) -> str | None:
        return self.status._repr_html_() if self._has_status() else None

    def _has_status(self) -> bool:
        return bool(self._final or (self._watcher and self._pid == os.getpid()))

    def _begin(self) -> None:
        session, shell = current(), _notebook_cells.shell()
        watcher = session.watch()
        if shell:
            _source_code.forget()  # a module may have been edited and reloaded
        if shell and self._show and not session.settings.is_disabled:
            self._output = CellOutput(shell)  # first, so that its time is not the block's
        self._watcher = watcher.begin_block()
        self._watcher.read_now()
        if self._output:
            self._output.follow(lambda: self.status, session.threads, lambda: watcher.is_running)

    def _close(self) -> None:
        watcher, output, self._watcher, self._output = self._watcher, self._output, None, None
        if watcher:
            current().watcher().end_block(watcher)
        if output:
            output.finish(self._final)


def watch(*, show: bool = True) -> Block:
    """`with tfmetrics.watch() as block:` measures that block alone, and gives `block.status`.

    In a notebook, the status appears under the cell and updates itself, unless `show` is False.
    """
    if not isinstance(show, bool):
        raise WrongTypeError(f"show={show!r}: expected True or False")
    return Block(show=show)


Comparable: TypeAlias = Block | Status | str | os.PathLike[str]


class Differences:
    """What `compare()` returns. Its text is that of the command `tfmetrics compare`."""

    def __init__(self, old: SavedRun, new: SavedRun) -> None:
        self._comparison = Comparison(old, new)
        self._per_step = {"old": old.per_step, "new": new.per_step}

    def as_json(self) -> Json:
        """Returns the comparison with the keys of `tfmetrics compare --json`."""
        return self._comparison.as_json()

    def __repr__(self) -> str:
        return "\n".join(self._comparison.lines())

    def _repr_html_(self) -> str:
        return _notebook.of_comparison(repr(self), self._per_step if self._comparison.step else {})


def compare(old: Comparable, new: Comparable) -> Differences:
    """What changed between two results. Each is a block, a status or the path of a report."""
    return Differences(_run_of(old, "old"), _run_of(new, "new"))


def _run_of(result: Comparable, name: str) -> SavedRun:
    if isinstance(result, str | os.PathLike):
        return SavedRun.read(os.path.expanduser(os.fsdecode(result)))
    if not isinstance(result, Block | Status):
        raise WrongTypeError(
            f"{name}: expected the result of watch() or status(), or the path of a report, not "
            f"the {type(result).__name__} given"
        )
    status = result.status if isinstance(result, Block) else result
    return SavedRun._of(f"the {name} result", status.as_json())
