import gc
import http
import math
import sys
import threading

import numpy as np
import prometheus_client
import pytest
import tensorflow as tf
from support import series
from tensorflow.python.eager import monitoring

import tfmetrics
from tfmetrics import BoolGauge, Counter, ExponentialBuckets, IntGauge, Sampler, StringGauge

BUCKETS = ExponentialBuckets(1, 2, 3)


def sampler(name, description, *labels):
    return Sampler(name, BUCKETS, description, *labels)


def write(cell, value):
    (getattr(cell, "increase_by", None) or getattr(cell, "add", None) or cell.set)(value)


ONE_SAMPLE = tfmetrics.Histogram(1, 3, 3, 3, 9, (1, 2, 4, sys.float_info.max), (0, 0, 1, 0))
KINDS = [
    (Counter, 2, 5, 5),
    (IntGauge, 2, -(2**63), -(2**63)),
    (BoolGauge, 2, True, True),
    (StringGauge, 4, 'é"\n', 'é"\n'),
    (sampler, 2, 3, ONE_SAMPLE),
]


@pytest.mark.parametrize(
    ("define", "count", "value", "expected"),
    [(define, count, *rest) for define, most, *rest in KINDS for count in range(most + 1)],
)
def test_each_type_and_label_count_lives_in_the_registry(path, define, count, value, expected):
    names, labels = tuple("abcd"[:count]), tuple("wxyz"[:count])
    cell = define(path, "Help.", *names).get_cell(*labels)
    write(cell, value)
    metric = tfmetrics.snapshot()[path]
    assert cell.value() == expected
    assert (metric.description, metric.label_names) == ("Help.", names)
    assert metric.cells == {labels: expected}


def test_new_cells_are_zero(path):
    assert Counter(f"{path}a", "").get_cell().value() == 0
    assert IntGauge(f"{path}b", "").get_cell().value() == 0
    assert BoolGauge(f"{path}c", "").get_cell().value() is False
    assert StringGauge(f"{path}d", "").get_cell().value() == ""
    assert sampler(f"{path}e", "").get_cell().value().bucket == (0, 0, 0, 0)


def test_counters_and_their_cells_are_independent(path):
    first, second = Counter("test/counter1", "", "test/label"), Counter(path, "", "a")
    first.get_cell("x").increase_by(1)
    first.get_cell("x").increase_by(2)
    first.get_cell("y").increase_by(5)
    assert [first.get_cell("x").value(), first.get_cell("y").value()] == [3, 5]
    assert second.get_cell("x").value() == 0
    assert series(tfmetrics.render())["test_counter1_total{test_label=y}"] == 5


@pytest.mark.parametrize(
    ("define", "values"), [(IntGauge, [5, 1]), (BoolGauge, [True, False]), (StringGauge, ["a", ""])]
)
def test_a_gauge_holds_the_latest_value(path, define, values):
    cell = define(path, "").get_cell()
    for value in values:
        cell.set(value)
        assert cell.value() == value


def test_a_sample_on_a_bound_goes_to_the_bucket_above(path):
    cell = sampler(path, "").get_cell()
    for sample in (-5, 2, 100):
        cell.add(sample)
    value = cell.value()
    assert (value.bucket, value.min, value.max, value.sum) == ((1, 0, 1, 1), -5, 100, 97)


@pytest.mark.parametrize(("define", "_", "value", "expected"), KINDS)
def test_defining_again_gives_the_first_even_after_it_was_dropped(path, define, _, value, expected):
    cell = define(path, "Help.", "a").get_cell("x")
    gc.collect()
    write(cell, value)
    assert define(path, "Help.", "a") is define(path, "Help.", "a")
    assert define(path, "Help.", "a").get_cell("x").value() == expected
    assert tfmetrics.snapshot()[path].cells == {("x",): expected}


@pytest.mark.parametrize(
    ("define", "part"),
    [
        (lambda path: Counter(path, "Help.", "a"), "type"),
        (lambda path: sampler(path, "Help.", "b"), "label_names"),
        (lambda path: Sampler(path, ExponentialBuckets(1, 2, 4), "Help.", "a"), "buckets"),
    ],
)
def test_another_definition_of_a_name_is_refused(path, define, part):
    sampler(path, "Help.", "a").get_cell("x").add(3)
    with pytest.raises(tfmetrics.ConfigError, match=f"already defined with the {part}"):
        define(path)
    assert tfmetrics.snapshot()[path].cells == {("x",): ONE_SAMPLE}


