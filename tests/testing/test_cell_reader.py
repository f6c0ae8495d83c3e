import collections
import itertools
import unittest

import pytest
import tensorflow as tf
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

import tfmetrics
from tfmetrics import ANY, CellReader

pytestmark = pytest.mark.filterwarnings("ignore:.*has never existed")


def test_read_counts_from_the_reader_and_delta_from_the_last_delta(path):
    counter = tfmetrics.Counter(path, "", "a")
    counter.get_cell("x").increase_by(100)
    reader = CellReader(path)
    counter.get_cell("x").increase_by(5)
    counter.get_cell("y").increase_by(1)
    assert [reader.read("x"), reader.delta("x"), reader.delta("x"), reader.read("x")] == [
        5,
        5,
        0,
        5,
    ]
    assert reader.delta("y") == 1


def test_an_int_gauge_reads_its_value_and_its_delta_may_be_negative(path):
    cell = tfmetrics.IntGauge(path, "").get_cell()
    cell.set(100)
    reader = CellReader(path)
    cell.set(40)
    assert [reader.read(), reader.delta(), reader.delta()] == [40, -60, 0]


@pytest.mark.parametrize(
    ("define", "zero", "value"),
    [(tfmetrics.StringGauge, "", "a"), (tfmetrics.BoolGauge, False, True)],
)
def test_strings_and_bools_are_read_but_have_no_delta(path, define, zero, value):
    gauge, reader = define(path, ""), CellReader(path)
    assert reader.read() == zero
    gauge.get_cell().set(value)
    assert reader.read() == CellReader(path).read() == value
    with pytest.raises(tfmetrics.Error, match="use read"):
        reader.delta()


def test_histograms_subtract_bucket_by_bucket(path):
    sampler = tfmetrics.Sampler(path, tfmetrics.ExponentialBuckets(1, 10, 2), "", "a")
    sampler.get_cell("x").add(5)
    reader = CellReader(path)
    for sample in (-1, 5, 50):
        sampler.get_cell("x").add(sample)
    read = reader.read("x")
    assert (read.num, read.sum, read.sum_squares, read.bucket) == (3, 54, 2526, (1, 1, 1))
    assert [reader.delta("x").bucket, reader.delta("x").bucket] == [(1, 1, 1), (0, 0, 0)]
    assert reader.read("untouched") == tfmetrics.Histogram()


def test_percentiles_subtract_their_totals():
    @tf.nondifferentiable_batch_function(1, 8, 100)
    def double(x):
        return x * 2

    serve = tf.function(lambda x: double(x))
    path = "/tensorflow/serving/batching/input_batch_size"
    serve(tf.ones([3, 1]))
    reader, streamz = CellReader(path), tfmetrics.Streamz()
    serve(tf.ones([3, 1]))
    serve(tf.ones([3, 1]))
    (labels,) = streamz.changes()[path]
    read = reader.read(*labels)
    assert (read.num, read.sum, dict(read.points)[50]) == (2, 6, 3)
    assert [reader.delta(*labels).num, reader.delta(*labels).num, reader.read("a", "b").num] == [
        2,
        0,
        0,
    ]


def test_reading_creates_no_cell(path):
    tfmetrics.Counter(path, "", "a")
    assert [CellReader(path).read("x"), CellReader(path).delta("x")] == [0, 0]
    assert tfmetrics.snapshot()[path].cells == {}


def test_a_metric_may_register_after_its_reader(path):
    reader = CellReader(path)
    tfmetrics.Counter(path, "").get_cell().increase_by(3)
    assert [reader.read(), reader.delta()] == [3, 3]


@pytest.mark.parametrize("method", ["read", "delta"])
def test_a_typo_never_passes(method):
    reader = CellReader("/tensorflow/core/xla_compilation")
    with pytest.raises(tfmetrics.UnknownMetricError, match="/tensorflow/core/xla_compilations"):
        getattr(reader, method)()


def test_labels_go_by_position_or_by_name(path):
    reader, streamz = CellReader(path), tfmetrics.Streamz()
    tfmetrics.Counter(path, "", "self", "path").get_cell("x", "y").increase_by(2)
    assert (
        reader.read("x", "y") == reader.read("x", path="y") == reader.read(path="y", self="x") == 2
    )
    assert streamz.read(path, self="x", path="y") == 2


@pytest.mark.parametrize(
    ("labels", "named"),
    [((), {}), (("x", "y"), {}), ((), {"b": "x"}), (("x",), {"a": "x"}), ((1.5,), {})],
)
def test_wrong_labels_raise(path, labels, named):
    tfmetrics.Counter(path, "", "a")
    with pytest.raises(tfmetrics.ConfigError, match=r"'a'"):
        CellReader(path).read(*labels, **named)


@pytest.mark.parametrize(
    "bounds", [{}, {"by": 1, "at_least": 1}, {"at_least": 2, "at_most": 1}, {"by": "1"}]
)
def test_expect_refuses_bounds_that_check_nothing(bounds):
    with pytest.raises(tfmetrics.ConfigError):
        tfmetrics.Streamz().expect("/tensorflow/core/graph_runs", **bounds)


def test_a_metric_stands_for_its_path(path, streamz):
    counter = tfmetrics.Counter(path, "", "code")
    reader = CellReader(counter)
    with streamz.expect(counter, 200, by=2):
        counter.get_cell(200).increase_by(2)
    assert reader.read(200) == streamz.read(counter, "200") == streamz.delta(counter, code=200) == 2
    assert streamz.changes()[counter] == {("200",): 2}
    with pytest.raises(TypeError, match=f"expected a path.*CounterCell of {path}"):
        streamz.read(counter.get_cell(200))


