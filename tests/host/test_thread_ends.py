"""A library may leave values on a thread of ours, and they are freed when that thread ends."""

import pytest

ROUNDS = """
    import contextvars, ctypes, threading
    from tfmetrics._host._repeating import Wait, repeat

    freed = threading.Semaphore(0)
    takes_the_gil = ctypes.CFUNCTYPE(None)(freed.release)  # as Cython's and pybind11's code does

    class Value:
        def __del__(self):
            takes_the_gil()

    local, variable, waits = threading.local(), contextvars.ContextVar(""), [Wait(0)] * 19

    def one_round():
        {keep}
        return waits.pop() if waits else None

    repeat("test", one_round)
    print(sum(freed.acquire() for _ in range(20)))
"""


@pytest.mark.parametrize("keep", ["local.value = Value()", "variable.set(Value())"])
def test_a_destructor_may_take_the_gil(python, keep):
    child = python(ROUNDS.format(keep=keep)).succeeds()
    assert (child.stdout, child.stderr) == ("20\n", "")