def test_names_that_others_hold_are_refused(path):
    theirs = monitoring.Counter(path, "Theirs.")
    theirs.get_cell().increase_by(7)
    for name in [path, "/tensorflow/core/graph_runs", "/tensorflow/serving/batching/costs",
                 "/tfmetrics/function/traces"]:  # fmt: skip
        with pytest.raises(tfmetrics.ConfigError, match=name):
            Counter(name, "Mine.")
    assert tfmetrics.snapshot()[path].cells == {(): 7}
    assert "graph executions" in tfmetrics.snapshot()["/tensorflow/core/graph_runs"].description


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda path: Counter(path, "", "a", "b", "c"), "at most 2"),
        (lambda path: StringGauge(path, "", *"abcde"), "at most 4"),
        (lambda path: Counter(path, "", "a", "a"), "twice"),
        (lambda path: Counter(path, None), "must be a string"),
        (lambda path: Counter(path, "", ["a"]), "must be a string"),
        (lambda path: Counter(path + "\0x", ""), "NUL"),
        (lambda path: Counter("", ""), "empty"),
        (lambda path: Sampler(path, [1, 2], ""), "ExponentialBuckets"),
    ],
)
def test_a_bad_definition_registers_nothing(path, define, message):
    with pytest.raises(tfmetrics.Error, match=message):
        define(path)
    assert path not in tfmetrics.snapshot()


@pytest.mark.parametrize(
    "arguments",
    [(0, 2, 3), (-1, 2, 3), (1, 1, 3), (1, 0.5, 3), (1, 2, 0), (1, 2, 1025), (1, 1.0001, 10**9),
     (math.nan, 2, 3), (1, math.inf, 3), (math.inf, 2, 1), (5e-324, 1.1, 3), (1, 2, 2.5),
     ("1", 2, 3), (sys.float_info.max, 2, 1)],
)  # fmt: skip
def test_buckets_that_would_abort_the_process_are_refused(arguments):
    with pytest.raises(tfmetrics.ConfigError):
        ExponentialBuckets(*arguments)


def test_the_widest_buckets_work(path):
    cell = Sampler(path, ExponentialBuckets(1, 2, 1024), "").get_cell()
    assert cell.value().bucket_limit[-2] == 2.0**1023


@pytest.mark.parametrize(
    "labels", [(), ("x", "y"), (1.0,), (True,), (None,), ("a\0b",), (["x"],), ("\ud800",)]
)
def test_bad_labels_create_no_cell(path, labels):
    with pytest.raises(tfmetrics.ConfigError, match=path):
        Counter(path, "", "a").get_cell(*labels)
    assert tfmetrics.snapshot()[path].cells == {}


