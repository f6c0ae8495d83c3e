"""The garbage collector never runs the program's finalizers in a thread of ours."""

import gc
import threading

import pytest
from support import scrape, wait_until

import tfmetrics
from tfmetrics._runtime._threads import Flag

BUSY_OUTPUTS = ["--port=0", "--directory=run", "--report=run.json", "--interval=20ms"]


def test_no_collection_starts_in_our_threads_however_busy_they_are(pair):
    code = """
        import gc, select, sqlite3, sys, threading
        main, elsewhere, closed = threading.get_ident(), [], []
        gc.callbacks.append(lambda *_: threading.get_ident() == main or elsewhere.append(1))
        class Store:
            def __init__(self):
                self.connection, self.cycle = sqlite3.connect(":memory:"), self
            def __del__(self):
                closed.append(self.connection.close())  # raises in any other thread
        print("running", flush=True)
        made = 0
        while not select.select([0], [], [], 0.1)[0]:
            Store()
            made += 1
        gc.collect()
        print(len(elsewhere), made - len(closed))
        """
    jobs = pair(code, *BUSY_OUTPUTS)
    jobs.hosting.says("running")
    for _ in range(60):
        scrape(jobs.hosting.url)
    assert jobs.compare() == []
    assert jobs.hosting.stdout == "running\n0 0\n"


def test_a_tk_interpreter_in_a_cycle_does_not_abort_the_job(pair):
    pytest.importorskip("tkinter")
    code = """
        import time, tkinter
        class Figure:
            def __init__(self):
                self.tk, self.cycle = tkinter.Tcl(), self
        for _ in range(10):
            Figure()
            time.sleep(0.2)
        """
    assert pair(code, *BUSY_OUTPUTS).compare() == []


@pytest.fixture
def threshold():
    tfmetrics.stop()
    before = gc.get_threshold()
    yield before
    gc.set_threshold(*before)


def test_the_threshold_is_the_programs_while_our_threads_wait(session, threshold):
    seen, waiting = [], Flag()
    done = session.threads.run("test", lambda: (seen.append(gc.get_threshold()), waiting.wait(60)))
    wait_until(lambda: seen and gc.get_threshold() == threshold)
    waiting.set()
    assert done.wait(60) and seen[0][0] > 10 * threshold[0]


@pytest.mark.parametrize("chosen", [0, 123, 10**6])
def test_a_threshold_that_the_program_sets_meanwhile_stays(session, threshold, chosen):
    assert session.threads.run("test", lambda: gc.set_threshold(chosen, 7, 8)).wait(60)
    session.stop()
    assert gc.get_threshold() == (chosen, 7, 8)


@pytest.mark.slow
def test_a_thread_of_ours_that_hangs_does_not_hold_up_the_programs_collections(session, threshold):
    release = threading.Event()  # a wait that we know nothing of, as in a user's collector
    session.watch()
    session.threads.run("test", release.wait)
    try:
        wait_until(lambda: gc.get_threshold() != threshold)
        wait_until(lambda: gc.get_threshold() == threshold, 30)
    finally:
        release.set()
