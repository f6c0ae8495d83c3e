"""A forked child inherits no lock that it would wait for. Each test is a real process."""

import sys

import pytest
from support import PROGRAMS, free_port, http, outside, wait_until


def test_our_threads_import_nothing(python):
    """A child forked during such an import would hang on that module's lock. This runs without
    TensorFlow, whose own imports would hide ours."""
    python(
        """
        import sys, threading, urllib.request
        late, main = [], threading.get_ident()
        def note(event, arguments):
            if event == "import" and threading.get_ident() != main:
                late.append(arguments[0])
        sys.addaudithook(note)
        import tfmetrics
        with tfmetrics.start(0, push=sys.argv[1], textfile="a.prom", report="a.html") as server:
            for route in ("metrics", "", "healthz", "api/status?detail="):
                urllib.request.urlopen(server.url.removesuffix("metrics") + route).read()
        assert late == [], late
        """,
        f"127.0.0.1:{free_port()}",
    ).succeeds()


def test_no_module_is_imported_twice_nor_by_our_threads_while_a_fork_can_come(python):
    """Python 3.10 locks even a module that is there, and a child may inherit that lock taken."""
    python(
        """
        import importlib._bootstrap, sys, threading, urllib.request
        import tensorflow, tfmetrics
        from tfmetrics._runtime import _fork

        def use_everything():
            for name in [*tfmetrics.__all__, "keras"]:
                getattr(tfmetrics, name)
            options = {"directory": "run", "textfile": "a.prom", "report": "a.html"}
            with tfmetrics.start(0, push=sys.argv[1], otlp=sys.argv[1], **options) as server:
                for route in ("metrics", "", "healthz", "api/status?detail="):
                    urllib.request.urlopen(server.url.removesuffix("metrics") + route).read()
                tfmetrics.Counter("/test/counter", "").get_cell().increase_by(1)
                tfmetrics.Streamz(), tfmetrics.CellReader("/test/counter").delta()
                list(tfmetrics.steps([1])), tfmetrics.record_step()
                tfmetrics.snapshot(), tfmetrics.render(), tfmetrics.status(), tfmetrics.findings()

        def noting(name, *rest, find_and_load=importlib._bootstrap._find_and_load):
            is_ours = "tfmetrics" in name or name.startswith("tensorflow")
            if name in sys.modules and is_ours:
                again.append(name)
            if threading.get_ident() != main and not _fork.fork_lock._lock()._is_owned():
                in_threads.append(name)
            return find_and_load(name, *rest)

        again, in_threads, main = [], [], threading.get_ident()
        importlib._bootstrap._find_and_load = noting
        use_everything(), use_everything()
        assert (again, in_threads) == ([], []), (again, in_threads)
        """,
        f"http://127.0.0.1:{free_port()}",
    ).succeeds()


def test_a_collector_that_hangs_blocks_neither_fork_nor_exit(python):
    child = python(
        """
        import os, socket, sys, threading, tfmetrics
        entered = threading.Event()
        class Hanging:
            def collect(self):
                entered.set()
                threading.Event().wait()
        server = tfmetrics.start(0, registry=Hanging())
        client = socket.create_connection(("127.0.0.1", server.port))
        client.sendall(b"GET /metrics HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n")
        entered.wait()
        if os.fork() == 0:
            os._exit(0 if tfmetrics.render() else 1)
        sys.exit(5 + os.wait()[1])
        """
    )
    assert child.wait(60) == 5


@pytest.mark.slow
def test_a_child_forked_at_any_moment_is_whole(launch):
    gateway = f"127.0.0.1:{free_port()}"
    launch(
        outside("prometheus-pushgateway"), f"--web.listen-address={gateway}", "--persistence.file="
    )
    wait_until(lambda: http.get(f"http://{gateway}/-/ready").ok)
    launch(sys.executable, PROGRAMS / "forks.py", gateway).succeeds()


@pytest.mark.parametrize("fork", ["os.fork()", "ctypes.PyDLL(None).fork()"], ids=["Python", "C"])
def test_a_child_has_none_of_its_parents_sockets_mutes_labels_or_last_delivery(python, fork):
    """A fork in C runs none of Python's hooks."""
    child = python(
        f"""
        import ctypes, glob, json, os, sys, time, warnings, tfmetrics
        warnings.simplefilter("ignore")  # of a fork beside threads
        options = dict(mute="loss_not_finite", labels={{"of": "parent"}}, report="run.json")
        tfmetrics.start(0, directory="run", **options)
        tfmetrics.record_step(steps=5)
        time.sleep(0.2)  # until our threads wait, since Python cannot survive every fork in C
        if (pid := {fork}) == 0:
            opened = [os.path.realpath(each) for each in glob.glob("/proc/self/fd/*")]
            print([each for each in opened if "socket:" in each or each.endswith(".lock")])
            tfmetrics.record_step(loss=float("nan"))
            status = tfmetrics.status()
            print(dict(status.steps), dict(status.run.labels), status.findings[0].severity)
            sys.exit(0)
        print(os.waitpid(pid, 0)[1], json.load(open("run.json"))["ending"], os.listdir("run") != [])
        """
    )
    assert child.succeeds().stdout.splitlines() == ["[]", "{'train': 1} {} critical", "0 None True"]


def test_a_child_forked_during_the_first_reading_of_the_cgroups_can_read_them(python):
    """The pipe keeps a thread in that reading until the child has ended."""
    child = python(
        """
        import os, signal, threading, warnings
        from tfmetrics._runtime._descriptors import KernelFiles
        from tfmetrics.reader._cgroups import Cgroups
        warnings.simplefilter("ignore")  # of a fork beside threads
        os.mkfifo("pipe")
        threading.Thread(target=Cgroups(KernelFiles(), membership="pipe").quotas).start()
        with open("pipe", "w"):
            if (pid := os.fork()) == 0:
                signal.alarm(20)
                Cgroups(KernelFiles()).quotas()
                os._exit(0)
            print(os.waitpid(pid, 0)[1])
        """
    )
    assert child.succeeds().stdout == "0\n"
