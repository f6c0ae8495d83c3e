"""For TensorFlow 2.11, which exports every symbol that we need but has a third memory layout.

`make test-versions VERSIONS=2.11` runs these tests, and needs Python 3.10.
"""

import pytest
from support import TFMETRICS, series

import tfmetrics

REASON = r"cannot read TensorFlow 2\.11.*another memory layout.*Install TensorFlow 2\.14"


def test_every_way_in_is_refused_with_the_reason():
    for attempt in [
        tfmetrics.snapshot,
        lambda: tfmetrics.CellReader("/tensorflow/core/graph_runs"),
        lambda: tfmetrics.Counter("/test/counter", "Help."),
    ]:
        with pytest.raises(tfmetrics.UnsupportedError, match=REASON):
            attempt()


def test_the_page_answers_and_tensorflow_goes_on_working(caplog):
    import tensorflow as tf

    for _ in range(50):
        assert series(tfmetrics.render())["tfmetrics_source_up{source=registry}"] == 0
        assert sum(tf.data.Dataset.range(4).as_numpy_iterator()) == 6
    assert caplog.text.count("another memory layout") == 1


def test_doctor_says_what_to_do(launch):
    doctor = launch(*TFMETRICS, "doctor")
    doctor.says(REASON)
    assert doctor.wait() == 1
