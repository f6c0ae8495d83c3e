"""python profiled_jobs.py NAME...: prints what each of these jobs returns, as one JSON object."""

import dataclasses
import glob
import json
import os
import statistics
import sys
import threading
import time

import keras
import numpy as np
import tensorflow as tf
from keras import layers

import tfmetrics
from tfmetrics._session import current
from tfmetrics.reader.profiler import _run, _slot

X, Y = np.random.default_rng(0).random((2, 256, 64), "float32")


def forever():
    return tf.data.Dataset.from_tensors((X, Y)).repeat()


def model_of(width=1024):
    keras.utils.set_random_seed(0)
    fold = layers.Lambda(lambda x: tf.reshape(x, [-1, width]))
    unfold = layers.Lambda(lambda x: tf.reshape(x, [-1, 4 * width]))
    block = keras.Sequential([fold, layers.Dense(width, name="dense"), unfold], name="block")
    first, last = layers.Dense(4 * width, name="dense_1"), layers.Dense(64, name="a>b")
    model = keras.Sequential([keras.Input((64,)), first, block, last], name="net")
    model.compile(keras.optimizers.SGD(1e-4), "mse", jit_compile=False)
    return model


class After(keras.callbacks.Callback):
    """Calls `act` after each step, until it returns true."""

    def __init__(self, act):
        self._act = act

    def on_train_batch_end(self, batch, logs=None):
        self.model.stop_training = bool(self._act(batch))


def profiled(step, seconds=None):
    """By default of a few steps, however long this machine takes for them."""
    for _ in range(4):
        step()
    taking = current().watch().profiler.take(seconds)
    while not taking.done.is_set():
        step()
    return described(taking)


def profiled_fit(model, data):
    takings = []

    def act(batch):
        if batch == 2:
            takings.append(current().watch().profiler.take(None))
        return takings and takings[0].done.is_set()

    model.fit(data, steps_per_epoch=10**6, verbose=0, shuffle=False, callbacks=[After(act)])
    return described(takings[0])


def described(taking):
    assert taking.profiled, taking.blind_spot
    return {**dataclasses.asdict(taking.profiled.profile), "blind_spot": taking.blind_spot}


def training_step(model, **options):
    optimizer = keras.optimizers.SGD(1e-4)

    @tf.function(**options)
    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(X) - Y) ** 2)
        gradients = tape.gradient(loss, model.trainable_weights)
        optimizer.apply_gradients(zip(gradients, model.trainable_weights, strict=True))

    return step


def service():
    model_of().export("ranker")
    serve = (loaded := tf.saved_model.load("ranker")).serve
    return loaded and profiled(lambda: serve(X))


def fit_on_a_busy_pipeline():
    def augment(x, y):
        return x + 1e-9 * tf.linalg.svd(tf.random.normal([150, 150]), compute_uv=False)[0], y

    return profiled_fit(model_of(), forever().map(augment))


def custom_loop():
    return profiled(training_step(model_of()))


def in_a_notebook():
    step = training_step(model_of())
    step()
    profile = tfmetrics.profile(seconds=1)
    while not profile._run.done.is_set():
        step()
    kept = tfmetrics.status().profile
    return profile._repr_html_(), (profile.layers, profile.ops) == (kept.layers, kept.ops)


def compiled():
    return profiled(training_step(model_of(), jit_compile=True))


def eager():
    model = model_of()
    return profiled(lambda: (model(X), tfmetrics.record_step()))


def waiting_for_a_peer():
    @tf.function
    def reduce(device):
        with tf.device(device):
            sizes = {"group_size": 2, "group_key": 1, "instance_key": 1, "ordering_token": []}
            return tf.raw_ops.CollectiveReduceV2(
                input=tf.identity(X), merge_op="Add", final_op="Id", **sizes
            )

    def step():
        (late := threading.Timer(0.05, reduce, ["CPU:1"])).start()
        reduce("CPU:0")
        late.join()
        tfmetrics.record_step()

    return profiled(step)


def many_small_ops():
    """The events that a profile of a minute reads, as a multiple of its bound."""
    count = tf.function(lambda: tf.while_loop(lambda i: i < 3000, lambda i: [i + 1], [0]))
    read, end = [], _slot.end

    def counting_end():
        trace = end()
        read.append(sum(len(line.events) for plane in trace.planes for line in plane.lines))
        return trace

    _slot.end = counting_end
    count()
    taking = current().watch().profiler.take(60)
    while not taking.done.is_set():
        count()
    return sum(read) / _run.MOST_EVENTS


