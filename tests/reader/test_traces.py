import sys
from typing import ClassVar

import pytest
import tensorflow as tf
from support import series

import tfmetrics


def test_each_trace_counts_once_under_its_functions_name():
    reader = tfmetrics.CellReader("/tfmetrics/function/traces")

    @tf.function
    def halve(x):
        return x / 2

    for argument in (tf.ones([1]), tf.ones([1]), tf.ones([2]), 3):
        halve(argument)
    assert reader.read("halve") == 3


def test_without_its_probe_only_that_source_is_down_and_it_is_a_blind_spot(session, caplog):
    session.probes._failed.add("tracing_compilation._create_concrete_function")
    assert "_create_concrete_function" in " ".join(tfmetrics.status().blind_spots)
    for _ in range(2):
        page = series(tfmetrics.render())
    assert page["tfmetrics_source_up{source=traces}"] == 0
    assert page["tfmetrics_source_up{source=registry}"] == 1
    assert caplog.text.count("cannot count traces") == 1
    with pytest.raises(tfmetrics.UnsupportedError), tfmetrics.Streamz().no_retracing():
        pass


@pytest.mark.slow
def test_serving_waits_for_the_programs_import_and_then_sees_the_first_trace(python):
    """The job is scraped continuously, because a scrape could break the program's import."""
    python(
        """
        import importlib.util, os, sys, threading, urllib.request
        import tfmetrics

        server = tfmetrics.start(0)
        page = lambda: urllib.request.urlopen(server.url).read().decode()
        assert 'source_up{source="registry"} 0' in page()
        assert "tensorflow" not in sys.modules

        spec = importlib.util.find_spec("tensorflow")
        spec.loader = importlib.util.LazyLoader(spec.loader)
        sys.modules["tensorflow"] = lazy = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(lazy)
        page()
        assert "tensorflow.python" not in sys.modules
        del sys.modules["tensorflow"]

        threading.Thread(target=lambda: list(iter(page, None)), daemon=True).start()
        os.environ["TF_CPU_ALLOCATOR_USE_BFC"] = "true"
        import tensorflow as tf
        first = tf.function(lambda: None).get_concrete_function()
        assert 'traces_total{function="<lambda>"} 1' in page()
        assert 'source_up{source="registry"} 1' in page()
        os._exit(0)
        """
    ).succeeds()


@pytest.mark.slow
def test_device_memory_is_read_only_once_the_program_has_initialised_its_devices(python):
    python(
        """
        import tensorflow as tf, tfmetrics

        memory = lambda name: tfmetrics.snapshot()[f"/tfmetrics/device/{name}_bytes"].cells
        (cpu,) = tf.config.list_physical_devices("CPU")
        tfmetrics.render()
        assert memory("memory") == {}
        # Both raise once the context is initialised.
        tf.config.threading.set_intra_op_parallelism_threads(1)
        halves = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, halves)

        big = tf.random.uniform([2**23])
        held = memory("memory")["CPU:0",]
        del big
        assert set(memory("memory")) == {("CPU:0",), ("CPU:1",)}
        assert held - memory("memory")["CPU:0",] >= 2**25 <= memory("memory_peak")["CPU:0",]
        """,
        env={"TF_CPU_ALLOCATOR_USE_BFC": "true"},
    ).succeeds()


class Box:
    """A type of the user's, whose spec notes each use that TensorFlow itself does not make."""

    def __init__(self, size):
        self.size = size

    def __tf_tracing_type__(self, context):
        return BoxSpec(self.size)


class BoxSpec(tf.types.experimental.TraceType):
    uses: ClassVar = []

    def __init__(self, size):
        self._size = size

    def __getattribute__(self, name):
        if "/tfmetrics/" in sys._getframe(1).f_code.co_filename:
            BoxSpec.uses.append(name)
        return super().__getattribute__(name)

    def __eq__(self, other):
        if "/tfmetrics/" in sys._getframe(1).f_code.co_filename:
            BoxSpec.uses.append("__eq__")
        return type(other) is BoxSpec and self._size == other._size

    def __hash__(self):
        return self._size

    is_subtype_of = __eq__

    def most_specific_common_supertype(self, others):
        return None

    def placeholder_value(self, placeholder_context):
        return Box(self._size)


@pytest.mark.parametrize(
    "nest", [lambda box: box, lambda box: {"a": [box]}], ids=["bare", "nested"]
)
def test_a_retrace_runs_no_code_of_a_spec_of_the_users_and_still_names_the_argument(nest):
    streamz, unpack = tfmetrics.Streamz(), tf.function(lambda same, other: 1, autograph=False)
    unpack(nest(Box(1)), nest(Box(1)))
    with pytest.raises(AssertionError, match="other"), streamz.no_retracing():
        unpack(nest(Box(1)), nest(Box(2)))
    assert BoxSpec.uses == []
