import pytest
import tensorflow as tf

import tfmetrics
from tfmetrics.reader import _counter_readings, _pipelines


@pytest.mark.parametrize(
    ("function", "kind"),
    [(lambda x, y: (x, y), "other"), (lambda x, y: (y, x), "map"), (lambda x, y: x, "map")],
)
def test_a_map_is_a_stage_unless_tensorflow_drops_it_for_changing_nothing(function, kind):
    tfmetrics.snapshot()
    iter(tf.data.Dataset.from_tensors((1, 2)).map(function))
    assert _pipelines.pipelines()[-1].stages[1].kind == kind


def noisy(x):
    return x + tf.random.normal([])


@pytest.mark.parametrize(
    ("function", "label", "is_random"),
    [
        (tf.function(tf.sin), "map(sin)", False),
        (noisy, "map(noisy)", True),
        (tf.function(noisy), "map(noisy)", True),
        (lambda x: tf.cond(x > 0, lambda: tf.function(noisy)(x), lambda: x), "map(<lambda>)", True),
        (lambda x: x + tf.random.stateless_uniform([], [1, 2]), "map(<lambda>)", True),
    ],
)
def test_a_random_op_is_found_at_any_depth(function, label, is_random):
    tfmetrics.snapshot()
    iter(tf.data.Dataset.from_tensors(1.0).map(function))
    stage = _pipelines.pipelines()[-1].stages[1]
    assert (stage.label, stage.is_random) == (label, is_random)


def test_the_stages_before_a_repeat_have_the_time_of_all_passes():
    def node(number, name, elements, inputs=""):
        lines = f"id: {number}", f'name: "{name}"', f"num_elements: {elements}", inputs
        return "\n    ".join(["nodes {", *lines, "processing_time: 1000000000\n"])

    text = node(1, "ForeverRepeat", 300, "inputs: 2") + node(2, "ParallelMapV2", 6)
    assert [each.seconds for each in _counter_readings._profile(text)] == [50, 1]
