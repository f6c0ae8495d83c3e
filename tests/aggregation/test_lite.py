"""The calls of TensorFlow Lite and LiteRT."""

import contextlib
import gc
import inspect
import json
import threading

import numpy as np
import pytest
import tensorflow as tf
from support import TFMETRICS, wait_until

import tfmetrics

pytestmark = pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")
X = np.ones((256, 256), "float32")


class Powers(tf.Module):
    @tf.function(input_signature=[tf.TensorSpec(X.shape)])
    def power(self, x):
        return {"y": x @ x @ x @ x}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder, module = tmp_path_factory.mktemp("lite") / "vision" / "4", Powers()
    tf.saved_model.save(module, str(folder), {"classify": module.power})
    content = tf.lite.TFLiteConverter.from_saved_model(str(folder)).convert()
    (folder / "model.tflite").write_bytes(content)
    return folder / "model.tflite"


@pytest.fixture(params=["tensorflow", "LiteRT"])
def interpreter_class(request):
    if request.param == "LiteRT":
        return pytest.importorskip("ai_edge_litert.interpreter").Interpreter
    return tf.lite.Interpreter


def invoke(interpreter, x=X):
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()


def ready(interpreter):
    interpreter.allocate_tensors()
    return interpreter


def counts():
    calls = tfmetrics.status().calls
    return {(each.model, each.version, each.function): (each.count, each.errors) for each in calls}


def test_calls_are_counted_under_the_name_of_the_file(interpreter_class, file, streamz):
    interpreter = ready(interpreter_class(num_threads=1, model_path=str(file)))
    for _ in range(3):
        invoke(interpreter)
    with pytest.raises(ValueError, match="FLOAT64"):
        invoke(interpreter, X.astype("float64"))
    interpreter.get_signature_runner()(x=X)
    assert counts() == {("vision", "4", "invoke"): (4, 1), ("vision", "4", "classify"): (1, 0)}
    assert streamz.calls(function="invoke").rows == 4 * len(X)
    assert streamz.calls(function="classify").rows == len(X)
    assert streamz.read("tfmetrics_model_load_duration_seconds_count", model="vision") == 1
    assert tfmetrics.status().workload == "inference"


def test_the_signature_of_the_class_is_unchanged(interpreter_class, session):
    watched = inspect.signature(interpreter_class)
    session.stop()
    assert watched == inspect.signature(interpreter_class)


def test_a_model_from_memory_is_unnamed_until_it_is_named(interpreter_class, file):
    interpreter = ready(interpreter_class(model_content=file.read_bytes()))
    invoke(interpreter)
    tfmetrics.name_model(interpreter, "edge", 2)
    invoke(interpreter)
    runner = interpreter.get_signature_runner()
    runner(x=X)
    tfmetrics.name_model(runner, "edge", 3)
    runner(x=X)
    assert list(counts()) == [
        ("unnamed", "", "invoke"),
        ("edge", "2", "invoke"),
        ("edge", "2", "classify"),
        ("edge", "3", "classify"),
    ]


@pytest.mark.parametrize(("files", "name"), [(1, ("vision", "4")), (2, ("unnamed", ""))])
def test_an_earlier_interpreter_is_named_only_if_one_file_is_open(
    interpreter_class, file, session, tmp_path, files, name
):
    session.stop()
    gc.collect()  # the interpreters of other tests
    (tmp_path / "other.bin").write_bytes(file.read_bytes())
    earlier = [interpreter_class(str(path)) for path in (file, tmp_path / "other.bin")[:files]]
    in_memory = interpreter_class(model_content=file.read_bytes())
    tfmetrics.router()
    invoke(ready(earlier[0]))
    in_memory.get_signature_runner()(x=X)
    assert list(counts()) == [(*name, "invoke"), ("unnamed", "", "classify")]


def test_a_compiled_model(file):
    compiled = pytest.importorskip("ai_edge_litert.compiled_model").CompiledModel
    for model in (compiled.from_file(str(file)), compiled.from_buffer(file.read_bytes())):
        model.run_by_index(0, model.create_input_buffers(0), model.create_output_buffers(0))
    assert counts() == {("vision", "4", "run"): (1, 0), ("unnamed", "", "run"): (1, 0)}


@pytest.mark.slow
@pytest.mark.parametrize("is_shared", [True, False])
def test_the_advice_is_about_threads_only_if_they_are_the_cause(file, watcher, is_shared):
    interpreter = ready(tf.lite.Interpreter(str(file)))
    _view = None if is_shared else interpreter.tensor(0)()  # this causes the same exception

    def serve():
        for _ in range(20):
            with contextlib.suppress(RuntimeError):
                interpreter.invoke()

    def failing():
        threads = [threading.Thread(target=serve) for _ in range(3 if is_shared else 1)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
        with watcher.recorder.aggregator() as aggregator:
            aggregator.birth -= 2
        watcher.monitor.tick()
        return [each for each in tfmetrics.findings() if each.kind == "calls_failing"]

    (found,) = wait_until(failing)
    assert ("lock" in found.advice) == is_shared
    assert found.location.function == "serve"


WITHOUT_TENSORFLOW = """
import sys
import numpy as np
from ai_edge_litert.interpreter import Interpreter

runner = Interpreter(sys.argv[1]).get_signature_runner()
for _ in range(5):
    runner(x=np.ones((256, 256), "float32"))
assert "tensorflow" not in sys.modules
"""


@pytest.mark.parametrize("flags", [[], ["--children"]])
def test_a_program_that_never_imports_tensorflow(launch, file, tmp_path, flags):
    pytest.importorskip("ai_edge_litert")
    (tmp_path / "job.py").write_text(WITHOUT_TENSORFLOW)
    job = launch(*TFMETRICS, "run", "--port", 0, "--report", "r.json", *flags, "job.py", file)
    job.succeeds()
    report = json.loads((tmp_path / "r.json").read_text())
    (process,) = report["processes"] if flags else [report]
    (calls,) = process["calls"]
    assert (calls["model"], calls["function"], calls["count"]) == ("vision", "classify", 5)
