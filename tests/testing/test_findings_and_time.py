import itertools
import math
import time

import pytest
import tensorflow as tf
from support import by_the_clock

import tfmetrics
from tfmetrics._diagnosis.checks import loss_not_finite


def train(losses):
    for loss in tfmetrics.steps(losses):
        tfmetrics.record_values(loss=loss)


def slow_batches(seconds):
    for number in itertools.count():
        time.sleep(seconds)
        yield number


@pytest.fixture(autouse=True)
def _watched_and_left_with_a_finite_loss():
    tfmetrics.findings()  # a trace from before the monitor's start is not seen
    yield
    train([1.0])


def test_a_finding_fails_the_block_with_its_summary_line_and_advice(streamz):
    with pytest.raises(AssertionError) as caught, streamz.no_findings():
        train([0.5, math.nan, 0.4])  # it has cleared by the end
    _, summary, place, advice = str(caught.value).splitlines()
    title = loss_not_finite.CHECK.title
    assert summary.startswith(
        f"  {title} (loss_not_finite), critical: The training loss became nan"
    )
    line = train.__code__.co_firstlineno + 2
    assert place == f"    {__file__}:{line}: tfmetrics.record_values(loss=loss)"
    assert "learning rate" in advice


def test_a_finding_from_before_the_block_does_not_fail_it(streamz):
    train([math.nan])
    assert "loss_not_finite" in [each.kind for each in tfmetrics.findings()]
    with streamz.no_findings():
        pass


def test_a_warm_up_does_not_fail_it(streamz):
    double = tf.function(lambda x: x * 2)
    with streamz.no_findings():
        for length in tfmetrics.steps([1, 2, 3] * 10):
            double(tf.ones([length]))


def test_the_blocks_own_error_is_not_hidden(streamz):
    with pytest.raises(ZeroDivisionError), streamz.no_findings():
        train([math.nan])
        raise ZeroDivisionError


SLOW_INPUT = """
import time, tensorflow as tf, tfmetrics

step = tf.function(lambda x: x * 2)

def batches(count, seconds):
    for _ in range(count):
        time.sleep(seconds)
        yield tf.ones([1])

def test_slow(streamz):
    with streamz.no_findings():
        for batch in tfmetrics.steps(batches(480, 0.05)):  # "about 20 seconds of steps"
            step(batch)

def test_next(streamz):
    with streamz.no_findings():
        for batch in tfmetrics.steps(batches(10, 0)):
            step(batch)
"""


@pytest.mark.slow
def test_slow_input_fails_its_test_but_not_the_next(pytester):
    pytester.makepyfile(test_user=SLOW_INPUT)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["E*(input_bound), warning:*", "FAILED*::test_slow*"])


TRACED_IN_A_FIXTURE = """
import time, pytest, tensorflow as tf, tfmetrics

@pytest.fixture(scope="module")
def step():
    slowly = lambda: (time.sleep(0.1) or 1 for _ in range(99))
    batches = iter(tf.data.Dataset.from_generator(slowly, tf.int32))
    step = tf.function(lambda: next(batches) * 2)
    step()
    return step

def test_waits(step, streamz):
    for _ in tfmetrics.steps(range(15)):
        step()
    assert streamz.time()["input"] > 0.5
"""


@pytest.mark.slow
def test_a_wait_is_seen_in_a_function_that_a_fixture_has_traced(pytester):
    pytester.makepyfile(test_user=TRACED_IN_A_FIXTURE)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_time_counts_from_the_start_and_adds_up_to_the_clock():
    list(tfmetrics.steps(itertools.islice(slow_batches(0.1), 3)))
    before = time.monotonic()
    streamz = tfmetrics.Streamz()
    began = time.monotonic()
    assert streamz.time()["input"] == 0
    list(tfmetrics.steps(itertools.islice(slow_batches(0.05), 4)))
    least, spent = time.monotonic() - began, streamz.time()
    assert least <= sum(spent.values()) <= time.monotonic() - before
    assert spent["input"] >= 0.19
    assert spent.keys() >= {"compute", "tracing", "checkpoint", "python"}


@by_the_clock
def test_a_wait_inside_a_graph_goes_to_its_own_test_and_not_to_the_next():
    data = tf.data.Dataset.from_generator(lambda: slow_batches(0.2), tf.int32)
    iterator, step = iter(data), tf.function(lambda iterator: next(iterator) * 2)
    step(iterator)
    first = tfmetrics.Streamz()
    for _ in tfmetrics.steps(range(12)):
        step(iterator)
    assert first.time()["input"] > 1.5

    second, square = tfmetrics.Streamz(), tf.function(lambda x: x @ x)
    for _ in tfmetrics.steps(range(100)):
        square(tf.ones([256, 256]))
    spent = second.time()
    assert spent["input"] < spent["compute"] / 2  # carried over, it would take all of compute


@pytest.mark.slow
@by_the_clock
def test_waits_inside_a_graph_are_distinguished_from_an_evaluation_between_them():
    iterator = iter(tf.data.Dataset.from_generator(lambda: slow_batches(0.1), tf.int32))
    step = tf.function(lambda iterator: next(iterator) * 2)
    step(iterator)
    streamz, waited = tfmetrics.Streamz(), 0
    for _ in range(4):
        began = time.monotonic()
        for _ in tfmetrics.steps(range(8)):
            step(iterator)
        waited += time.monotonic() - began
        for _ in tfmetrics.steps(range(1), "evaluate"):
            time.sleep(0.8)
    assert streamz.time()["input"] == pytest.approx(waited, rel=0.3)


@by_the_clock
def test_compiling_is_counted_at_once(streamz):
    norm = tf.function(lambda x: tf.norm(x), jit_compile=True)
    for length in tfmetrics.steps(range(1, 9)):
        norm(tf.ones([length]))
    compiling = streamz.read("/tensorflow/core/xla_compilation_time_usecs") / 1e6
    assert streamz.time()["compiling"] > compiling / 4
