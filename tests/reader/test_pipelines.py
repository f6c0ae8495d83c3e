import pytest
import tensorflow as tf

import tfmetrics
from tfmetrics.reader import _pipelines


@pytest.mark.parametrize(
    ("function", "kind"),
    [(lambda x, y: (x, y), "other"), (lambda x, y: (y, x), "map"), (lambda x, y: x, "map")],
)
def test_a_map_is_a_stage_unless_tensorflow_drops_it_for_changing_nothing(function, kind):
    tfmetrics.snapshot()
    iter(tf.data.Dataset.from_tensors((1, 2)).map(function))
    assert _pipelines.pipelines()[-1].stages[1].kind == kind
