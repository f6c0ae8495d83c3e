"""Jobs with correct code that are short of CPU. Each runs alone."""

import contextlib
import os
import subprocess
import sys
import threading

import tensorflow as tf
from cases import job
from parts import keras, main, rows, seconds_for, step_of

import tfmetrics

SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"


def _take_one_core():
    """For the threads that there are. Those to come inherit it."""
    core = min(os.sched_getaffinity(0))
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), {core})


def _neighbours(count):
    return [subprocess.Popen([sys.executable, "-I", "-S", "-c", SPIN]) for _ in range(count)]


@job(expect="cpu_starved", says="Other processes", fixes=("alone",), cores=2, seconds=60)
def neighbours_that_arrive_later(fix):
    """Beside them, its Python takes long enough for python_bound, and its steps for slowing."""
    _take_one_core()
    step, count = step_of(0.04), int(10**6 * 0.012 / seconds_for(lambda: sum(range(10**6))))
    threading.Timer(15, _neighbours, [0 if fix else 5]).start()
    for x, _ in tfmetrics.steps(rows()):
        step(x)
        sum(range(count))


@job(expect="too_many_threads", says="threads(1)", fixes=("fitting",), cores=2)
def pools_sized_for_the_whole_host(fix):
    _take_one_core()
    tf.config.threading.set_intra_op_parallelism_threads(1 if fix else 64)
    tf.config.threading.set_inter_op_parallelism_threads(1 if fix else 64)
    model = keras.Sequential([keras.layers.Dense(256, activation="relu") for _ in range(4)])
    model.compile("sgd", "mse", jit_compile=False)
    model.fit(tf.data.Dataset.from_tensors((tf.ones([128, 256]),) * 2).repeat(), verbose=0)


main(globals())
