"""Whatever the names and texts, the page parses, has no series twice and loses no cell."""

import itertools
import sys

import prometheus_client
from hypothesis import given, settings
from hypothesis import strategies as st
from support import metric, page_of, promtool_remarks, series, without_own

import tfmetrics
from tfmetrics import Histogram, Percentiles
from tfmetrics.exporter.exposition._text import Format
from tfmetrics.exporter.workers._merged_views import Merger

# Few pieces, so that clashes are common.
PIECES = ["/", "_", "-", "a", "A", "1", "total", "count", "sum", "bucket", "info", "created", "le",
          "value", "job", "tf_", "gauge", "seconds", '"', "\\", "\n", "%s", "{", "}", ",", " ", "é",
          "# HELP ", "__overflow__"]  # fmt: skip
texts = st.lists(st.sampled_from(PIECES), max_size=4).map("".join) | st.text(
    st.characters(codec="utf-8", exclude_characters="\0"), max_size=6
)
TYPES = [
    ("cumulative", "int"),
    ("gauge", "int"),
    ("gauge", "double"),
    ("gauge", "bool"),
    ("gauge", "string"),
    ("cumulative", "histogram"),
    ("cumulative", "percentiles"),
]
SAMPLES_PER_CELL = {"histogram": 4, "percentiles": 3}


@st.composite
def registries(draw):
    metrics, numbers = [], itertools.count(1)
    for path in draw(st.lists(texts, unique=True, max_size=6)):
        kind, value_type = draw(st.sampled_from(TYPES))
        labels = draw(st.lists(texts, max_size=3))
        keys = draw(
            st.lists(st.tuples(*[texts] * len(labels)), unique=True, min_size=1, max_size=4)
        )
        cells = {}
        for key, n in zip(keys, numbers, strict=False):
            cells[key] = {
                "int": n,
                "double": n / 2,
                "bool": True,
                "string": draw(texts),
                "histogram": Histogram(n, n, bucket_limit=(1.0, sys.float_info.max), bucket=(n, 0)),
                "percentiles": Percentiles(n, n, points=((50.0, 1.0),)),
            }[value_type]
        metrics.append(metric(path, cells, labels, kind, value_type, draw(texts)))
    return metrics


def samples(page, text_format):
    """As (name, labels, value), with the checks of `series`."""
    is_open = text_format is Format.OPENMETRICS
    parser = prometheus_client.openmetrics.parser if is_open else prometheus_client.parser
    found = [
        (sample.name, frozenset(sample.labels.items()), sample.value)
        for family in parser.text_string_to_metric_families(page.decode())
        if not family.name.startswith("tfmetrics_")
        for sample in family.samples
    ]
    assert len({each[:2] for each in found}) == len(found)
    return found


@given(
    registries(),
    st.sampled_from(Format),
    st.dictionaries(st.sampled_from(["a", "value", "tf_le"]), texts),
)
def test_every_cell_is_on_the_page_once(metrics, text_format, labels):
    page = page_of(metrics, labels=labels)
    found = samples(page.encode(page.collect(), text_format), text_format)
    assert len(found) == sum(len(m.cells) * SAMPLES_PER_CELL.get(m.value_type, 1) for m in metrics)
    on_page = [{text for _, text in pairs} for _, pairs, _ in found]
    for key in (key for each in metrics for key in each.cells):
        assert any(set(key) <= values for values in on_page)


@settings(max_examples=25)
@given(registries())
def test_prometheuss_own_parser_takes_the_page(metrics):
    assert "error while linting" not in promtool_remarks(page_of(metrics).render())


@given(registries())
def test_the_collector_gives_the_same_series(metrics):
    collector = tfmetrics.Collector()
    collector._page = page_of(metrics)
    through_client = samples(prometheus_client.generate_latest(collector), Format.TEXT)
    assert set(through_client) == set(samples(page_of(metrics).render(), Format.TEXT))


@given(st.lists(st.sets(texts, max_size=6), min_size=1, max_size=4), st.integers(1, 3))
def test_the_cap_keeps_the_sum_and_no_counter_falls(rounds, cap):
    metrics, counts, previous = [None], {}, {}
    page = page_of(metrics, max_cells=cap)
    for touched in rounds:
        counts = {(k,): 1 for k in sorted(touched)} | {k: n + 1 for k, n in counts.items()}
        metrics[0] = metric("/c", counts, ["k"])
        found = without_own(series(page.render()))
        assert sum(found.values()) == sum(counts.values())
        assert len(found) <= cap + 1
        assert all(found[key] >= value for key, value in previous.items())
        previous = found


@given(st.lists(registries(), max_size=3), st.sampled_from(Format))
def test_merged_pages_keep_every_sample(workers, text_format):
    pages = [page_of(metrics, labels={"process": str(n)}) for n, metrics in enumerate(workers)]
    encoded = [page.encode(page.collect(), text_format) for page in pages]
    merged = Merger(text_format).merge(encoded)
    apart = [sample for page in encoded for sample in samples(page, text_format)]
    unnamed = lambda found: sorted((sorted(labels), value) for _, labels, value in found)  # noqa: E731 - a key
    assert unnamed(samples(merged, text_format)) == unnamed(apart)
    assert merged.count(b"\n# TYPE ") == len(
        {line.split()[2] for line in merged.split(b"\n") if line.startswith(b"# TYPE ")}
    )
