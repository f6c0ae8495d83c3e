"""The threads of tfmetrics do not affect what the program's code sees or starts."""

import os

from support import TFMETRICS, scrape


def test_a_subprocess_of_a_users_collector_has_the_programs_signals(pair, tmp_path):
    code = """
        import os, signal, subprocess, sys, prometheus_client
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        masks = []
        class Asking:
            def collect(self):
                masks.append(subprocess.check_output(["grep", "SigBlk", "/proc/self/status"]))
                return []
            def describe(self):
                return []
        prometheus_client.REGISTRY.register(Asking())
        if tfmetrics := sys.modules.get("tfmetrics"):
            tfmetrics.stop()  # delivers
        else:
            prometheus_client.generate_latest()
        print(masks[-1])
        """
    jobs = pair(code, "--textfile=job.prom")
    assert jobs.compare() == []
    assert "0000000000000200" in jobs.hosting.stdout


def test_a_job_can_join_every_thread_that_it_sees(pair, tmp_path):
    (tmp_path / "out").mkdir()
    code = """
        import logging, shutil, sys, threading
        logged = threading.Event()
        class Noting(logging.Handler):
            def emit(self, record):
                logged.set()
        logging.getLogger().addHandler(Noting())
        if tfmetrics := sys.modules.get("tfmetrics"):
            shutil.move("out", "moved")
            logged.wait()  # a log record asks for the current thread
            tfmetrics.stop()
        for thread in threading.enumerate():
            if thread is not threading.main_thread():
                thread.join()
        """
    assert pair(code, "--textfile=out/job.prom", "--interval=10ms").compare() == []


def test_a_signal_that_the_job_waits_for_reaches_it(pair):
    """Any thread that has not blocked it would take it, and the job would be killed."""
    code = """
        import os, signal
        wanted = [signal.SIGTERM, signal.SIGRTMIN + 1]
        signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
        for number in wanted:
            os.kill(os.getpid(), number)
            print(signal.sigwait([number]))
        """
    assert pair(code, "--port=0", "--report=job.json").compare() == []


def test_the_sampler_keeps_no_object_of_the_jobs_alive_and_leaves_its_hooks(pair):
    code = """
        import gc, sys, time, weakref
        class Batch:
            pass
        def step():
            batch = Batch()
            sum(range(20_000))
            return weakref.ref(batch)
        end, kept, states = time.monotonic() + 1, 0, set()
        while time.monotonic() < end:  # some tens of samples
            kept += step()() is not None
            states.add((gc.isenabled(), sys.gettrace(), sys.getprofile(), sys.getswitchinterval()))
        print(kept, states)
        """
    assert pair(code, "--port=0").compare() == []


def test_the_same_few_threads_do_all_the_work(launch, tmp_path):
    """One each for the monitor, the server, the report and the collections."""
    (tmp_path / "job.py").write_text("input()")
    job = launch(*TFMETRICS, "run", "--port=0", "--report=job.json", "--interval=20ms", "job.py")
    seen = set()
    for _ in range(40):
        scrape(job.url)
        seen |= set(os.listdir(f"/proc/{job.process.pid}/task"))
    assert len(seen - {str(job.process.pid)}) == 4


def test_a_job_may_turn_tracemalloc_on_and_off(pair):
    """Python 3.11 can crash if a thread enters the interpreter from C at such a moment."""
    code = """
        import time, tracemalloc
        end = time.monotonic() + 3
        while time.monotonic() < end:
            tracemalloc.start()
            sum(len(str(number)) for number in range(200))
            tracemalloc.stop()
        """
    assert pair(code, "--port=0", "--report=job.json", "--interval=10ms").compare() == []


def test_the_exit_does_not_wait_for_ever_for_a_thread_that_is_stuck(launch, tmp_path):
    (tmp_path / "job.py").write_text(
        """if True:
        import sys, threading
        from tfmetrics._session import current
        def stuck():
            with current().watcher().recorder.aggregator():
                holds.set()
                threading.Event().wait()
        holds = threading.Event()
        threading.Thread(target=stuck, daemon=True).start()
        holds.wait()
        sys.exit(3)
        """
    )
    job = launch(*TFMETRICS, "run", "--port=0", "--report=job.json", "job.py")
    assert job.wait(60) == 3
    assert "a thread of tfmetrics is stuck" in job.stderr
