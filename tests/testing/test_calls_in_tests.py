import sys

import pytest
import tensorflow as tf

import tfmetrics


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


def test_calls_are_selected_by_version(streamz):
    for version, calls in ((1, 2), (2, 3)):
        function = tf.function(tf.identity)
        tfmetrics.name_model(function, "canary", version)
        for _ in range(calls):
            function(tf.ones([1]))
    assert streamz.calls(model="canary").count == 5
    assert streamz.calls(model="canary", version=2).count == 3
    assert streamz.calls(model="canary", version="1").count == 2


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_name_that_cannot_be_known_fails_until_the_model_is_named(streamz):
    model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
    model(tf.ones([1, 1]))
    said = r"cannot tell whether model='spam'.*called sequential.*name_model"
    with pytest.raises(tfmetrics.ConfigError, match=said):
        streamz.calls(model="spam")
    with pytest.raises(tfmetrics.ConfigError, match="version='731'"):
        streamz.calls(version=731)
    never = streamz.expect("tfmetrics_calls_total", model="spam", by=0)
    with pytest.raises(tfmetrics.ConfigError, match=said), never:
        model(tf.ones([1, 1]))

    tfmetrics.name_model(model, "spam")
    model(tf.ones([1, 1]))
    assert streamz.calls(model="spam").count == 1

    later = tfmetrics.Streamz()
    tf.keras.Sequential([tf.keras.layers.Dense(1)])(tf.ones([1, 1]))
    with pytest.warns(UserWarning, match=said) as caught:
        later.calls(model="spam")
    assert caught[0].filename == __file__


@pytest.mark.slow
def test_a_model_that_a_test_file_loads_as_it_is_imported_has_its_name(launch, tmp_path):
    tf.keras.Sequential([tf.keras.Input([1]), tf.keras.layers.Dense(1)]).save(tmp_path / "a.keras")
    (tmp_path / "test_it.py").write_text(
        "import tensorflow as tf\n"
        "model = tf.keras.models.load_model('a.keras')\n"
        "def test_it(streamz):\n"
        "    model(tf.ones([1, 1]))\n"
        "    assert streamz.calls(model='a').count == 1\n"
    )
    launch(sys.executable, "-m", "pytest", "test_it.py").succeeds()
