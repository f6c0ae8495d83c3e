"""Loops that record nothing, and loops whose stacks or source could mislead."""

import asyncio
import importlib
import sys
import time

import numpy as np
import pytest
import tensorflow as tf
from support import by_the_clock

import tfmetrics
from tfmetrics._session import current

keras, v1 = tf.keras, tf.compat.v1
X = np.ones((4, 2), "float32")


def descent(update):
    weights = tf.Variable(tf.ones([2, 1]))
    optimizer = keras.optimizers.Adam()

    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(X @ weights)
        gradient = tape.gradient(loss, weights)
        if update == "optimizer":
            optimizer.apply_gradients([(gradient, weights)])
        elif update == "by hand":
            weights.assign_sub(0.1 * gradient)

    return step


@pytest.mark.parametrize("wrap", [tf.function, lambda step: step], ids=["graph", "eager"])
@pytest.mark.parametrize(("update", "steps"), [("optimizer", 7), ("by hand", 7), ("none", 0)])
def test_a_gradient_that_changes_variables_is_a_step(wrap, update, steps):
    step = wrap(descent(update))
    for _ in range(7):
        step()
    assert tfmetrics.status().steps.get("train", 0) == steps


def test_a_change_of_variables_without_a_gradient_is_no_step():
    update = tf.function(tf.Variable(X).assign_add)
    for _ in range(5):
        update(X)
    assert tfmetrics.status().steps == {}


def test_a_graph_that_loops_over_a_dataset_trains_too():
    step = descent("by hand")

    @tf.function
    def epoch():
        for _ in tf.data.Dataset.range(3):
            step()

    epoch()
    status = tfmetrics.status()
    assert status.workload == "training"
    assert "counts as one step" in status.blind_spots[0]
    for _ in range(2):
        epoch()
        tfmetrics.record_step(steps=3)
    assert tfmetrics.status().blind_spots == ()


def test_a_loop_inside_one_step_hides_no_steps():
    weight, draws = tf.Variable(1.0), tf.Variable(0)

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            state = 1.0
            for _ in tf.range(3):  # as in a recurrent layer, whose dropout moves its seed
                draws.assign_add(1)
                state *= weight
        weight.assign_sub(tape.gradient(state, weight))

    step()
    assert (tfmetrics.status().steps, tfmetrics.status().blind_spots) == ({"train": 1}, ())


def test_a_step_that_is_recorded_too_counts_once():
    step = tf.function(descent("optimizer"))
    for _ in range(5):
        step()
        tfmetrics.record_step()
    for _ in tfmetrics.steps(range(3)):
        step()
    assert tfmetrics.status().steps == {"train": 8}


def test_only_the_runs_of_a_session_that_train_are_steps():
    with tf.Graph().as_default(), v1.Session() as session:
        loss = tf.reduce_mean(X @ v1.Variable(tf.ones([2, 1])))
        train = v1.train.AdamOptimizer().minimize(loss)
        session.run(v1.global_variables_initializer())
        for _ in range(6):
            session.run(train)
            session.run(loss)
    status = tfmetrics.status()
    assert (status.steps, status.workload) == ({"train": 6}, "training")
    assert [(each.function, each.count) for each in status.calls] == [("Session.run", 13)]


def test_with_keras_off_fit_is_counted_and_says_that_its_loss_is_not_read(session):
    session.configure(keras=False)
    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(X, X[:, :1], batch_size=1, epochs=2, validation_data=(X, X[:, :1]), verbose=0)
    assert tfmetrics.status().steps == {"train": 8}
    assert "--no-keras" in " ".join(tfmetrics.status().blind_spots)
    model.fit(X, X[:, :1], verbose=0, callbacks=[tfmetrics.keras.MetricsCallback()])
    assert "--no-keras" not in " ".join(tfmetrics.status().blind_spots)


@pytest.mark.parametrize("kind", ["eager", "graph", "nested graphs"])
def test_a_saliency_map_is_no_training_although_it_changes_variables(kind):
    layers = [keras.layers.Dropout(0.1), keras.layers.BatchNormalization(), keras.layers.Dense(1)]
    model, rows = keras.Sequential([keras.Input([2]), *layers]), tf.constant(X)
    forward = tf.function(model) if kind == "nested graphs" else model

    def explain():
        with tf.GradientTape() as tape:
            tape.watch(rows)
            score = forward(rows, training=True)
        return tape.gradient(score, rows)

    explain = explain if kind == "eager" else tf.function(explain)
    for _ in range(4):
        explain()
    assert tfmetrics.status().steps == {}


@by_the_clock
def test_freeing_the_iterator_as_fit_returns_is_input():
    def batches():
        try:
            while True:
                yield X, X[:, :1]
        finally:
            time.sleep(1)

    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    data = tf.data.Dataset.from_generator(batches, ("float32",) * 2, ([4, 2], [4, 1]))
    before = tfmetrics.status().time["python"]
    model.fit(data, steps_per_epoch=5, shuffle=False, verbose=0)
    assert tfmetrics.status().time["python"] - before < 0.5


def test_the_line_of_repeated_predictions_is_not_that_of_another_models_one():
    once, often = (keras.Sequential([keras.layers.Dense(1)]) for _ in range(2))
    for _ in range(2):
        line = sys._getframe().f_lineno + 1
        often.predict(X, verbose=0)
    once.predict(X, verbose=0)
    assert current().watcher().recorder.observe(0).predictions.location.line == line


def awaiting(folder):
    async def train():
        for _ in tfmetrics.steps(range(20)):
            await asyncio.sleep(0.05)

    asyncio.run(train())


def switching(folder):
    gevent = pytest.importorskip("gevent")
    gevent.spawn(lambda: [gevent.sleep(0.05) for _ in tfmetrics.steps(range(20))]).join()


def recursing(folder):
    def descend(depth):
        return descend(depth - 1) if depth else time.sleep(0.05)

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(5000)
    for _ in tfmetrics.steps(range(20)):
        descend(1500)
    sys.setrecursionlimit(limit)


def edited(folder):
    source = "import time, tfmetrics\ndef train():\n  for _ in tfmetrics.steps(range(20)):\n"
    (folder / "edited_loop.py").write_text(source + "    time.sleep(0.05)\n")
    module = importlib.import_module("edited_loop")
    (folder / "edited_loop.py").write_text("\n" * 9 + source + "    pass\n")
    module.train()


@pytest.mark.parametrize("loop", [awaiting, switching, recursing, edited])
@by_the_clock
def test_the_step_rate_is_that_of_the_loops_own_clock(loop, cells, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    pytest.importorskip("gevent")
    began = time.monotonic()
    loop(tmp_path)
    rate, steady = 20 / (time.monotonic() - began), tfmetrics.status().steady
    assert steady.steps / sum(steady.time.values()) == pytest.approx(rate, rel=0.1)
    assert 20 / cells("step_duration_seconds")["train"].sum == pytest.approx(rate, rel=0.1)
