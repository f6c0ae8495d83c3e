import ctypes
import dataclasses
import struct
import sys
import threading

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from support import TENSORFLOW, page_of
from tensorflow.python.eager import monitoring

import tfmetrics
from tfmetrics.reader import _canary, _core, _registry


def test_snapshot_has_tensorflows_own_metrics_in_their_own_units(tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "data")) as writer:
        writer.write(b"x" * 1000)
    before = tfmetrics.snapshot()["/tensorflow/data/bytes_read"].cells.get(("TFRecord",), 0)
    list(tf.data.TFRecordDataset(str(tmp_path / "data")))
    metric = tfmetrics.snapshot()["/tensorflow/data/bytes_read"]
    assert (metric.kind, metric.value_type, metric.label_names) == ("cumulative", "int", ("name",))
    assert metric.cells["TFRecord",] - before == 1000


def test_a_snapshot_cannot_be_changed():
    snapshot = tfmetrics.snapshot()
    metric = snapshot["/tensorflow/data/bytes_read"]
    with pytest.raises(TypeError):
        snapshot["/x"] = metric
    with pytest.raises(TypeError):
        metric.cells["x",] = 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        metric.name = "/x"


def test_a_mistyped_path_names_the_nearest():
    with pytest.raises(KeyError, match="nearest are /tensorflow/data/bytes_read") as caught:
        tfmetrics.snapshot()["/tensorflow/data/byte_read"]
    assert isinstance(caught.value, tfmetrics.UnknownMetricError)


def test_a_byte_and_the_text_of_its_escape_stay_two_cells(path):
    counter = monitoring.Counter(path, "Help.", "file")
    counter.get_cell(b"caf\xe9").increase_by(1)
    counter.get_cell("caf\\xe9").increase_by(2)
    assert sorted(tfmetrics.snapshot()[path].cells.values()) == [1, 2]


def test_the_canary_leaves_nothing_behind():
    assert [path for path in tfmetrics.snapshot() if "canary" in path] == []


@pytest.mark.parametrize(
    ("start", "offset", "part"),
    [("", 0, "a list's size"), ("", 24, "type"), ("", 32, "integer"),
     ("histogram", 0, "histogram"), ("percentiles", 24, "percentiles"),
     ("percentiles", 96, "percentiles"), ("times", 8, "times")],
)  # fmt: skip
def test_the_canary_notices_a_field_out_of_place(start, offset, part):
    with _canary.registered(_registry.load()):
        collection = _core.collect()
    layout = _canary.find_layout(collection, _core.attach())
    assert layout.has_double == (TENSORFLOW >= (2, 16))
    offset += getattr(layout, start, 0)
    memory = _canary._PipeReader()
    point_set = memory.look_up(collection + 48, b"/tfmetrics/canary/Counter")
    field = memory.unpack("Q", memory.only_item(point_set + 32, 8))[0] + offset
    original = memory.read(field, 8)
    memory.close()
    ctypes.memmove(field, struct.pack("Q", 7), 8)
    with pytest.raises(_canary.LayoutMismatch, match=part):
        _canary.find_layout(collection, _core.attach())
    ctypes.memmove(field, original, 8)
    assert _canary.find_layout(collection, _core.attach()) == layout
    _core.free(collection)


@pytest.mark.parametrize("address", [0, 8, 2**47, 2**64 - 64])
def test_the_canary_survives_a_wild_pointer(address):
    with pytest.raises(_canary.LayoutMismatch, match="pointer"):
        _canary.find_layout(address, 0)


def test_other_threads_run_while_tensorflow_collects(path):
    counter = tfmetrics.Counter(path, "Help.", "n")
    for number in range(500):
        counter.get_cell(str(number))
    go, ran = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: go.wait() and ran.set())
    thread.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # now only a call that releases the GIL lets that thread run
    try:
        go.set()
        collections = []
        while not ran.is_set() and len(collections) < 200:
            collections.append(_core.collect())
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)
    thread.join()
    for collection in collections:
        _core.free(collection)


@settings(max_examples=60)
@given(
    st.dictionaries(
        st.tuples(*[st.text(st.sampled_from('a%"\\\n\x01\x7f,é'), max_size=3)] * 2),
        st.integers(-(2**63), 2**63 - 1),
        max_size=4,
    ),
    st.text(st.sampled_from('%s"\\\nø\x01'), max_size=3),
)
def test_packed_cells_read_and_print_like_any_others(cells, constant):
    gauge = monitoring.IntGauge("/test/packed", "Help.", "a", "b")
    for key, value in cells.items():
        gauge.get_cell(*key).set(value)
    metric = tfmetrics.snapshot()["/test/packed"]
    del gauge
    plain = dataclasses.replace(metric, cells=dict(metric.cells))
    assert (metric.cells, len(metric.cells), metric) == (cells, len(cells), plain)
    ours, reference = (
        page_of([each], max_cells=None, labels={"c": constant}).render().partition(b"# HELP tfm")[0]
        for each in (metric, plain)
    )
    assert ours == reference
