"""TensorFlow itself produces each label value that is listed as known."""

import pytest
import tensorflow as tf

import tfmetrics
from tfmetrics._cli import _listing
from tfmetrics.reader._label_values import KNOWN

v1, Dataset = tf.compat.v1, tf.data.Dataset


def save_and_load():
    for kind in (tf.train.Checkpoint, v1.train.Checkpoint):
        checkpoint = kind(step=tf.Variable(1.0))
        checkpoint.restore(checkpoint.save("./checkpoint"))
    checkpoint = tf.train.Checkpoint(step=tf.Variable(1.0))
    checkpoint.write("./async", tf.train.CheckpointOptions(enable_async=True))
    checkpoint.sync()
    with tf.Graph().as_default(), v1.Session() as session:
        x, weight = v1.placeholder(tf.float32), tf.Variable(1.0)
        session.run(weight.initializer)
        saver = v1.train.Saver()
        saver.restore(session, saver.save(session, "./saver"))
        v1.saved_model.simple_save(session, "old", {"x": x}, {"y": x * weight})
    with tf.Graph().as_default(), v1.Session() as session:
        v1.saved_model.load(session, ["serve"], "old")
    tf.saved_model.save(tf.Module(), "new")
    for model in ("old", "new"):
        tf.saved_model.load(model)


def read_data():
    with tf.io.TFRecordWriter("records") as writer:
        writer.write(b"abcd")
    tf.io.write_file("text", "abc\n")
    numbers = Dataset.from_tensor_slices([1, 2, 3])
    for data in (
        tf.data.TFRecordDataset("records"),
        tf.data.TextLineDataset("text"),
        tf.data.FixedLengthRecordDataset("text", 4),
        numbers.map(lambda x: x + 1).filter(lambda y: y > 0).cache().shuffle(2).repeat(2).batch(2),
        numbers.interleave(Dataset.from_tensors, num_parallel_calls=tf.data.AUTOTUNE),
        numbers.map(lambda x: x + 1, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE),
    ):
        list(data)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_workload_moves_every_known_value(streamz, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_and_load()
    read_data()
    with tf.device("CPU"):
        for jit_compile in (True, False):
            tf.function(lambda x: x * 2, jit_compile=jit_compile)(tf.ones([2]))

    snapshot, changes = tfmetrics.snapshot(), streamz.changes()
    moved = {
        (path, *pair)
        for path, cells in changes.items()
        for key in cells
        for pair in zip(snapshot[path].label_names, key, strict=True)
    }
    known = {
        (path, label, value)
        for path, labels in KNOWN.items()
        for label, values in labels.items()
        for value in values
    }
    assert known - moved == set()


def test_the_list_gives_them():
    rows = [row for row in _listing.rows() if row["path"].endswith("/write/write_durations")]
    assert "checkpoint_v2" in rows[0]["label_values"]["api_label"]
    assert "  api_label=checkpoint_v2|checkpoint_v1|" in _listing.as_table(rows)
