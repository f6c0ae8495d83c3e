import re

import pytest

pytestmark = pytest.mark.xdist_group("plugin")

TESTS = """
import pytest, tensorflow as tf, tfmetrics

rows = tfmetrics.Counter("/my/rows", "", "source")
sizes = tfmetrics.Sampler("/my/sizes", tfmetrics.ExponentialBuckets(1, 2, 3), "")

@pytest.fixture
def warm():
    rows.get_cell("disk").increase_by(100)

def test_passes(streamz, warm):
    assert streamz.changes() == {}
    with streamz.expect("/my/rows", "disk", by=3), streamz.expect("/my/sizes", by=1):
        rows.get_cell("disk").increase_by(3)
        sizes.get_cell().add(50)
    with streamz.expect("/my/rows", source="disk", at_least=1, at_most=2):
        rows.get_cell("disk").increase_by(2)
    tfmetrics.StringGauge("/my/state", "").get_cell().set("done")
    assert streamz.read("/my/rows", "disk") == streamz.delta("/my/rows", "disk") == 5
    assert streamz.delta("/my/rows", "disk") == 0
    changes = streamz.changes()
    assert changes.pop("/my/sizes")[()].sum == 50
    assert changes == {"/my/rows": {("disk",): 5}, "/my/state": {(): "done"}}

def test_no_retracing_passes(streamz):
    double = tf.function(lambda x: x * 2)
    double(tf.ones([1]))
    with streamz.no_retracing():
        double(tf.ones([1]))
        list(tf.data.Dataset.range(2).map(lambda x: x + 1))

def test_by(streamz):
    with streamz.expect("/my/rows", "disk", by=3):
        rows.get_cell("disk").increase_by(1)
        rows.get_cell("cache").increase_by(2)

def test_at_least(streamz):
    with streamz.expect("/my/rows", "disk", at_least=1):
        pass

def test_at_most(streamz):
    with streamz.expect("/my/sizes", at_most=0):
        sizes.get_cell().add(1)

def test_retraces(streamz):
    @tf.function
    def triple(x):
        return x * 3
    with streamz.no_retracing():
        triple(1), triple(2)

def test_typo(streamz):
    with streamz.expect("/my/row", "disk", by=0):
        pass

def test_read(streamz):
    assert streamz.read("/my/rows", "disk") == 9

def test_own_error(streamz):
    with streamz.expect("/my/rows", "disk", by=1):
        raise ZeroDivisionError
"""


@pytest.mark.slow
def test_each_assertion_passes_fails_and_explains_itself_under_xdist(pytester):
    pytester.makepyfile(test_user=TESTS)
    result = pytester.runpytest_subprocess("-n", "2", "--tb=short")
    result.assert_outcomes(passed=2, failed=7)
    for lines in [
        ["*/my/rows{source='disk'}: expected a change of exactly 3, got 1",
         "*Cells of this metric that changed:", "*{source='cache'}: +2", "*{source='disk'}: +1"],
        ["*expected a change of at least 1, got 0", "*No cell of this metric changed."],
        ["*/my/sizes: expected a change of at most 0, got 1"],
        ["*expected no tracing, but these functions were traced:", "*triple: 2 traces",
         "*because the Python value of its argument x changes (from 1 to 2).",
         "*test_user.py:*: triple(1), triple(2)", "*Pass x as a tensor*"],
        ["*UnknownMetricError: no metric is named '/my/row'; the nearest are /my/rows*"],
        ["E   AssertionError: assert 0 == 9"],
        ["E   ZeroDivisionError"],
    ]:  # fmt: skip
        result.stdout.fnmatch_lines(lines, consecutive=True)
    assert set(re.findall(r"(?m)^(\S+):\d+: in ", result.stdout.str())) == {"test_user.py"}


BUSY = """
import tensorflow as tf

def test_traces():
    @tf.function
    def triple(x):
        return x * 3
    for x in range(5):
        triple(x)

def test_compiles():
    @tf.function(jit_compile=True, input_signature=[tf.TensorSpec([None])])
    def double(x):
        return x * 2
    double(tf.ones([1])), double(tf.ones([2]))

def test_only_tf_data():
    list(tf.data.Dataset.range(2).map(lambda x: x + 1))
"""


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["0", "1"])
def test_the_report_ranks_the_tests_that_traced_and_compiled(pytester, workers):
    pytester.makepyfile(test_user=BUSY)
    result = pytester.runpytest_subprocess("--streamz-report", "-n", workers)
    result.stdout.re_match_lines(
        [
            r"traces  compilations  test",
            r" +5 +0  test_user.py::test_traces  \(triple: 5\)",
            r" +1 +2  test_user.py::test_compiles  \(double: 1\)",
            r"=+ 3 passed",
        ],
        consecutive=True,
    )


def test_the_report_imports_no_tensorflow(pytester):
    pytester.makepyfile("import sys\ndef test_light(): assert 'tensorflow' not in sys.modules")
    result = pytester.runpytest_subprocess("--streamz-report")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["No test traced or compiled."])


def test_a_run_without_the_fixture_loads_nothing_heavy(pytester):
    pytester.makepyfile(
        """
        import sys
        def test_light():
            ours = {name for name in sys.modules if name.startswith(("tfmetrics", "tensorflow"))}
            assert ours == {"tfmetrics", "tfmetrics._testing", "tfmetrics._testing._pytest_plugin"}
        """
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
