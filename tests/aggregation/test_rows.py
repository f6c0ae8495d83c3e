"""Rows a second are given where the batch size is known, and nowhere else."""

import numpy as np
import pytest
import tensorflow as tf

import tfmetrics

keras = tf.keras
X = np.ones((100, 2), "float32")


def rows_per_step():
    steady = tfmetrics.status().steady
    return steady.rows and steady.rows / steady.steps


@pytest.mark.filterwarnings("ignore:`shuffle=True`")
@pytest.mark.parametrize(("kind", "per_execution"), [("arrays", 1), ("arrays", 2), ("dataset", 2)])
def test_of_fit_with_a_short_last_batch_and_other_batches_to_validate(kind, per_execution):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    model.compile("sgd", "mse", steps_per_execution=per_execution)
    rows = tf.data.Dataset.from_tensor_slices((X, X))
    data = (X, X, 30) if kind == "arrays" else (rows.batch(25).prefetch(1),)
    model.fit(*data, epochs=2, validation_data=rows.batch(50), verbose=0)
    assert rows_per_step() == 25
    assert " samples/s) after the first step." in tfmetrics.status().headline()


@pytest.mark.parametrize(("calls", "expected"), [(1, 16), (2, None)])
def test_of_a_custom_loop_unless_its_step_makes_several_calls(calls, expected):
    step = tf.function(tf.reduce_sum)
    for _ in tfmetrics.steps(range(20)):
        for _ in range(calls):
            step(X[:16])
    assert rows_per_step() == expected