@pytest.mark.parametrize(
    ("define", "value", "message"),
    [
        (Counter, -1, "cannot decrease"),
        (Counter, np.int8(-1), "cannot decrease"),
        (Counter, 2**63, "int64"),
        (Counter, 1.0, "must be an integer"),
        (Counter, True, "must be an integer"),
        (Counter, "1", "must be an integer"),
        (Counter, np.array([1]), r"shape \(1,\)"),
        (IntGauge, -(2**63) - 1, "int64"),
        (IntGauge, np.uint64(2**63), "int64"),
        (IntGauge, None, "must be an integer"),
        (BoolGauge, 1, "must be a bool"),
        (StringGauge, None, "must be a string"),
        (StringGauge, "a\0b", "NUL"),
        (sampler, math.nan, "no bucket"),
        (sampler, math.inf, "no bucket"),
        (sampler, -math.inf, "no bucket"),
        (sampler, sys.float_info.max, "no bucket"),
        (sampler, int(sys.float_info.max) - 1, "no bucket"),
        (sampler, 10**400, "too large"),
        (sampler, "1", "must be a number"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_bad_value_changes_nothing(path, define, value, message):
    cell = define(path, "").get_cell()
    before = cell.value()
    with pytest.raises(tfmetrics.Error, match=message) as caught:
        write(cell, value)
    assert isinstance(caught.value, TypeError if "must be" in str(caught.value) else ValueError)
    assert cell.value() == before


def test_a_counter_does_not_wrap_around(path):
    cell = Counter(path, "").get_cell()
    cell.increase_by(2**63 - 1)
    with pytest.raises(tfmetrics.ConfigError, match="overflow int64"):
        cell.increase_by(1)
    assert cell.value() == 2**63 - 1


@pytest.mark.parametrize("wrap", [lambda x: np.array(x)[()], np.array, tf.constant, tf.Variable])
@pytest.mark.parametrize(("define", "_", "value", "expected"), KINDS)
def test_numpy_scalars_and_eager_tensors_are_values(path, wrap, define, _, value, expected):
    cell = define(path, "", "a").get_cell(wrap("x"))
    write(cell, wrap(value))
    assert tfmetrics.snapshot()[path].cells == {("x",): expected}


def test_half_precision_tensors_are_samples(path):
    cell = sampler(path, "").get_cell()
    for dtype in (tf.float16, tf.bfloat16):
        cell.add(tf.constant(1.5, dtype))
    assert cell.value().sum == 3


def test_a_symbolic_tensor_gets_advice_that_works(path):
    cell = Counter(path, "").get_cell()
    with pytest.raises(tfmetrics.Error, match=r"(?s)symbolic.*tf\.py_function"):
        tf.function(lambda x: cell.increase_by(x))(tf.constant(2))

    @tf.function
    def as_advised(x):
        tf.py_function(cell.increase_by, [x], [])

    as_advised(tf.constant(2))
    assert cell.value() == 2


def test_eight_threads_lose_nothing(path):
    def add():
        for _ in range(5000):
            counter.get_cell().increase_by(1)
            cell.add(1.0)

    counter, cell = Counter(path, ""), sampler(f"{path}s", "").get_cell()
    threads = [threading.Thread(target=add) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        tfmetrics.snapshot()
        thread.join()
    assert (counter.get_cell().value(), cell.value().num) == (40_000, 40_000)


def test_labels_go_by_name_and_an_integer_stands_for_its_digits(path):
    counter = Counter(path, "", "self", "code")
    cell = counter.get_cell("disk", "200")
    for code in (200, "200", b"200", np.int32(200), tf.constant(200), http.HTTPStatus.OK):
        assert counter.get_cell(code=code, self="disk") is cell
        assert counter.get_cell("disk", code=code) is counter.get_cell("disk", code) is cell
    assert list(tfmetrics.snapshot()[path].cells) == [("disk", "200")]


def test_what_merely_equals_an_integer_label_is_refused(path):
    counter = Counter(path, "", "a")
    counter.get_cell(1)
    for label in (True, 1.0):
        with pytest.raises(tfmetrics.ConfigError, match="a string or an integer") as caught:
            counter.get_cell(label)
        assert caught.value.__context__ is None


@pytest.mark.parametrize(("labels", "named"), [((), {"b": "x"}), (("x",), {"a": "x"})])
def test_a_wrong_label_name_lists_the_right_ones(path, labels, named):
    with pytest.raises(tfmetrics.ConfigError, match=r"has the labels \['a'\], but got .*='x'"):
        Counter(path, "", "a").get_cell(*labels, **named)


def test_an_int_gauge_rises_and_falls_within_int64(path):
    cell = IntGauge(path, "").get_cell()
    cell.increase_by(2)
    cell.increase_by(np.int8(-5))
    with pytest.raises(tfmetrics.ConfigError, match="overflow int64"):
        cell.increase_by(-(2**63))
    assert cell.value() == -3


def test_an_int_gauge_loses_nothing_across_threads(path):
    def move(step):
        for _ in range(10_000):
            cell.increase_by(step)

    cell, interval = IntGauge(path, "").get_cell(), sys.getswitchinterval()
    threads = [threading.Thread(target=move, args=(step,)) for step in (3, -1) * 4]
    sys.setswitchinterval(1e-6)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert cell.value() == 80_000


@pytest.mark.parametrize(
    "attempt",
    [
        lambda path: Counter(path, "", "a", "b", "c"),
        lambda path: Sampler(path, [0.1, 0.5, 1], ""),
        lambda path: IntGauge(path, "").get_cell().set(0.5),
        lambda path: IntGauge(path, "").get_cell().increase_by(tf.constant(0.5)),
        lambda path: Counter(path, "").get_cell().increase_by(0.5),
        lambda path: tfmetrics.FloatGauge,
    ],
)
def test_what_the_c_api_lacks_is_referred_to_prometheus_client(path, attempt):
    with pytest.raises((tfmetrics.Error, AttributeError), match=r"prometheus_client.*/metrics"):
        attempt(path)


def test_a_prometheus_client_metric_is_served_as_the_errors_promise():
    gauge = prometheus_client.Gauge("test_promised", "Help.", ["a", "b", "c"])
    try:
        gauge.labels(1, 2, 3).set(0.5)
        assert series(tfmetrics.render())["test_promised{a=1,b=2,c=3}"] == 0.5
    finally:
        prometheus_client.REGISTRY.unregister(gauge)


def test_an_edited_description_is_shown_and_keeps_the_values(path):
    for total, description in enumerate(["First.", "Edited.", "First."], start=1):
        Counter(path, description).get_cell().increase_by(1)
        metric = tfmetrics.snapshot()[path]
        assert (metric.description, metric.cells) == (description, {(): total})
        name = path[1:].replace("/", "_")
        assert f"# HELP {name}_total {description}" in tfmetrics.render().decode()


@pytest.mark.parametrize(
    "attempt",
    [
        lambda path: Counter(path, "", "other"),
        lambda path: Counter(path, "", "a").get_cell(b"x", b"y"),
        lambda path: Counter(path, "", "a").get_cell(b=tf.constant("x")),
        lambda path: Counter(path, "", "a").get_cell("x\0"),
        lambda path: Counter(path, "", "a").get_cell("x").increase_by(tf.constant("1")),
        lambda path: Counter(path.encode(), "", "a", "a"),
    ],
)
def test_no_message_shows_bytes(path, attempt):
    Counter(path, "", "a")
    with pytest.raises(tfmetrics.ConfigError) as caught:
        attempt(path)
    assert "b'" not in str(caught.value)


def test_a_metric_stands_for_its_path_in_a_snapshot_and_in_options(path):
    kept, left = Counter(path, "", "a", "b"), Counter(f"{path}_left", "")
    kept.get_cell("x", "y").increase_by(1)
    left.get_cell().increase_by(1)
    snapshot, name = tfmetrics.snapshot(), path[1:].replace("/", "_")
    assert kept in snapshot
    assert snapshot[kept] is snapshot.get(kept) is snapshot[path]
    found = series(tfmetrics.render(exclude=left, drop_labels={kept: ["b"]}))
    assert found[f"{name}_total{{a=x}}"] == 1
    assert f"{name}_left_total" not in found
