"""They run on Keras 2 and 3, and on tf_keras where TF_USE_LEGACY_KERAS is set."""

import math
import threading
import time

import numpy as np
import pytest
import tensorflow as tf
from support import IS_KERAS_2, TFMETRICS, series

import tfmetrics
from tfmetrics._aggregation._loops import LoopTracker
from tfmetrics._instrumentation import _call_sites, _keras
from tfmetrics.keras import MetricsCallback

keras = tf.keras
only_keras_3 = pytest.mark.skipif(IS_KERAS_2, reason="not in Keras 2")
X = np.ones((20, 1), "float32")


def model(optimizer="sgd", **settings):
    built = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    built.compile(optimizer, "mse", **settings)
    return built


def of_unknown_length(batches):
    return tf.data.Dataset.from_tensors((X[:2], X[:2])).repeat(batches).filter(lambda x, y: True)


@pytest.mark.parametrize("per_execution", [1, 4])
def test_steps_are_counted_in_each_phase(cells, per_execution):
    built, callback = model(steps_per_execution=per_execution), MetricsCallback()
    started = time.time()
    built.fit(X, X, 2, epochs=2, validation_data=(X[:6], X[:6]), verbose=0, callbacks=[callback])
    built.evaluate(X, X, 4, verbose=0, callbacks=[callback])
    built.predict(X, 3, verbose=0, callbacks=[callback])
    expected = {"train": 20, "evaluate": 2 * 3 + 5, "predict": 7}
    assert cells("steps") == expected
    durations = cells("step_duration_seconds")
    assert {phase: each.num for phase, each in durations.items()} == expected
    assert 0 < sum(each.sum for each in durations.values()) < time.time() - started
    assert all(
        started < moment <= time.time() for moment in cells("last_step_timestamp_seconds").values()
    )
    assert cells("active") == dict.fromkeys(expected, False)


@pytest.mark.filterwarnings("ignore:Your input ran out", "ignore:`shuffle=True`")
@pytest.mark.parametrize("steps_per_epoch", [pytest.param(None, marks=only_keras_3), 6])
def test_training_steps_match_the_optimizer_on_data_of_unknown_length(cells, steps_per_epoch):
    data = tf.data.Dataset.from_tensor_slices((X, X)).batch(2).filter(lambda x, y: True)
    built = model(steps_per_execution=4)
    built.fit(data.repeat() if steps_per_epoch else data, epochs=2, steps_per_epoch=steps_per_epoch,
              verbose=0, callbacks=[MetricsCallback()])  # fmt: skip
    assert cells("steps") == {"train": built.optimizer.iterations.numpy()}


@only_keras_3
@pytest.mark.filterwarnings("ignore:Your input ran out", "ignore:`shuffle=True`")
def test_gradient_accumulation_counts_steps_and_not_updates(cells):
    built = model(keras.optimizers.SGD(gradient_accumulation_steps=4), steps_per_execution=8)
    built.fit(of_unknown_length(11), verbose=0, callbacks=[MetricsCallback()])
    assert cells("steps") == {"train": 11}


@pytest.mark.filterwarnings("ignore:Your input ran out")
@pytest.mark.parametrize(
    ("per_execution", "batches", "counted"), [(1, 7, 7), pytest.param(4, 7, 5, marks=only_keras_3)]
)
def test_of_a_last_execution_of_unknown_length_only_one_step_is_certain(
    cells, per_execution, batches, counted
):
    built = model(steps_per_execution=per_execution)
    built.evaluate(of_unknown_length(batches), verbose=0, callbacks=[MetricsCallback()])
    built.predict(of_unknown_length(batches), verbose=0, callbacks=[MetricsCallback()])
    assert cells("steps") == {"evaluate": counted, "predict": counted}


def test_values_are_those_of_keras(cells):
    schedule = keras.optimizers.schedules.ExponentialDecay(0.1, 10, 0.5)
    built, active = model(keras.optimizers.SGD(schedule), metrics=["mae"]), []
    watcher = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: active.append(cells("active")))
    history = built.fit(X, X, 4, epochs=2, validation_data=(X, X), verbose=0,
                        callbacks=[MetricsCallback(), watcher]).history  # fmt: skip
    assert cells("value") == pytest.approx(
        {
            **{f"train/{name}": values[-1] for name, values in history.items()},
            "evaluate/loss": history["val_loss"][-1],
            "evaluate/mae": history["val_mae"][-1],
            "train/epoch": 2,
            "train/learning_rate": float(built.optimizer.learning_rate),
        }
    )
    assert cells("value")["train/learning_rate"] < 0.06
    assert active == [{"train": True, "evaluate": False}] * 2


