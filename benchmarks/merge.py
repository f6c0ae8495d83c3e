"""`tfmetrics serve` over 64 workers, each with the registry of a Keras job."""

import multiprocessing
import re
import socket
import subprocess
import sys
import tempfile
import time
from multiprocessing.synchronize import Barrier

import tfmetrics
from benchmarks import measure
from benchmarks.job import Job
from benchmarks.measure import report
from tfmetrics.exporter.workers._protocol import GREETING
from tfmetrics.keras import MetricsCallback

WORKERS = 64


def work(directory: str, barrier: Barrier) -> None:
    with tfmetrics.start(directory=directory):
        barrier.wait(300)
        barrier.wait(300)


def one_by_one(directory: str) -> None:
    """Straight from their sockets, which is cheaper than HTTP."""
    for number in range(WORKERS):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(f"{directory}/{number}.sock")
            connection.sendall(GREETING + b"openmetrics\n")
            assert connection.makefile("rb").read().endswith(b"# EOF\n")


def main(directory: str) -> None:
    Job().step_rate(10, MetricsCallback())
    tfmetrics.render()
    context = multiprocessing.get_context("fork")  # 64 imports of TensorFlow would not fit
    barrier = context.Barrier(WORKERS + 1)
    for _ in range(WORKERS):
        context.Process(target=work, args=(directory, barrier), daemon=True).start()
    barrier.wait(300)

    command = [sys.executable, "-m", "tfmetrics", "serve", f"--directory={directory}", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as serve:
        try:
            assert serve.stdout
            port = int(re.findall(r":(\d+)/", serve.stdout.readline())[0])
            response = measure.fetch(port, {})
            assert len(re.findall(rb'source="registry"} 1', response)) == WORKERS
            merged, serial = measure.interleaved(
                15, lambda: measure.fetch(port), lambda: one_by_one(directory)
            )
            detail = f"{merged * 1e3:.0f} / {serial * 1e3:.0f} ms, {len(response) / 1e6:.1f} MB"
            report("merged scrape / 64 responses one by one", merged / serial, detail, most=2)
            with measure.scrapers(port, 16, 0) as responses:
                time.sleep(10)
            peak, detail = measure.resident(serve.pid, "VmHWM"), f"{responses[0]} responses"
            report("MiB resident in serve, at its peak under 16 scrapers", peak, detail, most=100)
        finally:
            serve.terminate()
    barrier.wait(300)


with tempfile.TemporaryDirectory() as folder:
    main(folder)
