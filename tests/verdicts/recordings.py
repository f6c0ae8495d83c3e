"""Keeps the samples of a real job, so that the checks can be tested on them with a fake clock."""

import dataclasses
import gzip
import os
from pathlib import Path

import pydantic
from cases import cases

from tfmetrics import _watching
from tfmetrics._diagnosis._monitor import Monitor
from tfmetrics._diagnosis.checks import CHECKS
from tfmetrics._model._samples import Sample

FOLDER = Path(__file__).with_name("recorded")
# As constants, NaN and infinity survive JSON.
_RECORDING = pydantic.TypeAdapter(
    tuple[set[int], list[Sample]], config={"ser_json_inf_nan": "constants"}
)


def record(name):
    """In the job. Its files are named without their folder, which is not the reader's."""
    lines, samples, tick = cases()[name].lines, [], _watching._monitor.tick
    file = FOLDER / f"{name}.json.gz"

    def recording_tick():
        samples.append(tick())
        text = _RECORDING.dump_json((lines, samples)).replace(
            f"{Path(__file__).parent}/".encode(), b""
        )
        Path(f"{file}.new").write_bytes(gzip.compress(text, mtime=0))
        os.replace(f"{file}.new", file)
        return samples[-1]

    _watching._monitor.tick = recording_tick


def load(name):
    return _read(name)[1]


def marked_lines(name):
    """As they were numbered when the job was recorded."""
    return _read(name)[0]


def _read(name):
    return _RECORDING.validate_json(gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()))


class Replay:
    """A Monitor whose sources and clock are those of one sample after another."""

    def __init__(self, checks=CHECKS):
        names = [each.name for each in dataclasses.fields(Sample) if each.name != "time"]
        sources = {name: lambda since, name=name: getattr(self.sample, name) for name in names}
        self.monitor = Monitor(checks, sources, lambda: self.sample.time)

    def play(self, samples):
        """Yields the findings after each."""
        for self.sample in samples:
            self.monitor.tick()
            yield list(self.monitor._held.values())
