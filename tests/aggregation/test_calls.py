"""Each outermost execution counts once, under the name that its user called."""

import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from support import series, wait_until

import tfmetrics
from tfmetrics._instrumentation import _callees
from tfmetrics._instrumentation._event_queue import events
from tfmetrics._types._events import Callee, CallSpan

keras = tf.keras
X = np.ones((6, 2), "float32")


class Ranker(tf.Module):
    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def score(self, x):
        return {"score": tf.debugging.check_numerics(x, "bad") * 2}


def graph_that_runs(action):
    @tf.function(autograph=False)
    def run():
        tf.numpy_function(action, [], [])

    return run


def counts():
    return {
        (each.model, each.version, each.function): (each.count, each.errors)
        for each in tfmetrics.status().calls
    }


def test_a_call_inside_another_counts_once():
    @tf.function
    def inner(x):
        return x + 1

    @tf.function
    def outer(x):
        return inner(x) * 2

    for _ in range(3):
        outer(X)
    outer.get_concrete_function(X)(X)
    inner(X)
    assert counts() == {("", "", "outer"): (4, 0), ("", "", "inner"): (1, 0)}


def test_a_saved_model_has_its_folders_name_and_version_and_its_errors_class(tmp_path):
    ranker, path = Ranker(), str(tmp_path / "ranker" / "3")
    tf.saved_model.save(ranker, path, {"rank": ranker.score})
    loaded = tf.saved_model.load(path)
    loaded.score(X)
    loaded.signatures["rank"](x=tf.constant(X))
    with pytest.raises(tf.errors.InvalidArgumentError):
        loaded.signatures["rank"](x=tf.constant(X * np.nan))
    with pytest.raises(TypeError):
        loaded.signatures["rank"](y=tf.constant(X))
    assert counts() == {("ranker", "3", "score"): (1, 0), ("ranker", "3", "rank"): (3, 2)}
    found, rank = series(tfmetrics.render()), "function=rank,model=ranker"
    for status in ("ok", "InvalidArgumentError", "TypeError"):
        assert found[f"tfmetrics_calls_total{{{rank},status={status},version=3}}"] == 1
    assert found[f"tfmetrics_call_rows_sum{{{rank},version=3}}"] == 18
    assert found[f"tfmetrics_call_duration_seconds_count{{{rank},version=3}}"] == 3
    assert found["tfmetrics_model_load_duration_seconds_count{model=ranker,version=3}"] == 1


def test_a_keras_model_has_its_own_name_or_that_of_its_file(tmp_path):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)], name="net")
    model(X)
    model.predict(X, batch_size=2, verbose=0)
    model.save(str(tmp_path / "ranker.keras"))
    keras.models.load_model(str(tmp_path / "ranker.keras")).predict_on_batch(X)
    assert counts() == {
        ("net", "", "__call__"): (1, 0),
        ("net", "", "predict"): (1, 0),
        ("ranker", "", "predict_on_batch"): (1, 0),
    }


def test_calls_of_many_threads_are_all_counted_and_timed_as_their_callers_see_them():
    wait = graph_that_runs(lambda: time.sleep(0.002))
    wait.get_concrete_function()

    def timed(_):
        began = time.monotonic()
        wait()
        return time.monotonic() - began

    with ThreadPoolExecutor(8) as pool:
        seconds = sum(pool.map(timed, range(400)))
    (told,) = tfmetrics.status().calls
    assert told.count == 400
    assert 400 * 0.002 < told.seconds <= seconds
    assert 0.002 < told.median_seconds <= told.p99_seconds < seconds


def test_a_call_under_way_is_in_progress():
    def running():
        return list(tfmetrics.snapshot()["/tfmetrics/calls_in_progress"].cells.values())

    seen = []
    graph_that_runs(lambda: seen.extend(running()))()
    assert (seen, running()) == ([1], [0])


def test_every_version_keeps_its_calls_and_none_is_kept_alive(tmp_path):
    tf.saved_model.save(Ranker(), str(tmp_path / "saved"))
    (tmp_path / "ranker").mkdir()
    for version in "123456":
        (tmp_path / "ranker" / version).symlink_to(tmp_path / "saved")
    models = [tf.saved_model.load(str(path)) for path in (tmp_path / "ranker").iterdir()]
    references = list(map(weakref.ref, models))
    for loaded in models * 3:
        loaded.score(X)
    del loaded, models
    assert counts() == {("ranker", version, "score"): (3, 0) for version in "123456"}
    wait_until(lambda: gc.collect() is not None and not any(each() for each in references))


def test_the_series_are_bounded_and_no_counter_falls_or_loses_a_call():
    def call(callee):
        now, thread = time.monotonic(), threading.get_ident()
        events.extend([CallSpan(callee, thread, now), CallSpan(callee, thread, now, now)])

    callees = [Callee("ranker", str(number), "score") for number in range(150)]
    callees += [Callee(f"net_{number}", "1", "score") for number in range(150)]
    streamz, before = tfmetrics.Streamz(), {}
    for rounds in (1, 2, 3):
        for callee in callees:
            call(callee)
        cells = tfmetrics.snapshot()["/tfmetrics/calls"].cells
        assert (len(cells), sum(cells.values())) == (151, 300 * rounds)
        assert all(cells[labels] > count for labels, count in before.items())
        before = cells
    assert cells["ranker", "__overflow__", "score", "ok"] == 150
    assert sum(count for count, _ in counts().values()) == streamz.calls().count == 900
    assert (streamz.calls(model="ranker").count, streamz.calls(model="net_149").count) == (450, 3)


@pytest.mark.parametrize(
    ("path", "name", "version"),
    [
        ("/models/spam/7/model.keras", "spam", "7"),
        ("/models/spam/best_model.h5", "spam", ""),
        ("/models/spam/7/saved_model", "spam", "7"),
        ("/models/7/ranker.keras", "ranker", "7"),
        ("/models/ranker.keras", "ranker", ""),
        ("/tmp/tmpa81x/model.keras", "model", ""),
        ("model.keras", "model", ""),
    ],
)
def test_a_file_name_that_many_models_share_gives_way_to_its_folder(path, name, version):
    assert _callees.of_path((path,), None) == (name, version, "")


def test_the_steps_of_fit_are_no_calls_and_evaluate_is_one():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)], name="net")
    model.compile("sgd", "mse")
    model.fit(X, X, batch_size=1, verbose=0)
    assert counts() == {}
    model.evaluate(X, X, batch_size=1, verbose=0)
    model.test_on_batch(X, X)
    assert counts() == {("net", "", "evaluate"): (1, 0), ("net", "", "test_on_batch"): (1, 0)}
