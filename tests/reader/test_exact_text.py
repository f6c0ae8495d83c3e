"""The text exported through the native core equals that of a simple encoder, byte for byte."""

import math
import random
import struct

import pytest
from reference_encoder import Reference
from support import metric, page_of, series, without_own
from tensorflow.python.eager import monitoring

import tfmetrics
from tfmetrics import Histogram, Percentiles
from tfmetrics.exporter.exposition._text import Format
from tfmetrics.reader import _registry
from tfmetrics.reader._packed import PackedCells, Shape, packed_key

PIECES = ["", "a", "b", "%", "%s", '"', "\\", "\n", ",", "é", "\U0001f600", "\x01", "__overflow__"]
INTEGERS = [0, 1, 7, 10**6 + 1, 2**53 + 1, 2**62]
FLOATS = [0.0, -0.0, 0.1, 1.0, -2.5, 1e6, 1e22, 1e-7, math.inf, -math.inf, math.nan]


def random_label(rng):
    if rng.random() < 0.01:
        return rng.choice("x\\é") * rng.choice([600, 1024, 1025]) + rng.choice(PIECES)
    return rng.choice(PIECES) + rng.choice(["", "", *PIECES])


def random_keys(rng, label_count):
    """Random label values, sometimes enough to fill several of the encoder's blocks."""
    if label_count and rng.random() < 0.04:
        return [(f"{number:040}",) * label_count for number in range(450)]
    return [tuple(random_label(rng) for _ in range(label_count)) for _ in range(rng.randrange(9))]


class Real:
    """A metric in TensorFlow's registry, with a record of what was put into it."""

    def __init__(self, rng, path, labels):
        self.rng, self.path, self.expected = rng, path, {}
        self.type = rng.choice(["Counter", "IntGauge", "BoolGauge", "StringGauge", "Sampler"])
        buckets = monitoring.ExponentialBuckets(
            rng.choice([0.001, 1, 250_000]), rng.choice([1.1, 2, 10]), rng.randint(1, 9)
        )
        more = [buckets] if self.type == "Sampler" else []
        self.metric = getattr(monitoring, self.type)(path, *more, 'A "b" \\ 5%.', *labels)

    def touch(self, key):
        cell, choose = self.metric.get_cell(*key), self.rng.choice
        if self.type == "Counter":
            cell.increase_by(max(0, choose(INTEGERS) - cell.value()))
        elif self.type == "Sampler":
            # TensorFlow counts NaN or infinity in no bucket of the cell's, and may crash later.
            cell.add(choose([*filter(math.isfinite, FLOATS), self.rng.lognormvariate(0, 8)]))
        else:
            integers = [*INTEGERS, -(2**63), -1]
            values = {"IntGauge": integers, "BoolGauge": [False, True], "StringGauge": PIECES}
            cell.set(choose(values[self.type]) * choose([1, 1500] if "Str" in self.type else [1]))
        value = cell.value()  # through the C API, independently of our core
        if self.type == "Sampler":
            value = _registry.histogram(value.SerializeToString())
        self.expected[key] = value

    def read(self):
        (found,) = _registry.metrics({self.path})
        assert sorted(found.cells) == sorted(self.expected)
        return found, {key: self.expected[key] for key in found.cells}  # the order is TensorFlow's


class Plain:
    """A metric that the C API cannot create: doubles, percentiles, negative bounds, more labels."""

    def __init__(self, rng, path, labels):
        self.rng, self.path, self.labels, self.cells = rng, path, labels, {}
        self.type = rng.choice(["double", "double", "percentiles", "histogram"])
        self.kind = rng.choice(["gauge", "cumulative"])

    def touch(self, key):
        number, counts = self.rng.choice(FLOATS), self.rng.choices([0.0, 0.0, 3.0], k=4)
        self.cells[key] = {
            "double": number,
            "percentiles": Percentiles(3, number, points=((25.0, number), (99.9, 0.5))),
            "histogram": Histogram(sum(counts), number, 0, 0, 0, (-2e6, -1.0, 0.0, 1e308), counts),
        }[self.type]

    def read(self):
        cells = dict(self.cells)
        if self.type == "double" and self.rng.random() < 0.8:
            keys = b"".join(map(packed_key, cells))
            values = struct.pack(f"{len(cells)}d", *cells.values())
            shape = Shape("double", len(self.labels), (), len(keys))
            cells = PackedCells(keys, values, len(cells), shape, _registry._core())
        return metric(self.path, cells, self.labels, self.kind, self.type), self.cells


def check(seed):
    rng = random.Random(seed)
    path = f"/test/exact{seed}/" + rng.choice(["rows", "wait_usecs", "wait_secs"])
    maker, most_labels = rng.choice([(Real, 2), (Real, 2), (Plain, 5)])
    labels = ["a", "b", "le", "value", "e"][: rng.randint(0, most_labels)]
    kept = [position for position in range(len(labels)) if rng.random() < 0.75]
    max_cells = rng.choice([None, 1, 3, 1000])
    source, metrics = maker(rng, path, labels), []
    page = page_of(
        metrics,
        max_cells=max_cells,
        drop_labels={path: [name for i, name in enumerate(labels) if i not in kept]},
        labels=rng.choice([{}, {"run": random_label(rng)}, {"a": "%d", "run": '"'}]),
    )
    reference = None
    for _ in range(3):  # the cap remembers, and the encoder reuses
        for key in random_keys(rng, len(labels)):
            source.touch(key)
        found, cells = source.read()
        metrics[:] = [found]
        collection = page.collect()
        reference = reference or Reference(collection.families[0], kept, max_cells)
        for text_format in Format:
            ours = collection.text(text_format).partition(b"# HELP tfmetrics_")[0]
            expected = reference.text(cells, text_format is Format.OPENMETRICS)
            assert (ours, collection.overflow.get(path, 0)) == expected, f"seed {seed}"


@pytest.mark.parametrize("seeds", [range(60), pytest.param(range(60, 600), marks=pytest.mark.slow)])
def test_every_metric_is_written_as_the_reference_writes_it(seeds):
    _registry.load()
    for seed in seeds:
        check(seed)


def test_bytes_are_read_as_python_decodes_them(path):
    rng, counter = random.Random(0), monitoring.Counter(path, "Help.", "label")
    edges = b"a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5\xfd\xfe\xff"
    labels = sorted({bytes(rng.choices(edges, k=rng.randint(1, 5))) for _ in range(5000)})
    for label in labels:
        counter.get_cell(label)
    expected = [(label.decode(errors="backslashreplace"),) for label in labels]
    assert sorted(tfmetrics.snapshot()[path].cells) == sorted(expected)


@pytest.mark.parametrize("max_cells", [1000, None])
def test_long_labels_are_cut_and_their_cells_stay_apart(path, max_cells):
    sampler = monitoring.Sampler(path, monitoring.ExponentialBuckets(1, 2, 20), "Help.", "text")
    for count, ending in enumerate("ab", start=1):
        for _ in range(count):
            sampler.get_cell("x" * 1_000_000 + ending).add(1)
    response = tfmetrics.render(include=path, max_cells=max_cells, registry=None)
    assert len(response) < 60_000
    counts = [n for key, n in without_own(series(response)).items() if "_count{" in key]
    assert sorted(counts) == [1, 2]
    assert [len(label) for (label,) in tfmetrics.snapshot()[path].cells] == [1_000_001] * 2
