"""The program is unharmed. Each test is a real process."""

import signal
import sys

import pytest
from support import PROGRAMS, free_port, http


def test_importing_the_package_does_nothing(python):
    python(
        """
        import sys
        before = set(sys.modules)
        import tfmetrics
        assert set(sys.modules) - before == {"tfmetrics"}
        for name in tfmetrics.__all__:
            getattr(tfmetrics, name)
        assert not {"tensorflow", "keras", "fastapi", "tfmetrics.reader._core"} & set(sys.modules)
        """
    ).succeeds()


def test_logging_signals_the_event_loop_and_the_programs_uvicorn_stay_as_they_were(python):
    child = python(
        """
        import asyncio, logging, os, signal, socket, sys, urllib.request, warnings
        import uvicorn
        if sys.version_info < (3, 11):
            import exceptiongroup  # sets sys.excepthook; see docs/environments.md

        logging.basicConfig(level=logging.INFO, stream=sys.stdout)
        logging.getLogger("uvicorn.access").addHandler(logging.StreamHandler(sys.stdout))
        signal.signal(signal.SIGTERM, print)

        def state():
            loggers = map(logging.getLogger, ["", "uvicorn", "uvicorn.error", "uvicorn.access"])
            return (
                [(log.level, list(log.handlers), log.propagate, log.disabled) for log in loggers],
                logging.getLevelName(5),
                [signal.getsignal(number) for number in range(1, 32)],
                signal.pthread_sigmask(signal.SIG_BLOCK, []),
                asyncio.get_running_loop(),
                dict(os.environ), list(warnings.filters), sys.getswitchinterval(), sys.excepthook,
            )

        async def main():
            before = state()
            import tfmetrics
            with tfmetrics.start(0) as server:
                urllib.request.urlopen(server.url).read()
                with socket.create_connection(("127.0.0.1", server.port)) as client:
                    client.sendall(b"not HTTP\\r\\n\\r\\n")
                    assert b"400" in client.recv(100)
                assert state() == before
            assert state() == before

        asyncio.run(main())
        sys.exit(3)
        """
    )
    assert (child.wait(), child.stdout, child.stderr) == (3, "", "")


def test_a_client_that_hangs_up_cannot_kill_a_program_with_the_default_sigpipe(python):
    python(
        """
        import signal, socket, urllib.request, prometheus_client, tfmetrics
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        prometheus_client.Gauge("large", "x" * 1_000_000)
        server = tfmetrics.start(0)
        for _ in range(30):
            with socket.create_connection(("127.0.0.1", server.port)) as client:
                client.sendall(b"GET /metrics HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n" * 2)
            urllib.request.urlopen(server.url).read()
        """
    ).succeeds()


def test_nothing_leaks(python):
    python(
        """
        import gc, os, sys, time, tracemalloc, urllib.request, warnings, tfmetrics

        def cycle():
            with tfmetrics.start(0, directory="run", textfile="a.prom", push=sys.argv[1]) as server:
                urllib.request.urlopen(server.url).read()

        def held():
            deadline = time.monotonic() + 30
            tfmetrics.stop()
            while len(os.listdir("/proc/self/task")) > 1:
                assert time.monotonic() < deadline
                time.sleep(0.05)
            gc.collect()
            in_package = tracemalloc.Filter(True, "*/tfmetrics/exporter/*")  # the monitor remembers
            ours = tracemalloc.take_snapshot().filter_traces([in_package])
            return len(os.listdir("/proc/self/fd")), sum(each.size for each in ours.traces)

        cycle()
        tfmetrics.create_app(), tfmetrics.create_app()
        unclosed = []
        warnings.simplefilter("always", ResourceWarning)
        warnings.showwarning = lambda message, *rest, **more: unclosed.append(message)
        tracemalloc.start()
        descriptors, memory = held()
        for _ in range(30):
            cycle()
        assert held()[0] == descriptors
        assert held()[1] - memory < 30_000, held()
        assert (unclosed, os.listdir("run")) == ([], [])
        """,
        f"127.0.0.1:{free_port()}",
    ).succeeds()


def test_a_signal_still_ends_the_program_at_once(python):
    child = python("import tfmetrics; print(tfmetrics.start(0, textfile='job.prom').url); input()")
    assert http.get(child.url).ok
    child.process.terminate()
    assert child.process.wait(30) == -signal.SIGTERM


@pytest.mark.slow
def test_the_process_exits_cleanly_in_the_middle_of_scrapes(launch):
    child = launch(sys.executable, PROGRAMS / "exits.py").succeeds()
    assert "Traceback" not in child.stderr
    assert "tfmetrics" not in child.stderr
