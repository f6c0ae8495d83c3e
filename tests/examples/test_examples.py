"""The programs in examples/ run as their docstrings say."""

import shutil
import sys

import pytest
from support import ROOT, free_port, http, scrape, wait_until

from tfmetrics._report import _files

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples"
ANY_PORT = {"TFMETRICS_PORT": "0"}


def test_the_keras_job(launch, tmp_path):
    job = launch(sys.executable, EXAMPLES / "keras_job.py", env=ANY_PORT).succeeds()
    assert job.url.startswith("http://127.0.0.1:")
    assert _files.read(str(tmp_path / "report.html"))["steps"]["train"] == 768


def test_the_custom_loop(launch):
    job = launch(sys.executable, EXAMPLES / "custom_loop.py", env=ANY_PORT).succeeds()
    assert "768 steps, 24576 rows\nstartup " in job.stdout


def test_the_service(launch):
    port = free_port()
    launch(sys.executable, "-m", "uvicorn", "--app-dir", EXAMPLES, "service:app", "--port", port)
    url = f"http://127.0.0.1:{port}"
    assert wait_until(lambda: http.post(f"{url}/predict", json=[1, 1]).json(), 120) == [0.5, 0.5]
    assert http.post(f"{url}/predict", json=[]).status_code == 400
    expected = {
        "service_answers_total{code=200}": 1,
        "service_answers_total{code=400}": 1,
        "service_in_flight": 0,
        "service_latency_seconds_count": 2,
        "tfmetrics_function_traces_total{function=model}": 1,
    }
    assert expected.items() <= scrape(f"{url}/metrics").items()


@pytest.mark.parametrize("is_broken", [False, True])
def test_the_services_regression_test_passes_until_the_signature_goes(pytester, is_broken):
    shutil.copy(EXAMPLES / "test_service.py", pytester.path)
    source = (EXAMPLES / "service.py").read_text()
    broken = source.replace("input_signature=[tf.TensorSpec([None])]", "")
    pytester.makepyfile(service=broken if is_broken else source)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=2 - is_broken, failed=int(is_broken))
    assert ("the shape of its argument scores changes" in result.stdout.str()) == is_broken
