"""The demo's training job. It updates every type of metric, and its slow scenarios are real."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

EXAMPLES, FEATURES, CLASSES, BATCH = 4096, 64, 10, 128


def train(folder: Path, scenario: str, should_stop: Callable[[], bool]) -> None:
    model = keras.Sequential(
        [
            keras.Input((FEATURES,)),
            keras.layers.Dense(512, activation="relu"),
            keras.layers.Dense(512, activation="relu"),
            keras.layers.Dropout(0.3),
            keras.layers.Dense(CLASSES, activation="softmax"),
        ]
    )
    model.compile(
        keras.optimizers.Adam(1e-4), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    tour(folder)
    data = _pipeline(_write_records(folder), slow=scenario == "slow-input")
    # Keras 3 wraps the variables of TensorFlow, and Keras 2 uses them as they are.
    variables = [each if isinstance(each, tf.Variable) else each.value for each in model.weights]
    checkpoint = tf.train.Checkpoint(weights=variables)

    @tf.function
    def decayed_rate(step: Any) -> Any:
        return 1e-4 / tf.sqrt(1 + tf.cast(step, tf.float32) / 1000)

    def after_step(batch: int, logs: object) -> None:
        if batch % 8 == 0:
            step = int(model.optimizer.iterations.numpy())
            # The classic mistake: a tf.function is traced anew for each Python value.
            argument = step if scenario == "retracing" else tf.constant(step)
            model.optimizer.learning_rate.assign(decayed_rate(argument))
        model.stop_training = should_stop()

    def after_epoch(epoch: int, logs: object) -> None:
        checkpoint.read(checkpoint.write(str(folder / "checkpoint")))
        _serve(tf.ones([1, 4]))

    hooks = keras.callbacks.LambdaCallback(on_train_batch_end=after_step, on_epoch_end=after_epoch)
    model.fit(
        data,
        epochs=sys.maxsize,
        steps_per_epoch=4 * EXAMPLES // BATCH,
        shuffle=False,
        verbose=0,
        callbacks=[hooks],
    )


def _write_records(folder: Path) -> str:
    random = np.random.default_rng(0)
    features = random.normal(size=(EXAMPLES, FEATURES)).astype("float32")
    labels = (features @ random.normal(size=(FEATURES, CLASSES))).argmax(axis=1)
    path = str(folder / "train.tfrecord")
    with tf.io.TFRecordWriter(path) as writer:
        for row, label in zip(features, labels, strict=True):
            writer.write(np.append(row, label).astype("float32").tobytes())
    return path


def _pipeline(path: str, slow: bool) -> Any:
    def parse(records: Any) -> tuple[Any, Any]:
        rows = tf.reshape(tf.io.decode_raw(records, tf.float32), [BATCH, FEATURES + 1])
        return rows[:, :FEATURES], rows[:, FEATURES]

    def augment(rows: Any, labels: Any) -> tuple[Any, Any]:
        noise = tf.linalg.svd(tf.random.normal([500, 500]), compute_uv=False)
        return rows + 1e-3 * noise[-1], labels

    batches = tf.data.TFRecordDataset(path).repeat().batch(BATCH)
    if slow:
        return batches.map(parse).map(augment).prefetch(16)
    return batches.map(parse, num_parallel_calls=tf.data.AUTOTUNE).prefetch(16)


@tf.nondifferentiable_batch_function(1, max_batch_size=8, batch_timeout_micros=500)
def _double(x: Any) -> Any:
    return x * 2


@tf.function
def _serve(x: Any) -> Any:
    return _double(x)


def tour(folder: Path) -> None:
    """Exercises what training alone would not: XLA, SavedModel, batching and a v1 session."""
    module = tf.Module()
    module.scale = tf.Variable(2.0)
    module.apply = tf.function(lambda x: x * module.scale, input_signature=[tf.TensorSpec([None])])
    tf.saved_model.save(module, str(folder / "model"))
    tf.saved_model.load(str(folder / "model"))

    @tf.function(jit_compile=True)
    def normalise(x: Any) -> Any:
        return x / tf.norm(x)

    normalise(tf.ones([FEATURES]))

    for _ in range(10):
        _serve(tf.ones([1, 4]))

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        total = tf.reduce_sum(tf.ones([8]))
        for _ in range(3):
            session.run(total)
