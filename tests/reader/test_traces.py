import pytest
import tensorflow as tf
from support import series

import tfmetrics
from tfmetrics._probes import _installer


def test_each_trace_counts_once_under_its_functions_name():
    reader = tfmetrics.CellReader("/tfmetrics/function/traces")

    @tf.function
    def halve(x):
        return x / 2

    for argument in (tf.ones([1]), tf.ones([1]), tf.ones([2]), 3):
        halve(argument)
    assert reader.read("halve") == 3


def test_without_its_probe_only_that_source_is_down_and_it_is_a_blind_spot(monkeypatch, caplog):
    monkeypatch.setattr(_installer, "_failed", {"tracing_compilation._create_concrete_function"})
    assert "_create_concrete_function" in " ".join(tfmetrics.status().blind_spots)
    for _ in range(2):
        page = series(tfmetrics.render())
    assert page["tfmetrics_source_up{source=traces}"] == 0
    assert page["tfmetrics_source_up{source=registry}"] == 1
    assert caplog.text.count("traces are not counted") == 1
    with pytest.raises(tfmetrics.UnsupportedError), tfmetrics.Streamz().no_retracing():
        pass


@pytest.mark.slow
def test_serving_waits_for_the_hosts_import_and_then_sees_the_first_trace(python):
    """Scraped without a pause meanwhile, since that is what could break the host's import."""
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
def test_device_memory_is_read_only_once_the_host_has_initialised_its_devices(python):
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
