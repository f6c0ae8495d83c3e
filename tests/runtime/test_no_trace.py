"""A watched job has the same results, output, warnings and errors as an unwatched one."""

import json
import sys

import pytest
from support import TFMETRICS

FIT = """
import numpy as np, tensorflow as tf
keras = tf.keras
keras.utils.set_random_seed(1)
X = np.random.rand(32, 2).astype("float32")
def model(optimizer="sgd"):
    built = keras.Sequential([keras.Input((2,)), keras.layers.Dropout(0.3), keras.layers.Dense(1)])
    built.compile(optimizer, "mse")
    return built
"""


@pytest.fixture
def both(launch, tmp_path):
    """What a job prints, which has to be the same with and without tfmetrics."""

    def run(code, **env):
        (tmp_path / "job.py").write_text(code)
        env = {"TF_CPP_MIN_LOG_LEVEL": "3", **env}
        watched = launch(
            *TFMETRICS, "run", "--keras", "--port=0", "--report=run.json", "job.py", "a", env=env
        )
        alone = launch(sys.executable, "job.py", "b", env=env)
        assert watched.succeeds().stdout == alone.succeeds().stdout
        assert "cannot" not in watched.stderr
        return alone.stdout, json.loads((tmp_path / "run.json").read_text())

    return run


@pytest.mark.slow
def test_weights_random_state_and_the_exported_model_are_those_of_the_job_alone(both):
    printed, report = both(
        FIT
        + """
import hashlib, random, re, sys
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

class Restless(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self):
        self.calls = tf.Variable(0.0)
    def __call__(self, step):
        return 0.1 / self.calls.assign_add(1.0) + tf.random.uniform([], 0, 0.01)

built = model(keras.optimizers.SGD(Restless()))
print(built.fit(X, X[:, :1], 4, epochs=3, validation_split=0.25, verbose=0).history)
print([each.tolist() for each in built.get_weights()])
print(random.random(), np.random.rand(), float(tf.random.uniform([])))
module = tf.Module()
module.kernel = tf.Variable(built.get_weights()[0])
module.serve = tf.function(lambda x: x @ module.kernel, input_signature=[tf.TensorSpec([None, 2])])
tf.saved_model.save(module, sys.argv[1])
saved = SavedModel.FromString(open(f"{sys.argv[1]}/saved_model.pb", "rb").read())
# TensorFlow numbers its functions by a counter that every new tensor moves on.
lines = sorted(re.sub(r"\\d+", "", str(saved)).splitlines())
print(hashlib.sha256("".join(lines).encode()).hexdigest())
loaded = tf.saved_model.load(sys.argv[1])
print(loaded.serve(X[:2]).numpy().tolist())
"""
    )
    assert len(printed.splitlines()) == 5
    assert report["steps"]["train"] == 18


@pytest.mark.slow
def test_tracebacks_warnings_signatures_and_lists_of_callbacks_hold_nothing_of_ours(both):
    printed, _ = both(
        FIT
        + """
import copy, inspect, pickle, traceback, warnings

def shown(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            action()
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            print(type(error).__name__, [(each.filename, each.name) for each in frames])
    print([(each.filename, each.lineno) for each in caught])

missing = tf.data.TFRecordDataset("missing").map(lambda _: (X, X[:, :1]))
shown(lambda: model().fit(missing, verbose=0))
shown(lambda: model().save("no/such/folder.keras"))
shown(lambda: tf.train.Checkpoint().restore("missing"))
unbuilt = keras.Sequential([keras.layers.Dense(1)])
shown(lambda: keras.saving.save_model(unbuilt, f"{id(unbuilt)}.keras"))

own = keras.callbacks.CallbackList([keras.callbacks.TerminateOnNaN()])
own.on_train_begin()
for each in (own, copy.deepcopy(own), pickle.loads(pickle.dumps(own))):
    print([type(callback).__name__ for callback in each.callbacks])
for method in (keras.Model.fit, keras.Model.save, tf.GradientTape.gradient):
    print(inspect.signature(method).parameters.keys(), method.__name__, len(method.__doc__ or ''))
    print(inspect.getsourcefile(inspect.unwrap(method)), inspect.isfunction(method))
"""
    )
    assert "NotFoundError" in printed
    assert "tfmetrics/_" not in printed


def test_keras_on_jax_trains_as_alone_and_what_is_not_seen_is_said(both):
    pytest.importorskip("jax")
    _, report = both(
        """
import keras, numpy as np
keras.utils.set_random_seed(1)
x = np.ones((32, 2), "float32")
model = keras.Sequential([keras.layers.Dense(1)])
model.compile("adam", "mse")
print(model.fit(x, x[:, :1], 4, epochs=2, verbose=0).history)
""",
        KERAS_BACKEND="jax",
    )
    assert report["steps"] == {"train": 16}
    assert ["Keras runs on jax" in each for each in report["blind_spots"]] == [True]


@pytest.mark.slow
def test_a_parent_whose_children_use_tensorflow_says_that_it_cannot_see_them(python):
    python(
        """
        import subprocess, sys, time, tfmetrics
        code = "import tensorflow; input()"
        with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as child:
            deadline = time.monotonic() + 90
            while not (spots := tfmetrics.status().blind_spots):
                assert time.monotonic() < deadline
                time.sleep(0.2)
            child.communicate(b"\\n")
        assert "Child processes use TensorFlow" in spots[0]
        """
    ).succeeds()
