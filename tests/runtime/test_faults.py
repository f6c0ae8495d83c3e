"""The messages of tfmetrics change neither the job's exit status nor its log."""

import pytest
from support import free_port, http, series

FAULT = "cannot deliver metrics to"


@pytest.mark.parametrize("redirect", ["2>/dev/full", "2>&-", "<&- >&- 2>&-"])
def test_a_job_runs_though_stderr_cannot_be_written(pair, redirect):
    code = "import sys; print('ran'); sys.exit(3)"
    pair(code, "--port=0", f"--push=127.0.0.1:{free_port()}", redirect=redirect).compare(status=3)


@pytest.mark.parametrize(
    "setting", ["", "signal.signal(signal.SIGPIPE, signal.SIG_DFL)", "logging.basicConfig()"]
)
def test_a_job_keeps_its_status_when_the_reader_of_stderr_has_gone(pair, tmp_path, setting):
    (tmp_path / "out").mkdir()
    code = f"""
        import logging, os, shutil, signal, sys
        {setting}
        reading, writing = os.pipe()
        os.close(reading)
        os.dup2(writing, 2)
        if tfmetrics := sys.modules.get("tfmetrics"):  # a finding and a fault to report at exit
            tfmetrics.record_step(loss=float("nan"))
            shutil.move("out", "moved")
        sys.exit(3)
        """
    pair(code, "--textfile=out/job.prom").compare(status=3)
    assert not (tmp_path / "out").exists()


def test_a_fault_is_still_seen_after_dictconfig(pair, tmp_path):
    (tmp_path / "out").mkdir()
    code = """
        import logging.config, shutil, sys
        handler = {"class": "logging.StreamHandler", "stream": sys.stdout}
        logging.config.dictConfig(
            {"version": 1, "handlers": {"out": handler}, "root": {"handlers": ["out"]}}
        )
        logging.warning("the job's own")
        if "tfmetrics" in sys.modules:
            shutil.move("out", "moved")
        """
    (line,) = pair(code, "--textfile=out/job.prom").compare()
    assert FAULT in line


def test_a_job_that_logs_everything_gets_no_line_of_our_libraries(python):
    code = """
        import logging, sys
        logging.basicConfig(level=logging.NOTSET, stream=sys.stdout)
        logging.debug("the job's own")
        if sys.argv[1:]:
            import tfmetrics
            print(tfmetrics.start(0, directory="run").url, file=sys.stderr)
        sys.stdin.read()
        """
    hosting, alone = python(code, "with tfmetrics"), python(code)
    assert series(http.get(hosting.url).content)
    assert http.get(hosting.url + "/nowhere").status_code == 404
    assert hosting.succeeds().stdout == alone.succeeds().stdout


def test_a_job_that_logs_to_a_full_stderr_keeps_its_status(pair, tmp_path):
    (tmp_path / "out").mkdir()
    code = """
        import logging, shutil, sys
        logging.basicConfig()
        if "tfmetrics" in sys.modules:
            shutil.move("out", "moved")
        sys.exit(3)
        """
    pair(code, "--textfile=out/job.prom", redirect="2>/dev/full").compare(status=3)


def test_a_stderr_that_nobody_reads_is_waited_for_only_once(python):
    python(
        """
        import contextlib, os
        from tfmetrics._runtime._faults import say
        reading, writing = os.pipe()
        os.set_blocking(writing, False)
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(writing, bytes(4096))
        os.set_blocking(writing, True)
        os.dup2(writing, 2)
        for _ in range(1000):  # at a second each, this would outlast the test
            say("lost")
        os.read(reading, 2**20)
        say("heard")
        assert os.read(reading, 2**20) == b"tfmetrics: heard\\n"
        """
    ).succeeds()


@pytest.mark.parametrize(
    "mishap",
    ["shutil.move('out', 'moved')", "resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"],
)
def test_a_report_that_cannot_be_written_costs_one_line(pair, tmp_path, mishap):
    (tmp_path / "out").mkdir()
    code = f"""
        import os, resource, shutil, sys, time
        if "tfmetrics" in sys.modules:
            while not os.path.exists("out/job.html"):
                time.sleep(0.01)
            {mishap}
        raise ValueError("the job's own")
        """
    (line,) = pair(code, "--port=0", "--report=out/job.html").compare(status=1)
    assert FAULT in line
    (kept,) = tmp_path.glob("*/job.html")
    assert kept.read_text().rstrip().endswith("</html>")