def test_nan_is_exported_as_nan_without_the_callback():
    model().fit(X * np.nan, X, verbose=0)
    assert math.isnan(series(tfmetrics.render())["tfmetrics_model_value{name=loss,phase=train}"])
    assert tfmetrics.status().blind_spots == ()


def test_start_turns_keras_off_and_only_an_argument_turns_it_on_again(cells):
    built = model()
    for options, steps in [({"keras": False}, {}), ({}, {}), ({"keras": True}, {"predict": 1})]:
        with tfmetrics.start(0, **options):
            built.predict(X, verbose=0)
        assert cells("steps") == steps


def test_tensors_on_a_device_are_not_read_in_each_step(monkeypatch):
    monkeypatch.setattr(_call_sites, "has_seen_async", True)
    monkeypatch.setattr(_keras, "_device_read_due", 0.0)
    monkeypatch.setattr(_keras, "_DEVICE_READ_SECONDS", 1000)
    history = keras.callbacks.History()
    history.set_model(model())
    reports = [_keras.batch_values(history, {"loss": tf.ones([])}) for _ in range(3)]
    assert [sorted(each.values) for each in reports] == [["learning_rate", "loss"], [], []]


@pytest.mark.parametrize("phase", ["train", "evaluate", "predict"])
def test_a_program_that_records_its_own_steps_keeps_its_figures(cells, phase):
    built = model()
    method = {"train": built.fit, "evaluate": built.evaluate, "predict": built.predict}[phase]
    data = [X] if phase == "predict" else [X, X]
    for _ in tfmetrics.steps(range(3), phase):
        tfmetrics.record_values(loss=-1)
        method(*data, batch_size=5, verbose=0)
    assert (cells("steps"), cells("value")[f"{phase}/loss"]) == ({phase: 3}, -1)


def test_steps_that_are_recorded_after_predict_are_not_counted_twice(cells):
    built = model()
    for _ in range(3):
        built.predict(X, 5, verbose=0)
        tfmetrics.record_step(steps=4, phase="predict")
    assert cells("steps") == {"predict": 12}


def test_keras_counts_again_after_the_loop_that_recorded_its_steps(cells):
    built = model()
    for _ in range(3):
        tfmetrics.record_step(phase="evaluate")
    built.evaluate(X, X, 5, verbose=0)
    assert cells("steps") == {"evaluate": 7}


def test_data_that_is_wrapped_in_steps_is_not_counted_twice(cells):
    def batches():
        yield from tfmetrics.steps([X] * 5, "predict")

    data = tf.data.Dataset.from_generator(batches, output_signature=tf.TensorSpec(X.shape))
    model().predict(data, verbose=0, steps=5)
    assert cells("steps") == {"predict": 5}


@pytest.mark.parametrize("hook", ["on_epoch_end", "on_train_batch_begin"])
def test_a_fit_in_a_callback_adds_its_steps_to_those_of_the_outer_fit(cells, hook):
    inner, outer = model(steps_per_execution=2), model()
    fits = keras.callbacks.LambdaCallback(
        **{hook: lambda *_, **__: inner.fit(X, X, 5, verbose=0, callbacks=[MetricsCallback()])}
    )
    outer.fit(X, X, 10, epochs=2, verbose=0, callbacks=[fits])
    assert inner.optimizer.iterations.numpy() >= 8
    assert cells("steps") == {"train": 4 + inner.optimizer.iterations.numpy()}
    assert (cells("value")["train/epoch"], cells("active")) == (2, {"train": False})


@only_keras_3
def test_a_list_of_callbacks_inside_another_does_not_repeat_its_steps(cells):
    inner = keras.callbacks.CallbackList([keras.callbacks.Callback()])
    model().fit(X, X, 5, epochs=2, validation_data=(X, X), verbose=0, callbacks=[inner])
    assert cells("steps") == {"train": 8, "evaluate": 8}


@only_keras_3
def test_where_keras_dispatches_asynchronously_it_still_does(cells, monkeypatch):
    monkeypatch.setattr("keras.src.backend.IS_THREAD_SAFE", True, raising=False)
    threads = set()

    class Noting(MetricsCallback):
        def on_train_batch_end(self, batch, logs=None):
            threads.add(threading.current_thread())
            super().on_train_batch_end(batch, logs)

    model(steps_per_execution=3).fit(X, X, 1, epochs=3, verbose=0, callbacks=[Noting()])
    assert threading.main_thread() not in threads
    assert cells("steps") == {"train": 60}


