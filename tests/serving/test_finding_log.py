"""A real service's log says when a finding begins and when it clears."""

import logging

import flask
import pytest
from support import wait_until

import tfmetrics
from tfmetrics._diagnosis import _active_findings
from tfmetrics._diagnosis.checks import requests_failing


@pytest.fixture(autouse=True)
def watcher(session):
    return session.watch()


@pytest.mark.slow
@pytest.mark.parametrize("mute", [(), ("requests_failing",)])
def test_a_finding_is_logged_once_at_each_end_unless_it_is_muted(mute, caplog, monkeypatch):
    monkeypatch.setattr(requests_failing, "SPANS", (2,))
    monkeypatch.setattr(_active_findings, "CLEARING_SECONDS", 1)
    app = flask.Flask(__name__)
    app.get("/<int:status>")(lambda status: ("", status))
    tfmetrics.start(port=0, mute=mute)

    def is_found(status):
        app.test_client().get(f"/{status}")
        return any(each.kind == "requests_failing" for each in tfmetrics.findings())

    def logged():
        records = [each for each in caplog.records if "requests_failing" in each.getMessage()]
        assert all(each.levelno == logging.WARNING for each in records)
        return [each.getMessage() for each in records]

    wait_until(lambda: is_found(503))
    wait_until(lambda: not is_found(200) and (mute or "Cleared" in logged()[-1]))
    if mute:
        assert logged() == []
    else:
        assert logged()[0].startswith("tfmetrics: Found: Requests are failing")
        assert [each.split()[1] for each in logged()].count("Cleared:") == 1
