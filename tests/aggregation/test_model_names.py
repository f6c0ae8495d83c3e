"""The names of models whose load was not seen, and those that the user gives."""

import gc
import weakref

import numpy as np
import pytest
import tensorflow as tf

import tfmetrics

keras = tf.keras
X = tf.constant(np.ones((6, 2), "float32"))


class Scorer(tf.Module):
    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def score(self, x):
        return {"score": x * 2}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A folder with ranker/3 and spam/7."""
    folder, scorer = tmp_path_factory.mktemp("models"), Scorer()
    for path in ("ranker/3", "spam/7"):
        tf.saved_model.save(scorer, str(folder / path), {"rank": scorer.score})
    return folder


def counts():
    calls = tfmetrics.status().calls
    return {(each.model, each.version, each.function): each.count for each in calls}


def test_only_the_latest_saved_model_gets_the_path_that_tensorflow_remembers(session, models):
    session.stop()
    ranker, spam = (tf.saved_model.load(str(models / path)) for path in ("ranker/3", "spam/7"))
    tfmetrics.router()
    for model in (ranker, spam):
        model.signatures["rank"](x=X)
    spam.score(X)
    assert counts() == {
        ("unnamed", "", "rank"): 1,
        ("spam", "7", "rank"): 1,
        ("spam", "7", "score"): 1,
    }


def test_the_path_of_a_model_that_has_been_freed_is_not_given_to_another(session, models):
    session.stop()
    ranker = tf.saved_model.load(str(models / "ranker/3"))
    spam = weakref.ref(tf.saved_model.load(str(models / "spam/7")))
    gc.collect()
    assert spam() is None
    tfmetrics.router()
    ranker.score(X)
    assert counts() == {("unnamed", "", "score"): 1}


def test_a_saved_model_or_one_of_its_signatures_can_be_named(models):
    loaded = tf.saved_model.load(str(models / "ranker/3"))
    loaded.score(X)
    tfmetrics.name_model(loaded, "blue", 12)
    loaded.score(X)
    loaded.signatures["rank"](x=X)
    tfmetrics.name_model(loaded.signatures["rank"], "green")
    loaded.signatures["rank"](x=X)
    assert counts() == {
        ("ranker", "3", "score"): 1,
        ("blue", "12", "score"): 1,
        ("blue", "12", "rank"): 1,
        ("green", "", "rank"): 1,
    }


def test_a_layer_that_holds_a_saved_model_can_be_named(models):
    if not hasattr(keras.layers, "TFSMLayer"):
        pytest.skip("needs Keras 3")
    layer = keras.layers.TFSMLayer(str(models / "ranker/3"), call_endpoint="rank")
    tfmetrics.name_model(layer, "blue")
    layer(X)
    assert counts() == {("blue", "", "rank"): 1}


def test_a_keras_model_is_named_without_being_changed():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)], name="net")
    wrapped = tf.function(model)
    wrapped(X)
    tfmetrics.name_model(model, "ranker", "v2")
    wrapped(X)
    model(X)
    model.predict(X, verbose=0)
    assert model.name == "net"
    assert counts() == {
        ("net", "", "__call__"): 1,
        ("ranker", "v2", "__call__"): 2,
        ("ranker", "v2", "predict"): 1,
    }


def test_each_instance_of_a_module_has_its_own_name():
    first, second, third = Scorer(), Scorer(), Scorer()
    tfmetrics.name_model(first, "first")
    tfmetrics.name_model(second.score, "second")
    for each in (first, second, third):
        each.score(X)
    assert counts() == {(name, "", "score"): 1 for name in ("first", "second", "")}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ((len, "a"), "not the builtin_function_or_method given"),
        (("ranker", "a"), "not the str given"),
        ((Scorer(), ""), "cannot be empty"),
        ((Scorer(), 3), "a model's name"),
        ((Scorer(), "a", 1.5), "'version'"),
    ],
)
def test_wrong_arguments_are_refused(arguments, said):
    with pytest.raises(tfmetrics.ConfigError, match=said):
        tfmetrics.name_model(*arguments)