def test_any_sums_over_a_label(path):
    counter = tfmetrics.Counter(path, "", "a", "b")
    counter.get_cell("x", "p").increase_by(100)
    streamz = tfmetrics.Streamz()
    with streamz.expect(path, ANY, ANY, by=7), streamz.expect(path, "x", b=ANY, by=3):
        for value, key in [(1, "xp"), (2, "xq"), (4, "yq")]:
            counter.get_cell(*key).increase_by(value)
    assert [streamz.read(path, ANY, "q"), streamz.delta(path, ANY, "p")] == [6, 1]
    assert [streamz.delta(path, ANY, "p"), streamz.delta(path, "x", "p")] == [0, 1]
    failure = pytest.raises(AssertionError, match=r"\{a=ANY, b='q'\}: expected .* 0, got 1")
    with failure, streamz.expect(path, ANY, "q", by=0):
        counter.get_cell("z", "q").increase_by(1)


def test_any_sums_histograms_but_not_strings(path, streamz):
    sampler = tfmetrics.Sampler(path, tfmetrics.ExponentialBuckets(1, 10, 2), "", "a")
    sampler.get_cell("x").add(5)
    sampler.get_cell("y").add(50)
    read = streamz.read(sampler, ANY)
    assert (read.num, read.min, read.max, read.bucket) == (2, 5, 50, (0, 1, 1))
    with pytest.raises(TypeError, match="ANY cannot sum"):
        streamz.read(tfmetrics.StringGauge(f"{path}s", "", "a"), ANY)


def test_the_extremes_of_a_histogram_are_not_those_of_an_earlier_test(path):
    cell = tfmetrics.Sampler(path, tfmetrics.ExponentialBuckets(100, 2, 12), "").get_cell()
    cell.add(1)
    cell.add(90_000)
    reader = CellReader(path)
    cell.add(150)
    cell.add(250)
    read = reader.read()
    assert (read.num, read.mean, read.min, read.max) == (2, 200, 150, 250)
    assert 150 <= read.quantile(0.25) <= 200 <= read.quantile(0.99) <= 250


class TestUnderUnittest(unittest.TestCase):
    def test_counts_session_runs(self):
        reader = CellReader("/tensorflow/core/graph_runs")
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            session.run(tf.constant(1))
        self.assertEqual(reader.delta(), 1)


class TestUnderTensorFlowsTestCase(tf.test.TestCase):
    def test_counts_compilations(self):
        reader = CellReader("/tensorflow/core/xla_compilations")
        tf.function(lambda x: x * 41, jit_compile=True)(tf.ones([3]))
        self.assertEqual(reader.read(), 1)


numbers = itertools.count()
LABELS = ["", "a", 'é"\\']
labels = st.sampled_from(LABELS)


class AgreesWithAPlainModel(RuleBasedStateMachine):
    """The model keeps every write. A reading is worked out from the writes between two points."""

    def __init__(self):
        super().__init__()
        self.prefix = f"/test/model{next(numbers)}/"
        buckets = tfmetrics.ExponentialBuckets(1, 10, 2)
        self.counter = tfmetrics.Counter(f"{self.prefix}counter", "", "a")
        self.gauge = tfmetrics.IntGauge(f"{self.prefix}gauge", "", "a")
        self.sampler = tfmetrics.Sampler(f"{self.prefix}sampler", buckets, "", "a")
        self.writes = []
        self.new_readers()

    def teardown(self):
        """Other tests read this process's registry as OpenMetrics, which forbids a negative sum."""
        for label in LABELS:
            self.sampler.get_cell(label).add(1000)

    @rule()
    def new_readers(self):
        self.readers = {
            kind: CellReader(self.prefix + kind) for kind in ("counter", "gauge", "sampler")
        }
        made = self.made = len(self.writes)
        self.last_delta = collections.defaultdict(lambda: made)

    @rule(label=labels, value=st.integers(-3, 2**40))
    def increase(self, label, value):
        if value < 0:
            with pytest.raises(tfmetrics.Error):
                self.counter.get_cell(label).increase_by(value)
        else:
            self.counter.get_cell(label).increase_by(value)
            self.writes.append(("counter", label, value))

    @rule(label=labels, value=st.integers(-(2**63), 2**63 - 1))
    def set(self, label, value):
        self.gauge.get_cell(label).set(value)
        self.writes.append(("gauge", label, value))

    @rule(label=labels, value=st.integers(-2, 12))
    def add(self, label, value):
        self.sampler.get_cell(label).add(value)
        self.writes.append(("sampler", label, value))

    @rule(kind=st.sampled_from(["counter", "gauge", "sampler"]), label=labels, delta=st.booleans())
    def read(self, kind, label, delta):
        start = self.last_delta[kind, label] if delta else self.made
        before, since = (
            [value for *cell, value in part if cell == [kind, label]]
            for part in (self.writes[:start], self.writes[start:])
        )
        actual = (self.readers[kind].delta if delta else self.readers[kind].read)(label)
        if kind == "counter":
            assert actual == sum(since)
        elif kind == "gauge":
            assert actual == [0, *before, *since][-1] - ([0, *before][-1] if delta else 0)
        else:
            buckets = tuple(sum((x >= 1) + (x >= 10) == i for x in since) for i in range(3))
            assert (actual.num, actual.sum) == (len(since), sum(since))
            assert (actual.bucket or (0, 0, 0)) == buckets
        if delta:
            self.last_delta[kind, label] = len(self.writes)


TestAgreesWithAPlainModel = AgreesWithAPlainModel.TestCase
TestAgreesWithAPlainModel.settings = settings(max_examples=30, stateful_step_count=40)
