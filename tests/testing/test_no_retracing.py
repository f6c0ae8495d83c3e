"""A failure names the argument and the line."""

import pytest
import tensorflow as tf


def failure(streamz, call):
    with pytest.raises(AssertionError) as caught, streamz.no_retracing():
        call()
    return str(caught.value)


@pytest.mark.parametrize(
    ("tokens", "rate", "why", "advice"),
    [
        ([1.0], 0.25, "Python value of its argument rate changes (from 0.5 to 0.25)", "Pass rate"),
        ([1.0, 2.0], 0.5, "shape of its argument tokens changes (from (1,) to (2,))", "reduce_"),
        ([1], 0.5, "dtype of its argument tokens changes (from float32 to int32)", "tf.cast"),
    ],
)
def test_the_argument_and_the_call(streamz, tokens, rate, why, advice):
    @tf.function
    def scale(tokens, rate):
        return tf.cast(tokens, tf.float32) * rate

    def call():
        scale(tf.constant(tokens), rate)

    scale(tf.ones([1]), 0.5)
    _, count, reason, place, fix = failure(streamz, call).splitlines()
    assert count == "  scale: 1 trace"
    assert why in reason and advice in fix
    line = call.__code__.co_firstlineno + 1
    assert place == f"    {__file__}:{line}: scale(tf.constant(tokens), rate)"


def test_casting_fixes_a_dtype_that_changes(streamz):
    double = tf.function(lambda tokens: tokens * 2)
    batches = [tf.ones([1], dtype) for dtype in ("float32", "int32", "int64", "float64")]
    double(batches[0])
    with streamz.no_retracing():
        for batch in batches:
            double(tf.cast(batch, tf.float32))
    assert "with tf.cast" in failure(streamz, lambda: [double(batch) for batch in batches])


def test_a_function_that_is_made_anew(streamz):
    def call():
        @tf.function
        def fresh(x):
            return x + 1

        fresh(tf.ones([1]))

    call()
    message = failure(streamz, call)
    assert "created each time" in message
    assert f"{__file__}:{call.__code__.co_firstlineno + 1}: @tf.function" in message


def test_a_missing_warm_up_and_not_a_namesake_from_before(streamz):
    tf.function(lambda x: x + 1)(1)
    message = failure(streamz, lambda: tf.function(lambda y: y + 2)(tf.ones([1])))
    assert message.count("It was last traced because") == 1
    assert "called for the first time" in message
