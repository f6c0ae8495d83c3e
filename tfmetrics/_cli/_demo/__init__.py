"""`tfmetrics demo`: a real training job or service to look at."""

import os
import signal
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from tfmetrics import _serving
from tfmetrics._cli import _launch
from tfmetrics._session import current
from tfmetrics.reader import _registry


def run(options: dict[str, Any], scenario: str, seconds: float) -> None:
    """Runs the scenario for `seconds` after TensorFlow is imported, or until a signal arrives."""
    interrupted = threading.Event()

    def interrupt(number: int, frame: object) -> None:
        interrupted.set()
        signal.signal(number, signal.SIG_DFL)  # a second signal ends the process at once

    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, interrupt)

    server = _serving.start(**options)  # it is closed at exit, when the outcome is known
    if server.url:
        print(f"Metrics:     {server.url}")
        print(f"Status page: {server.url.removesuffix('metrics')}")
    doing = "Calling a SavedModel" if scenario == "service" else "Training a small Keras model"
    print(f"{doing} (scenario: {scenario}). Press Ctrl-C to stop.", flush=True)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    _registry.load()
    from tfmetrics._cli._demo import job, service

    current().at_end(_launch.say_summary)
    deadline = time.monotonic() + seconds

    def should_stop() -> bool:
        return interrupted.is_set() or time.monotonic() > deadline

    with tempfile.TemporaryDirectory() as folder:
        if scenario == "service":
            service.serve(Path(folder), should_stop)
        else:
            job.train(Path(folder), scenario, should_stop)