def saved_by_removing(jit_compile):
    """The share that a profile gives the costly layer, and the share that its removal saves."""

    def convolutions(**sizes):
        stack = [layers.Conv2D(32, size, padding="same", name=name) for name, size in sizes.items()]
        model = keras.Sequential([*stack, layers.GlobalAveragePooling2D()], name="net")
        model.compile("sgd", "mse", jit_compile=jit_compile)
        return model

    batch = tf.ones([16, 24, 24, 8]), tf.ones([16, 32])
    models = convolutions(first=3, costly=7, last=3), convolutions(first=3, last=3)
    times = [[], []]
    for _ in range(15):
        for model, taken in zip(models, times, strict=True):
            began = time.perf_counter()
            model.train_on_batch(*batch)
            taken.append(time.perf_counter() - began)
    saved = 1 - statistics.median(times[1]) / statistics.median(times[0])
    data = tf.data.Dataset.from_tensors(batch).repeat()
    return {**profiled_fit(models[0], data), "saved": saved}


def removal():
    return saved_by_removing(jit_compile=False)


def removal_under_xla():
    return saved_by_removing(jit_compile=True)


def weights():
    def train(act):
        model = model_of(width=64)
        model.fit(forever(), steps_per_epoch=60, verbose=0, shuffle=False, callbacks=[After(act)])
        return [each.tobytes() for each in model.get_weights()], np.random.get_state()[2]

    takings = []

    def profile_each_step(batch):
        if takings:
            takings[-1].done.wait(60)
        takings.append(current().watch().profiler.take(0.02))

    is_same = train(lambda _: None) == train(profile_each_step)
    takings[-1].done.wait(60)
    return {"is_same": is_same, "profiles": sum(bool(each.profiled) for each in takings)}


def beside_the_jobs_own():
    """How many of its three steps each profile of the job's holds, and what became of ours."""
    step, found = training_step(model_of(width=64)), {}
    step()
    for first in ("ours", "theirs"):
        ours = tfmetrics.profile(60) if first == "ours" else None
        with tf.profiler.experimental.Profile(first):  # as the TensorBoard callback does
            ours = ours or tfmetrics.profile(60)
            for _ in range(3):
                with tf.profiler.experimental.Trace("train"):
                    step()
                said = repr(ours)
        found[first] = events_in(first).count("train"), said
    return {**found, "afterwards": profiled(step)}


def beside_tensorboard():
    """The steps in the callback's profile, alone and when ours is open as it begins."""

    def steps_in(folder, act):
        board = keras.callbacks.TensorBoard(folder, profile_batch=(4, 6), write_graph=False)
        model_of(width=64).fit(forever(), steps_per_epoch=8, verbose=0, callbacks=[act, board])
        return sum(name.startswith("EagerLocalExecute: __inference") for name in events_in(folder))

    ours = []
    start = After(lambda batch: ours.append(tfmetrics.profile(60)) if batch == 2 else None)
    return steps_in("alone", After(lambda _: None)), steps_in("beside", start), repr(ours[0])


def events_in(folder):
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    (path,) = glob.glob(f"{folder}/**/*.xplane.pb", recursive=True)
    with open(path, "rb") as file:
        planes = xplane_pb2.XSpace.FromString(file.read()).planes
    lines = ((plane.event_metadata, line) for plane in planes for line in plane.lines)
    return [known[each.metadata_id].name for known, line in lines for each in line.events]


def forking():
    """Whether a child that is forked during our profile is free of it."""
    ours = tfmetrics.profile(60)
    if not (child := os.fork()):
        enabled = sys.modules["tensorflow.python.profiler.trace"].enabled  # a bool in 2.16
        os._exit(enabled() if callable(enabled) else enabled)
    return os.waitpid(child, 0)[1], repr(ours)


def two_hundred():
    step, resident = training_step(model_of(width=64)), []
    for _ in range(220):
        taking = current().watch().profiler.take(0.02)
        while not taking.done.is_set():
            step()
        resident.append(tfmetrics.status().latest["memory"] / 2**20)
    left = tf.io.gfile.exists(_slot._FOLDER)
    return {"growth": min(resident[-20:]) - max(resident[:20]), "left": left}


cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
tfmetrics.status()
print(json.dumps({name: globals()[name]() for name in sys.argv[1:]}))
