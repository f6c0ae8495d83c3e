"""Jobs whose memory grows, one for each kind, and jobs whose memory only seems to."""

import collections
import ctypes
import itertools
import multiprocessing
import os
import sys
import tempfile
import threading
import time

import numpy as np
import tensorflow as tf
from cases import job
from parts import FOREVER, ROWS, keras, main, model_of, rows, step_of

import tfmetrics

MIB = 2**20
_step = step_of(0.2)


def _steps(count=FOREVER):
    """Yields the number of each step, five times a second."""
    for number in tfmetrics.steps(range(count)):
        _step(ROWS[0])
        yield number


@job(
    expect="memory_growth",
    says="tensors, arrays",
    fixes=("numbers", "latest"),
    flags=("--trace-memory",),
    seconds=130,
)
def activations_kept_as_tensors(fix):
    kept, history = collections.deque(maxlen=10 if fix == "latest" else None), []
    for number in _steps():
        history.append(tf.constant(number) if not fix else number)  # as many tensors, but tiny
        activations = tf.fill([200_000], 0.5)  # here
        kept.append(float(activations[0]) if fix == "numbers" else activations)


@job(
    expect="memory_growth",
    says="small Python objects",
    fixes=("latest",),
    flags=("--trace-memory",),
    seconds=130,
)
def log_of_every_sample(fix):
    log = collections.deque(maxlen=1000 if fix else None)
    for _ in _steps():
        batch = np.ones(MIB // 2)  # larger than the leak, but freed at the next step
        log.extend(map(bytes, [440] * 600))  # here
        batch[0] = 0


@job(
    expect="memory_growth",
    says="in steps",
    fixes=("latest",),
    flags=("--trace-memory",),
    seconds=140,
)
def predictions_kept_after_each_epoch(fix):
    kept = collections.deque(maxlen=1 if fix else None)
    while True:
        buffer = []
        for _ in _steps(35):
            buffer.append(np.ones(MIB // 2))  # 140 MiB by the end of an epoch
        kept.append(np.ones(4 * MIB))  # here


@job(expect="memory_growth", says="models that pile up", fixes=("reuse", "drop"), seconds=110)
def every_candidate_model_is_kept(fix):
    models = []
    for _ in itertools.count():
        if fix == "drop":
            models.clear()
            keras.backend.clear_session()
        if not models or fix != "reuse":
            models.append(model_of(0.2, keras.layers.Dense(1500), keras.layers.Dense(1500)))
        models[-1].fit(rows(25), verbose=0)


@job(
    expect="memory_growth", also="retracing", says="keeps retracing", fixes=("tensor",), seconds=100
)
def table_baked_into_each_trace(fix):
    table = np.random.default_rng(0).random(MIB // 4)

    @tf.function
    def look_up(position):
        return tf.gather(table, position)

    for number in _steps():
        if number % 10 == 0:
            look_up(tf.constant(number) if fix else number)  # here


def _load(connection, fix):
    decoded = collections.deque(maxlen=10 if fix else None)
    while connection.recv():
        decoded.append(np.ones(100_000))


@job(expect="memory_growth", says="child processes", fixes=("bounded",), seconds=100)
def loader_that_caches_in_its_worker(fix):
    ours, theirs = multiprocessing.Pipe()
    worker = multiprocessing.get_context("fork").Process(target=_load, args=(theirs, fix))
    worker.start()
    for _ in _steps():
        ours.send(True)


def _copy_on_read(names):
    for name in itertools.chain.from_iterable(itertools.repeat(names)):
        if name.endswith("000"):
            time.sleep(0.03)


@job(expect="memory_growth", says="child processes", fixes=("array",), seconds=110)
def worker_that_reads_an_inherited_list(fix):
    """Each read writes a reference count, and so copies a page."""
    names = [f"/data/train/images/category/photograph-{number:040}" for number in range(3_000_000)]
    names = np.array(names) if fix else names
    multiprocessing.get_context("fork").Process(target=_copy_on_read, args=(names,)).start()
    for _ in _steps():
        pass


@job(expect="memory_growth", says="malloc_trim", fixes=("trim", "jemalloc"), seconds=110)
def each_reload_leaves_its_heap_behind(fix):
    """Every loader thread gets an arena of its own, which one small survivor pins."""
    if fix == "jemalloc" and "LD_PRELOAD" not in os.environ:
        preload = {"LD_PRELOAD": "libjemalloc.so.2", "MALLOC_CONF": "background_thread:true"}
        os.ftruncate(2, 0), os.lseek(2, 0, 0)  # the judge reads the first address from it
        os.execve(sys.executable, sys.orig_argv, {**os.environ, **preload})

    def reload():
        tables = [np.ones(8192) for _ in range(640)]
        survivor = np.ones(8192)  # noqa: F841
        del tables
        if fix == "trim":
            ctypes.CDLL(None).malloc_trim(0)
        threading.Event().wait()

    ctypes.CDLL(None).mallopt(-8, 64)  # as many arenas as a machine with eight cores has
    for number in _steps():
        if number % 25 == 0:
            threading.Thread(target=reload, daemon=True).start()


@job(seconds=80)
def replay_buffer_that_fills_and_stays(fix):
    buffer = collections.deque(maxlen=180)
    for _ in _steps():
        buffer.append(np.ones(MIB // 4))


@job(seconds=80)
def preallocated_buffer_that_fills_slowly(fix):
    buffer = np.zeros((1200, 100_000))
    for number in _steps():
        buffer[number % len(buffer)] = 1


@job(seconds=110)
def buffer_that_is_emptied_after_each_epoch(fix):
    while True:
        buffer = []
        for _ in _steps(150):
            buffer.append(np.ones(MIB // 6))


@job(seconds=80)
def dataset_that_is_mapped_from_a_file(fix):
    with tempfile.TemporaryFile() as file:
        file.truncate(1024 * MIB)
        data = np.memmap(file, "uint8", "r", shape=(1024, MIB))
        for number in _steps():
            data[number % len(data)].max()


main(globals())
