"""`run` imports its libraries before the job's first line, without affecting the job."""

import sys
import zipapp

import pytest
from support import TFMETRICS, free_port, http, scrape, wait_until

WEB_CONFIG = "http_server_config: {headers: {X-Frame-Options: deny}}"
OWN = ("secrets", "yaml", "h11", "uuid")


def test_a_job_can_still_set_prometheus_clients_variables(pair):
    code = """
        import os, tempfile
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder = tempfile.mkdtemp(dir=".")
        os.environ["PROMETHEUS_DISABLE_CREATED_SERIES"] = "true"
        import prometheus_client
        prometheus_client.Counter("rows", "Rows.").inc()
        print([name.partition("_")[0] for name in os.listdir(folder)])
        print(b"rows_created" in prometheus_client.generate_latest())
        """
    jobs = pair(code, "--textfile=job.prom")
    assert jobs.compare() == []
    assert jobs.hosting.stdout == "['counter']\nFalse\n"


def test_a_job_gets_its_own_modules_and_its_metrics_are_served(pair, tmp_path):
    for name in ("secrets", "yaml", "queue"):
        (tmp_path / f"{name}.py").write_text("WHOSE = 'the job'")
    code = """
        import secrets, queue, sys, yaml, prometheus_client
        prometheus_client.Gauge("rows", "Rows.").set(5)
        print(secrets.WHOSE, queue.WHOSE, yaml.WHOSE, flush=True)
        sys.stdin.read()
        """
    jobs = pair(code, "--port=0")
    jobs.hosting.says("the job")
    found = scrape(jobs.hosting.url)
    assert (found["rows"], "process_open_fds" in found) == (5, True)
    assert jobs.compare() == []


def test_what_the_standard_library_settles_once_is_still_the_jobs_to_settle(pair):
    code = """
        import logging, mimetypes, multiprocessing, os, random, sys, tempfile, time
        random.seed(0)
        os.environ["TMPDIR"] = os.getcwd()
        multiprocessing.set_start_method("spawn")
        logging.basicConfig(format="mine: %(message)s")
        logging.warning("logged")
        if tfmetrics := sys.modules.get("tfmetrics"):
            tfmetrics.stop()  # delivers
        print(random.random(), tempfile.gettempdir(), mimetypes.inited)
        # Each of these reads variables at its import.
        print({"google.protobuf", "keras", "numpy", "tensorflow"} & set(sys.modules))
        """
    outputs = ["--port=0", "--directory=run", "--textfile=job.prom", "--report=job.html"]
    assert pair(code, "--keras", *outputs).compare() == []


@pytest.fixture
def own_modules(tmp_path):
    """A folder with modules that have the names of libraries of ours."""
    (tmp_path / "web.yml").write_text(WEB_CONFIG)
    (tmp_path / "lib").mkdir()
    for name in OWN:
        (tmp_path / f"lib/{name}.py").write_text("WHOSE = 'the job'; print('ran', __name__)")
    return tmp_path / "lib"


def test_a_job_gets_its_own_modules_from_a_folder_that_it_adds_later(pair, own_modules):
    code = f"""
        import logging, subprocess, sys, tempfile
        sys.path = ["lib", *sys.path]
        print([__import__(name).WHOSE for name in {OWN}], flush=True)
        sys.stdin.read()
        """
    jobs = pair(code, "--port=0", "--web-config=web.yml", "--report=job.html")
    jobs.hosting.says("the job")
    assert scrape(jobs.hosting.url)["tfmetrics_source_up{source=findings}"] == 1
    assert jobs.compare() == []


def test_a_zipapp_gets_its_own_modules(launch, own_modules, tmp_path):
    (own_modules / "queue.py").write_text("WHOSE = 'the job'")
    (own_modules / "socket.py").write_text("WHOSE = 'the job'")
    names = (*OWN, "queue", "socket")
    (own_modules / "__main__.py").write_text(f"print([__import__(n).WHOSE for n in {names}])")
    zipapp.create_archive(own_modules, tmp_path / "job.pyz")
    hosting = launch(*TFMETRICS, "run", "--port=0", "--web-config=web.yml", "job.pyz")
    assert hosting.succeeds().stdout == launch(sys.executable, "job.pyz").succeeds().stdout


def test_a_job_that_uses_our_libraries_gets_each_once_and_whole(pair, own_modules):
    code = """
        import importlib.util, pickle, sys
        print(importlib.util.find_spec("yaml").origin)
        import bcrypt, decimal, fastapi.responses, tfmetrics, yaml
        print(yaml.load("a: [1]", yaml.CSafeLoader), type(yaml.__spec__.loader))
        print(pickle.loads(pickle.dumps(decimal.Decimal(1))), "pydantic.main" in sys.modules)
        print(isinstance(tfmetrics.router(), fastapi.APIRouter), bcrypt.gensalt(4)[:4])
        """
    assert pair(code, "--port=0", "--web-config=web.yml").compare() == []


def test_start_does_not_import_a_jobs_own_yaml(python, own_modules):
    (own_modules / "yaml.py").rename(own_modules.parent / "yaml.py")
    assert python("import tfmetrics; tfmetrics.start(0)").succeeds().stdout == ""


def test_our_threads_import_nothing_that_has_been_set_aside(launch, tmp_path, own_modules):
    """An import could run a job's module of the same name, and a fork could copy its lock."""
    (tmp_path / "job.py").write_text(
        "import sys, tfmetrics\n"
        "class Noting:\n"
        "    def find_spec(self, name, *rest):\n"
        "        print(name)\n"
        "tfmetrics.record_step(loss=1)\n"
        "sys.meta_path.insert(0, Noting())\n"
        "print('ready', file=sys.stderr)\n"
        "input()\n"
    )
    port = free_port()  # it answers the deliveries too, with errors
    flags = [f"--port={port}", f"--push=127.0.0.1:{port}", f"--otlp=127.0.0.1:{port}"]
    flags += ["--textfile=job.prom", "--report=job.html", "--directory=run", "--interval=50ms"]
    job = launch(*TFMETRICS, "run", *flags, "--web-config=web.yml", "job.py")
    job.says("ready")
    url = f"http://127.0.0.1:{port}/metrics"
    (tmp_path / "web.yml").write_text(WEB_CONFIG.replace("deny", "sameorigin"))
    for route in ("", "api/status?detail=0&search=a", "healthz", "none"):
        http.get(url.replace("metrics", route))
    failures = "tfmetrics_delivery_failures_total{output=otlp}"
    before = scrape(url)[failures]
    wait_until(lambda: scrape(url)[failures] > before + 1)
    job.tell()
    assert job.succeeds().stdout == ""


@pytest.mark.parametrize("flags", [[], ["--passive"], ["--children"]], ids=str)
def test_pytest_runs_with_warnings_as_errors_and_its_own_modules(launch, tmp_path, flags):
    (tmp_path / "test_job.py").write_text(
        "import anyio, starlette.responses\n"
        "def test_there_is_one_copy(): assert starlette.responses.anyio is anyio"
    )
    command = ["run", "--port=0", "--report=run.json", *flags, "-m", "pytest", "-W", "error"]
    assert "1 passed" in launch(*TFMETRICS, *command).succeeds().stdout
