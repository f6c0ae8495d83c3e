"""What has been released keeps working."""

import json
import shutil
import socket
import sys
from pathlib import Path

import pytest
from support import TFMETRICS, scrape, status_of, wait_until

FOLDER = Path(__file__).parent
RELEASES = {path.stem: path for path in FOLDER.glob("*.txt")}
REPORTS = sorted(FOLDER.glob("*.json"))


def test_no_name_argument_flag_variable_route_or_metric_has_gone(launch):
    surface = launch(sys.executable, Path(__file__).with_name("surface.py")).succeeds().stdout
    for release, pinned in RELEASES.items():
        assert set(pinned.read_text().splitlines()) - set(surface.splitlines()) == set(), release


@pytest.mark.parametrize("stored", REPORTS, ids=lambda path: path.name)
def test_a_stored_report_can_be_compared_with_a_new_one(launch, python, stored):
    python(
        "import tfmetrics; tfmetrics.start(0, report='new.html'); list(tfmetrics.steps(range(9)))"
    ).succeeds()
    result = json.loads(
        launch(*TFMETRICS, "compare", "--json", stored, "new.html").succeeds().stdout
    )
    steady = json.loads(stored.read_text())["steady"]
    assert result["step"]["old"] == pytest.approx(sum(steady["time"].values()) / steady["steps"])


def test_serve_remembers_a_failed_worker_that_an_earlier_serve_has_stored(serve, tmp_path):
    (tmp_path / "run").mkdir(mode=0o700)
    (record,) = FOLDER.glob("*.ended")
    shutil.copy(record, tmp_path / "run")
    url = serve().url
    (worker,) = status_of(url)["processes"]
    assert (worker["fate"], worker["ending"]["exception"]) == ("failed", "ValueError")
    assert scrape(url)["tfmetrics_run_ended{how=exception,outcome=failure,process=0}"] == 1


def test_a_worker_of_an_earlier_release_is_left_out_with_the_advice_to_upgrade(serve, tmp_path):
    """Up to e46c1f7, a worker gives this answer to every request that it does not know."""
    (tmp_path / "run").mkdir(mode=0o700)
    with socket.socket(socket.AF_UNIX) as worker:
        worker.bind(str(tmp_path / "run/0.sock"))
        worker.listen()
        serving = serve()
        with worker.accept()[0] as connection:
            assert not connection.recv(100).startswith(b"tfmetrics 1 ")
            connection.sendall(b"tfmetrics 1 0\n")
            wait_until(lambda: "upgrade both" in serving.stderr)
