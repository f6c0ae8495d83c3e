"""A collector of the user's that fails costs only its own series."""

import threading

import prometheus_client
import pytest
from prometheus_client.metrics_core import GaugeMetricFamily
from support import scrape, series, wait_until

import tfmetrics
from tfmetrics.exporter.exposition import _collectors

UP = "tfmetrics_source_up{source=prometheus_client}"


class Held:
    def __init__(self):
        self.calls, self.released = 0, threading.Event()

    def collect(self):
        self.calls += 1
        self.released.wait(120)
        yield GaugeMetricFamily("held", "Help.", 1)


class Raising:
    def collect(self):
        raise ZeroDivisionError


def registry_around(collector):
    registry = prometheus_client.CollectorRegistry(target_info={"team": "a"})
    prometheus_client.Gauge("before", "Help.", registry=registry)
    registry.register(collector)
    prometheus_client.Gauge("after", "Help.", registry=registry)
    return registry


@pytest.mark.parametrize("way", ["render", "port"])
def test_one_that_hangs_is_left_out_until_it_returns(monkeypatch, caplog, way):
    monkeypatch.setattr(_collectors, "TIMEOUT_SECONDS", 0.5)
    registry = registry_around(held := Held())
    with tfmetrics.start(0, registry=registry) as server:

        def read():
            return (
                scrape(server.url) if way == "port" else series(tfmetrics.render(registry=registry))
            )

        for found in (read(), read(), read()):
            assert found.keys() >= {"before", "after", "target_info{team=a}"}
            assert (found[UP], "held" in found) == (0, False)
        assert held.calls == 1
        assert caplog.text.count("collector Held is down: it took over 0.5 s") == 1
        held.released.set()
        wait_until(lambda: (found := read())[UP] == 1 and found["held"] == 1)


def test_one_that_raises_is_named(caplog):
    found = series(tfmetrics.render(registry=registry_around(Raising())))
    assert (found[UP], found["before"], found["after"]) == (0, 0, 0)
    assert "collector Raising is down: ZeroDivisionError" in caplog.text
