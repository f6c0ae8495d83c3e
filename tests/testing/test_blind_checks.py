"""An assertion that cannot fail produces a warning."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfmetrics

WRITES = "/tensorflow/core/checkpoint/write/write_durations"
SAVES = "/tfmetrics/model/save_duration_seconds"

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:You are saving.*HDF5")


@pytest.fixture
def model():
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return model


def test_a_wrong_label_value_suggests_the_right_one_at_its_own_line(streamz, tmp_path):
    said = r"(?s)'checkpoint'\} has never existed.*known to use api_label=.*'checkpoint_v2'\}: \+1"
    with pytest.warns(match=said) as caught, streamz.expect(WRITES, "checkpoint", by=0):
        tf.train.Checkpoint(step=tf.Variable(1)).write(str(tmp_path / "checkpoint"))
    with pytest.warns(match=said) as caught_too:
        assert streamz.read(WRITES, "checkpoint").num == 0
    assert caught.pop(UserWarning).filename == caught_too.pop(UserWarning).filename == __file__


def test_a_cell_that_exists_or_has_no_moving_sibling_draws_no_warning(streamz, path):
    answers = tfmetrics.Counter(path, "", "code")
    with streamz.expect(answers, 500, by=0):
        pass
    with pytest.warns(match=r"call get_cell\(\) first"), streamz.expect(answers, 500, by=0):
        answers.get_cell(200).increase_by(1)
    answers.get_cell(500)
    with streamz.expect(answers, 500, by=0):
        answers.get_cell(200).increase_by(1)


@pytest.mark.parametrize(
    "block",
    [
        lambda streamz: streamz.expect(SAVES, by=1),
        tfmetrics.Streamz.no_retracing,
        tfmetrics.Streamz.no_findings,
    ],
)
def test_a_block_without_with_warns(streamz, block):
    with pytest.warns(match="checks nothing"):
        block(streamz)


def test_tensorflows_checkpoint_metric_points_to_the_one_for_keras(streamz, model, tmp_path):
    warns = pytest.warns(match=f"Keras saved 5 times.*{SAVES}")
    with warns, streamz.expect(WRITES, tfmetrics.ANY, at_most=1):
        for _ in range(5):
            model.save_weights(tmp_path / "model.weights.h5")


@pytest.mark.parametrize("name", ["model.keras", "model.h5", "model.weights.h5"])
def test_each_way_that_keras_saves_counts_once(streamz, model, tmp_path, name):
    with streamz.expect(SAVES, by=1):
        (model.save_weights if "weights" in name else model.save)(tmp_path / name)


def test_saving_in_every_epoch_fails_saved_once(streamz, model, tmp_path):
    saving = keras.callbacks.ModelCheckpoint(str(tmp_path / "model.keras"))
    with pytest.raises(AssertionError, match="at most 1, got 5"), streamz.expect(SAVES, at_most=1):
        model.fit(np.ones((4, 2)), np.ones((4, 1)), epochs=5, callbacks=[saving], verbose=0)
