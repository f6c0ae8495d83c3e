"""One worker of a MultiWorkerMirroredStrategy. Each line on stdin names the fault of worker 1."""

import contextlib
import hashlib
import os
import subprocess
import sys
import threading
import time

import tensorflow as tf
from tensorflow.python.distribute.collective_all_reduce_strategy import CollectiveAllReduceExtended
from tensorflow.python.eager import context

import tfmetrics

LOADER_SECONDS = CALLBACK_SECONDS = 0.15
SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"

# So that it waits for a frozen peer, as Horovod does, and does not give up after 10 s.
CollectiveAllReduceExtended._enable_check_health = False
context.context().configure_coordination_service(
    "standalone", "/job:worker/replica:0/task:0", heartbeat_timeout_in_ms=10**6
)
strategy = tf.distribute.MultiWorkerMirroredStrategy()
is_faulty, fault = strategy.cluster_resolver.task_id == 1, [""]


def listen():
    for line in sys.stdin:
        fault[0] = line.strip()
        if is_faulty and fault[0] == "core":
            share_one_core()


def share_one_core():
    core = {max(os.sched_getaffinity(0))}
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), core)
    for _ in range(3):
        subprocess.Popen([sys.executable, "-I", "-S", "-c", SPIN])


def work():
    """Only the worker that should starve uses a core, or a busy machine would starve both."""
    computes = is_faulty and fault[0] == "core"
    time.sleep(0.02 if computes else 0.08)
    end = time.thread_time() + (0.06 if computes else 0)
    while time.thread_time() < end:
        hashlib.sha256(bytes(10**6))  # without the GIL, as an op would


def batches():
    while True:
        if is_faulty and fault[0] == "loader":
            time.sleep(LOADER_SECONDS)
        yield tf.ones([8, 4])


def on_step_end():
    if is_faulty and fault[0] == "callback":
        time.sleep(CALLBACK_SECONDS)


def descend(x):
    with tf.control_dependencies([tf.numpy_function(work, [], [])]), tf.GradientTape() as tape:
        loss = tf.reduce_mean((tf.identity(x) @ weights) ** 2)
    (gradient,) = tape.gradient(loss, [weights])
    weights.assign_sub(0.01 * tf.distribute.get_replica_context().all_reduce("mean", gradient))


with strategy.scope():
    weights = tf.Variable(tf.ones([4, 1]), aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA)
step = tf.function(lambda x: strategy.run(descend, [x]))
threading.Thread(target=listen, daemon=True).start()
for batch in tfmetrics.steps(batches()):
    step(batch)
    on_step_end()
