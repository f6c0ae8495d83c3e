import pytest
import tensorflow as tf


@tf.function
def score(x):
    return tf.debugging.check_numerics(x, "input")


def test_calls_are_counted_from_the_start_of_the_test_with_their_rows_and_errors(streamz):
    score(tf.ones([3, 2]))
    with pytest.raises(tf.errors.InvalidArgumentError):
        score(tf.ones([5, 2]) / 0)
    tf.function(tf.identity)(tf.ones([7]))
    calls = streamz.calls(function="score")
    assert (calls.count, calls.errors, calls.rows) == (2, 1, 8)
    assert 0 < calls.seconds < streamz.calls().seconds
    assert streamz.calls().count == 3


def test_a_name_that_no_call_has_had_warns_and_lists_the_others(streamz):
    score(tf.ones([3, 2]))
    with pytest.warns(UserWarning, match="function='score'") as caught:
        assert streamz.calls(function="scor").count == 0
    assert caught[0].filename == __file__
