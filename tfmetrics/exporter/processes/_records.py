"""Keeps the workers that ended badly as files in the directory, for a `serve` that restarts."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterable
from pathlib import Path

from tfmetrics._host._faults import log_fault
from tfmetrics.exporter.processes._fate import Worker


class Records:
    def __init__(self, directory: str) -> None:
        self._directory = Path(directory)
        self._written: dict[Path, object] = {}  # the state of each worker in its file

    def read(self) -> list[Worker]:
        workers = []
        for path in self._directory.glob("*.ended"):
            try:
                worker = Worker(**json.loads(path.read_bytes()))
                if self._path(worker) == path and worker.has_ended_badly:
                    workers.append(worker)
                    self._written[path] = _state(worker)
            except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
                log_fault(f"record {path}", f"cannot read {path}", error)
        return sorted(workers, key=lambda each: each.met)

    def update(self, workers: Iterable[Worker]) -> None:
        """Keeps these, and no others."""
        kept = {self._path(each): each for each in workers}
        for path in self._written.keys() - kept.keys():
            with contextlib.suppress(OSError):
                path.unlink()
        for path, worker in kept.items():
            if self._written.get(path) != _state(worker):
                _write(path, worker)
        self._written = {path: _state(worker) for path, worker in kept.items()}

    def _path(self, worker: Worker) -> Path:
        return self._directory / f"{worker.number:d}-{worker.met * 1000:.0f}.ended"


def _state(worker: Worker) -> object:
    """What can still change once a worker is gone."""
    return worker.fate, worker.heard, worker.replaced, worker.is_of_earlier_run


def _write(path: Path, worker: Worker) -> None:
    draft = path.with_suffix(f".{os.getpid()}")
    try:
        draft.write_text(json.dumps(vars(dataclasses.replace(worker, compared=None))))
        os.replace(draft, path)
    except OSError as error:
        log_fault("records", "cannot keep the end of a worker", error)