def test_no_tensor_in_the_logs_is_read(cells):
    class OnADevice:
        def __float__(self):
            pytest.fail("waited for the device")

    callback = MetricsCallback()
    callback.on_train_batch_end(
        0, {"loss": OnADevice(), "image": tf.ones([2]), "lr": np.float32(1)}
    )
    assert cells("value") == {"train/lr": 1}


@pytest.mark.parametrize(
    ("owner", "broken", "message"),
    [
        (_keras, "batch_values", "MetricsCallback has failed"),
        (LoopTracker, "time_steps", "cannot handle"),
    ],
)
def test_a_fault_is_logged_once_and_training_goes_on(monkeypatch, caplog, owner, broken, message):
    monkeypatch.setattr(owner, broken, None)
    built = model()
    built.fit(X, X, 2, verbose=0, callbacks=[MetricsCallback()])
    assert built.optimizer.iterations.numpy() == 10
    tfmetrics.status()
    assert caplog.text.count(message) == 1
    caplog.clear()


def test_saves_are_counted_and_timed(cells, tmp_path):
    built, began = model(), time.monotonic()
    saver = keras.callbacks.ModelCheckpoint(str(tmp_path / "a.weights.h5"), save_weights_only=True)
    built.fit(X, X, epochs=3, verbose=0, callbacks=[saver])
    built.save(str(tmp_path / "b.keras"))
    saves = cells("save_duration_seconds")[""]
    assert saves.num == 4
    assert 0 < saves.sum < time.monotonic() - began


@pytest.mark.slow
def test_run_records_an_unchanged_script_and_sums_it_up(launch, tmp_path):
    (tmp_path / "job.py").write_text(
        "import numpy as np, tensorflow as tf, tfmetrics\n"
        "model = tf.keras.Sequential([tf.keras.layers.Dense(1)])\n"
        "model.compile('sgd', 'mse', steps_per_execution=2)\n"
        "x = np.full((10, 1), np.nan)\n"
        "model.fit(x, x, 2, epochs=2, validation_data=(x, x), verbose=0)\n"
        "model.predict(x, 5, verbose=0, callbacks=[tfmetrics.keras.MetricsCallback()])\n"
    )
    job = launch(*TFMETRICS, "run", "--textfile", "job.prom", "job.py").succeeds()
    text = (tmp_path / "job.prom").read_text()
    for phase, steps in {"train": 10, "evaluate": 10, "predict": 2}.items():
        assert f'steps_total{{textfile="job.prom",phase="{phase}"}} {steps}\n' in text
    assert ": 10 train steps, 10 evaluate steps, 2 predict steps. Training ran at" in job.stderr
    assert "(loss_not_finite), critical" in job.stderr
    assert f"At {tmp_path}/job.py:5: " in job.stderr


def test_the_pipeline_that_each_predict_optimises_is_no_compilation():
    built = model()
    built.predict(X, verbose=0)
    later = tfmetrics.Streamz()
    for _ in range(8):
        built.predict(X, verbose=0)
    optimising = later.read("/tensorflow/core/function_graph_optimization_time_usecs") / 1e6
    assert later.time()["compiling"] < optimising / 2


def test_a_step_on_a_device_that_python_does_not_wait_for_is_timed_whole(launch, tmp_path):
    (tmp_path / "job.py").write_text(ON_A_DEVICE)
    said = launch(*TFMETRICS, "run", "--port=0", "job.py").succeeds().stdout
    assert float(said.splitlines()[-1]) >= 0.15


ON_A_DEVICE = """
import time, tensorflow as tf, tfmetrics
tf.config.experimental.set_synchronous_execution(False)

def work(x):
    with tf.control_dependencies([tf.numpy_function(lambda: time.sleep(0.2), [], [])]):
        return tf.identity(x)

layers = [tf.keras.Input((1,)), tf.keras.layers.Lambda(work, (1,)), tf.keras.layers.Dense(1)]
model = tf.keras.Sequential(layers)
model.compile("sgd", "mse", jit_compile=False)
model.fit(tf.ones([6, 1]), tf.ones([6, 1]), batch_size=1)
steps = tfmetrics.snapshot()["/tfmetrics/model/step_duration_seconds"].cells["train",]
print(f"\\n{steps.sum / steps.num}")
"""
