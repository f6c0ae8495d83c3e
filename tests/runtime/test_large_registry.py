"""The monitor reads a large registry less often, but still produces the findings that need it."""

import pytest

from tfmetrics._runtime import _clock
from tfmetrics._runtime._clock import CpuBudgeted


def test_costly_work_is_put_off_but_never_past_the_longest_pause(monkeypatch):
    now = 0.0

    def work():
        nonlocal now
        now += 1
        return now

    monkeypatch.setattr(_clock, "monotonic", lambda: now)
    monkeypatch.setattr(_clock, "thread_time", lambda: now)
    rationed, done = CpuBudgeted(work, share=0.01, longest_pause=10), []
    for _ in range(60):
        now += 1
        done += filter(None, [rationed()])
    assert (done[-1] - done[-2], len(done) < 12) == (11, True)


@pytest.mark.slow
def test_recompiling_is_found_beside_100000_cells(python):
    child = python(
        """
        import itertools, tensorflow as tf, tfmetrics
        counter = tfmetrics.Counter("/myapp/rows", "Rows.", "shard")
        for number in range(100_000):
            counter.get_cell(str(number))

        @tf.function(jit_compile=True, input_signature=[tf.TensorSpec([None])])
        def step(x):
            return tf.reduce_sum(tf.tanh(x))

        for size in tfmetrics.steps(itertools.count(1)):
            step(tf.ones(size))
            if size % 20 == 0 and "recompiling" in [each.kind for each in tfmetrics.findings()]:
                break
        """
    )
    assert child.wait(120) == 0, child.stderr
