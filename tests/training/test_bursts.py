"""Calls that are added up together give the figures that they give one by one."""

import dataclasses
import random

import pytest

from tfmetrics._model._events import Callee, Event, Frame, Graph, Site, StackSample
from tfmetrics._training import _figures
from tfmetrics._training._accounts import Accounts

CALLEES = [Callee("ranker", "3", "score"), Callee("ranker", "4", "score"), Callee("", "", "embed")]
SITE = Site((Frame("app.py", 7, "handle", "user"),))


def requests(chance, thread):
    """Mostly plain calls, and now and then each thing that sets one apart."""
    now, pause = 10.0, chance.choice([0.0002, 0.004])
    for _ in range(150):
        callee = chance.choice(CALLEES)
        now += 3 if chance.random() < 0.002 else chance.expovariate(1 / pause)
        if chance.random() < 0.003:
            yield Event("first call", callee, thread, now - 1e-9, value=SITE)
        yield Event("call", callee, thread, now, value=SITE if chance.random() < 0.02 else None)
        if chance.random() < 0.003:
            yield Event("graph", Graph(changes_variables=True), thread, now + 1e-9)
        began, now = now, now + (3 if chance.random() < 0.002 else chance.uniform(0.0001, 0.002))
        error = "ValueError" if chance.random() < 0.05 else None
        yield Event("call", callee, thread, began, now, error, chance.choice([None, 1, 8, 100]))
        if door := chance.choices([None, "result", "fetch", "trace"], [200, 200, 1, 1])[0]:
            yield Event(door, "", thread, now + 1e-9)
            yield Event(door, "", thread, now + 1e-9, now := now + chance.uniform(0.0001, 0.001))
        if chance.random() < 0.01:
            yield Event("sample", StackSample(SITE.stack, 0.1, 0.001), thread, now + 1e-9)


def leaves(value):
    if dataclasses.is_dataclass(value):
        value = [getattr(value, each.name) for each in dataclasses.fields(value)]
    if hasattr(value, "items"):
        value = sorted(value.items(), key=lambda entry: entry[0])
    if isinstance(value, list | tuple | frozenset):
        return [leaf for each in value for leaf in leaves(each)]
    return [value]


def figures(accounts):
    training = _figures.training(accounts, 0.0)
    training = dataclasses.replace(training, calls=tuple(sorted(training.calls)))
    own = accounts.lead.caller, accounts.lead.gap, accounts.counters.call_seconds
    return leaves([training, _figures.metrics(accounts, 0.0), own])


@pytest.mark.parametrize("threads", [1, 2, 16])
@pytest.mark.parametrize("seed", range(8))
def test_together_or_one_by_one_is_the_same(seed, threads, monkeypatch):
    chance = random.Random(seed)
    events = [each for thread in range(threads) for each in requests(chance, 1 + thread)]
    events.sort(key=lambda each: each.moment)
    del events[0]  # as in a child that was forked inside a call
    together, singly, taken_out = Accounts(5.0, 1), Accounts(5.0, 1), []
    add_all = together.doors.calls.add_all
    monkeypatch.setattr(
        together.doors.calls, "add_all", lambda *a: taken_out.extend(a[1]) or add_all(*a)
    )
    while events:
        size = chance.randint(20, 200)
        some, events = events[:size], events[size:]
        together.feed(some)
        for each in some:
            singly.feed([each])
        assert figures(together) == pytest.approx(figures(singly), abs=1e-7)
    assert len(taken_out) > 5
