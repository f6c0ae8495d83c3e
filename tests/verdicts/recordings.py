"""Keeps the raw events and stacks of a real job, and replays them on a fake clock.

A recording has a line of JSON for each tick of the Monitor. Events repeat, so each different one
is written once, without its time. The rest is their order, and the time between them.
"""

import collections
import dataclasses
import functools
import json
import lzma
import os
import threading
from pathlib import Path

from cases import cases

from tfmetrics._aggregation import _figures
from tfmetrics._aggregation._aggregator import Aggregator
from tfmetrics._diagnosis._monitor import Monitor
from tfmetrics._diagnosis.checks import CHECKS
from tfmetrics._session import current
from tfmetrics._types import _events, _memory, _observations, _profile, _requests
from tfmetrics._types._observations import Observation

FOLDER = Path(__file__).with_name("recorded")
MAIN_THREAD = 1
_UNIT = 0.0001  # of a second
_CLASSES = {
    **vars(_events),
    **vars(_memory),
    **vars(_profile),
    **vars(_requests),
    **vars(_observations),
    "frozenset": lambda *items: frozenset(items),
}


def record(name):
    """In the job, which appends to the file that RECORDING names until it is killed."""
    watcher = current().watcher()
    tick, fresh, known = watcher.monitor.tick, collections.deque(), {}
    with watcher.recorder.aggregator() as aggregator:
        feed, birth, latest = aggregator.feed, aggregator.birth, [0]
        aggregator.feed = lambda event: feed(fresh.append(event) or event)

    def write(line):
        # Its files are named without their folder, which is not the reader's.
        text = json.dumps(line, separators=",:").replace(f"{Path(__file__).parent}/", "")
        text = text.replace(f'"{Path(__file__).parents[2]}/', '"/src/')
        text = text.replace(str(threading.main_thread().ident), str(MAIN_THREAD))
        with open(os.environ["RECORDING"], "a") as file:
            file.write(f"{text}\n")

    def recording_tick():
        sample, line = tick(), collections.defaultdict(list)
        while fresh and fresh[0].moment - birth <= sample.time:
            event = fresh.popleft()
            moment = round((event.moment - birth) / _UNIT)
            bare = _encoded(event._replace(start=0, end=event.end and 1), digits=3)
            if (key := json.dumps(bare)) not in known:
                known[key] = len(known)
                line["new"].append(bare)
            line["order"].append(known[key])
            line["gaps"].append(moment - latest[0])
            latest[0] = moment
        write({**line, "sample": _encoded(dataclasses.replace(sample, job=None))})
        return sample

    write(sorted(cases()[name].lines))
    watcher.monitor.tick = recording_tick


def keep(name, file):
    """Without the last line, which the job may have been writing."""
    whole = file.read_bytes().rpartition(b"\n")[0]
    (FOLDER / f"{name}.jsonl.xz").write_bytes(lzma.compress(whole, preset=9))


def marked_lines(name):
    """As they were numbered when the job was recorded."""
    return set(json.loads(_lines(name)[0]))


def ticks(name, delay=0):
    """The events before each tick, and what the Monitor's other sources gave at it."""
    known, entered, moment = [], collections.defaultdict(list), 0
    for line in map(json.loads, _lines(name)[1:]):
        known += map(_decoded, line.get("new", ()))
        events = []
        for number, gap in zip(line.get("order", ()), line.get("gaps", ()), strict=True):
            event, moment = known[number], moment + gap
            now, starts = delay + moment * _UNIT, entered[type(event), event.thread]
            if event.end:
                events.append(event._replace(start=starts.pop() if starts else now, end=now))
            else:
                starts.append(now)
                events.append(event._replace(start=now))
        sample = _decoded(line["sample"])
        yield events, dataclasses.replace(sample, time=delay + sample.time)


def accounted(ticks):
    """Whole observations, as a new aggregator gives them."""
    aggregator, since = Aggregator(0.0, MAIN_THREAD), 0.0
    aggregator.keras.set_counts_all(True)
    for events, sample in ticks:
        for event in events:
            aggregator.feed(event)
        aggregator.advance(sample.time)
        yield dataclasses.replace(sample, job=_figures.job_snapshot(aggregator, since))
        since = sample.time


@functools.cache
def load(name):
    return list(accounted(ticks(name)))


class Replay:
    """A Monitor whose sources and clock are those of one sample after another."""

    def __init__(self, checks=CHECKS):
        names = [each.name for each in dataclasses.fields(Observation) if each.name != "time"]
        sources = {name: lambda since, name=name: getattr(self.sample, name) for name in names}
        self.sample = Observation(0.0)
        self.monitor = Monitor(checks, sources, lambda: self.sample.time)

    def play(self, samples):
        """Yields the findings after each."""
        for self.sample in samples:
            self.monitor.tick()
            yield list(self.monitor._active.held.values())


def _lines(name):
    return lzma.decompress((FOLDER / f"{name}.jsonl.xz").read_bytes()).splitlines()


def _encoded(value, digits=16):
    """A list begins with the name of its class. Only a sample's own seconds are rounded."""
    if isinstance(value, dict):
        return {key: _encoded(each) for key, each in value.items()}
    if dataclasses.is_dataclass(value):
        parts = [getattr(value, each.name) for each in dataclasses.fields(value)]
    elif isinstance(value, tuple | frozenset):
        parts = value
    else:
        return round(value, digits) if isinstance(value, float) else value
    return [type(value).__name__, *(_encoded(each, digits) for each in parts)]


def _decoded(value):
    if isinstance(value, dict):
        return {key: _decoded(each) for key, each in value.items()}
    if not isinstance(value, list):
        return value
    parts = map(_decoded, value[1:])
    return tuple(parts) if value[0] == "tuple" else _CLASSES[value[0]](*parts)
