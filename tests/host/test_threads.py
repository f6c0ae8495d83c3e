"""Our threads leave no mark on what the host's code sees or starts."""


def test_a_subprocess_of_a_users_collector_has_the_hosts_signals(pair, tmp_path):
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


def test_of_our_threads_only_the_sampler_keeps_a_malloc_arena(pair, monkeypatch):
    """The job starts threads again and again, as tf.data does for each epoch."""
    code = """
        import ctypes, threading, time
        malloc = ctypes.CDLL(None).malloc
        malloc.restype = ctypes.c_void_p
        def arenas_of_new_threads(count):
            all_alive, arenas = threading.Barrier(count), set()
            def allocate():
                arenas.add(malloc(5000) >> 26)  # an arena has 64 MiB, and is aligned to that
                all_alive.wait()
            threads = [threading.Thread(target=allocate) for _ in range(count)]
            for method in (threading.Thread.start, threading.Thread.join):
                list(map(method, threads))
            time.sleep(0.1)  # an arena is given back just after join() returns
            return frozenset(arenas)
        # With too few arenas, the threads go round all of them, and so each set differs.
        tries = ({arenas_of_new_threads(4) for _ in range(4)} for _ in range(20))
        print(any(len(sets) == 1 for sets in tries))
        """
    monkeypatch.setenv("MALLOC_ARENA_MAX", "6")  # for the main thread, the sampler and those four
    outputs = ["--port=0", "--directory=run", "--textfile=job.prom", "--report=job.json"]
    jobs = pair(code, *outputs)
    assert (jobs.compare(), jobs.hosting.stdout) == ([], "True\n")
