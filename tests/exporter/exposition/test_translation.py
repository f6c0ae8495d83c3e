"""Names, units, selection and the cap, on plain values."""

import sys

import prometheus_client
import pytest
from support import metric, page_of, series, without_own

from tfmetrics import Histogram, Percentiles
from tfmetrics.exporter.exposition._text import Format

MAX = sys.float_info.max


def exported(metrics, **options):
    return without_own(series(page_of(metrics, **options).render()))


def gauge(path, cells, labels=(), value_type="int"):
    return metric(path, cells, labels, "gauge", value_type)


def histogram(*buckets, limits=(1.0, 10.0, MAX), total=0.0):
    return Histogram(sum(buckets), total, bucket_limit=limits, bucket=buckets)


@pytest.mark.parametrize(
    ("path", "name", "value"),
    [
        ("/a/b-c/dEf", "a_b_c_d_ef_total", 3000),
        ("/my/HTTPRequests:count", "my_http_requests_total", 3000),
        ("/my/hit_counter", "my_hit_total", 3000),
        ("/my/rows_total", "my_rows_total", 3000),
        ("/9lives", "tf_9lives_total", 3000),
        ("/日本", "unnamed_total", 3000),
        ("/my/wait_ms_count", "my_wait_ms_total", 3000),
        *((f"/my/wait_{unit}", "my_wait_seconds_total", 0.003) for unit in
          ("usecs", "usec", "us", "micros", "microseconds", "us_total")),
        *((f"/my/wait_{unit}", "my_wait_seconds_total", 3) for unit in
          ("msecs", "ms", "millis", "milliseconds")),
        ("/my/wait_ns", "my_wait_seconds_total", 3e-6),
        ("/my/wait_secs", "my_wait_seconds_total", 3000),
        ("/tensorflow/data/iterator_busy", "tensorflow_data_iterator_busy_seconds_total", 0.003),
    ],
)  # fmt: skip
def test_a_counters_name_and_unit(path, name, value):
    assert exported([metric(path, {(): 3000})]) == {name: value}


def test_the_exact_text_of_each_type():
    ranks = Percentiles(4, 8000.0, points=((50.0, 1000.0), (99.9, 3000.0)))
    took = histogram(1, 2, 3, limits=(1000.0000000000002, 1e12, MAX), total=5e6)
    page = page_of(
        [
            metric("/big", {('a"\\\n',): 2**63 - 1}, ["k"], description='Say "hi" \\ \n now.'),
            gauge("/flag", {(): True}, value_type="bool"),
            gauge("/loss", {("a",): float("nan"), ("b",): float("-inf")}, ["k"], "double"),
            gauge("/state", {("a",): "on"}, ["value"], "string"),
            metric("/took_us", {(): took}, value_type="histogram"),
            metric("/wait_ms", {(): ranks}, value_type="percentiles", description=""),
        ]
    )  # fmt: skip
    collection = page.collect()
    text = page.encode(collection, Format.TEXT).decode().partition("# HELP tfmetrics_")[0]
    assert text == r"""# HELP big_total Say "hi" \\ now. [/big]
# TYPE big_total counter
big_total{k="a\"\\\n"} 9223372036854775807
# HELP flag Help. [/flag]
# TYPE flag gauge
flag 1
# HELP loss Help. [/loss]
# TYPE loss gauge
loss{k="a"} NaN
loss{k="b"} -Inf
# HELP state_info Help. [/state]
# TYPE state_info gauge
state_info{tf_value="a",value="on"} 1
# HELP took_seconds Help. [/took_us, exported in seconds]
# TYPE took_seconds histogram
took_seconds_bucket{le="0.001"} 1
took_seconds_bucket{le="1e+06"} 3
took_seconds_bucket{le="+Inf"} 6
took_seconds_count 6
took_seconds_sum 5.0
# HELP wait_seconds [/wait_ms, exported in seconds]
# TYPE wait_seconds summary
wait_seconds{quantile="0.5"} 1.0
wait_seconds{quantile="0.999"} 3.0
wait_seconds_count 4
wait_seconds_sum 8.0
"""  # fmt: skip
    openmetrics = page.encode(collection, Format.OPENMETRICS).decode()
    assert openmetrics.startswith('# HELP big Say \\"hi\\" \\\\ now. [/big]\n# TYPE big counter\n')
    assert openmetrics.endswith("\n# EOF\n")


@pytest.mark.parametrize(
    ("limit", "spelling"),
    [(1.0, "1.0"), (1e5, "100000.0"), (2.0**20, "1.048576e+06"), (2.0**50, "1.125899906842624e+15"),
     (1e22, "1e+22"), (1e-5, "1e-05"), (0.1 * 3, "0.3"), (-1e7, "-1e+07")],
)  # fmt: skip
def test_bounds_are_spelled_as_prometheus_3_stores_them(limit, spelling):
    cells = {(): histogram(1, 0, limits=(limit, MAX))}
    assert (
        exported([metric("/h", cells, value_type="histogram")])[f"h_bucket{{le={spelling}}}"] == 1
    )


def test_a_negative_bound_is_left_out_until_a_sample_is_below_it():
    cells = {(): histogram(0, 1, 0, 0, limits=(-2.0, -1.0, 0.0, MAX))}
    found = exported([metric("/h", cells, value_type="histogram")])
    assert list(found)[:3] == ["h_bucket{le=-1.0}", "h_bucket{le=0.0}", "h_bucket{le=+Inf}"]


def test_bounds_too_close_to_round_stay_apart():
    cells = {(): histogram(1, 1, 0, limits=(0.5, 0.5 + 2**-52, MAX))}
    assert len(exported([metric("/h", cells, value_type="histogram")])) == 5


def test_label_names_are_valid_unique_and_clear_of_reserved_ones():
    names = ["le", "job", "process", "test/Label", "test_label", "", "1", "team", "__name__"]
    (key,) = exported([metric("/m", {tuple("abcdefghi"): 1}, names)], labels={"team": "100%s"})
    assert key == (
        "m_total{label=f,name=i,team=100%s,test_label=d,test_label_2=e,tf_1=g,tf_job=b,tf_le=a,"
        "tf_process=c,tf_team=h}"
    )


def test_of_metrics_without_cells_only_a_plain_counter_shows():
    assert exported([metric("/a", {}), metric("/b", {}, ["k"]), gauge("/c", {})]) == {"a_total": 0}


def test_a_long_string_is_cut():
    assert exported([gauge("/s", {(): "x" * 5000}, (), "string")]) == {
        f"s_info{{value={'x' * 1024}}}": 1
    }


@pytest.mark.parametrize(
    "later", [metric("/a-b", {(): 2}), gauge("/a/b", {(): 2}), gauge("/a/b_total", {(): 2})]
)
def test_the_later_of_two_clashing_names_keeps_its_hash(later):
    metrics = [metric("/a_b", {(): 1})]
    page = page_of(metrics)
    page.render()
    metrics.insert(0, later)
    both = without_own(series(page.render()))
    assert both.pop("a_b_total") == 1
    assert list(both.values()) == [2]
    del metrics[1]
    assert without_own(series(page.render())) == both


def test_tensorflows_spelling_wins_a_clash_in_the_same_snapshot():
    assert exported([metric("/a/b-c", {(): 2}), metric("/a/b_c", {(): 1})])["a_b_c_total"] == 1


def test_our_own_names_cannot_be_taken():
    page = series(page_of([gauge("/tfmetrics/source-up", {(): 7})]).render())
    assert page["tfmetrics_source_up{source=registry}"] == 1
    assert 7 in page.values()


SOME = [metric("/x/a", {(): 1}), metric("/x/y/b", {(): 1}), metric("/z[1]", {(): 1}),
        gauge("/tensorflow/data/autoshard", {(): 1})]  # fmt: skip


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, "x_a_total x_y_b_total z_1_total"),
        ({"include": "/x/*"}, "x_a_total x_y_b_total"),
        ({"include": ["/z[1]"]}, "z_1_total"),
        ({"include": ["/x/*"], "exclude": ["*/b"]}, "x_a_total"),
        ({"include": ["/tensorflow/*"]}, ""),
        ({"include": ["x_*"], "exclude": ["x_a_total"]}, "x_y_b_total"),
        ({"include": ["*", "/tensorflow/data/autoshard"], "exclude": ["/x*"]},
         "z_1_total tensorflow_data_autoshard"),
    ],
)  # fmt: skip
def test_selection(options, names):
    assert list(exported(SOME, **options)) == names.split()


def test_an_exclusion_that_matches_nothing_is_logged(caplog):
    assert len(exported(SOME, exclude=["/x/a/*"])) == 3
    assert "exclude: '/x/a/*' selects no metric so far" in caplog.text


def test_options_that_match_nothing_are_logged_once(caplog):
    page = page_of(SOME, include=["/x/aa"], drop_labels={"/x/a": ["k"], "/nowhere": ["k"]})
    assert "tfmetrics_source_up{source=registry}" in series(page.render())
    page.render()
    assert sorted(record.getMessage().split(", /")[0] for record in caplog.records) == [
        "tfmetrics: drop_labels: '/nowhere' selects no metric so far",
        "tfmetrics: drop_labels: /x/a has no label 'k', only []",
        "tfmetrics: include: '/x/aa' selects no metric so far; the nearest are /x/a",
    ]


def test_labels_are_summed_away_on_top_of_the_catalogues():
    path = "/tensorflow/data/filename"
    files = metric(path, {("A", "1"): 1, ("A", "2"): 2, ("B", "3"): 4}, ["name", "filename"])
    name = "tensorflow_data_filename_total"
    assert exported([files]) == {f"{name}{{name=A}}": 3, f"{name}{{name=B}}": 4}
    assert exported([files], drop_labels={path: ["name"]}) == {name: 7}


def test_keep_labels_brings_back_a_label_that_the_catalogue_sums_away(caplog):
    path = "/tensorflow/core/checkpoint/write/checkpoint_size"
    sizes = metric(path, {("v2", "100"): 1, ("v2", "200"): 2}, ["api_label", "filesize"])
    name = "tensorflow_core_checkpoint_write_checkpoints_total"
    assert exported([sizes]) == {f"{name}{{api_label=v2}}": 3}
    assert exported([sizes], keep_labels={path: ["filesize", "size"]}) == {
        f"{name}{{api_label=v2,filesize=100}}": 1,
        f"{name}{{api_label=v2,filesize=200}}": 2,
    }
    assert f"keep_labels: {path} has no label 'size'" in caplog.text


def test_summed_flags_count_those_that_are_true():
    flags = gauge("/f", {("a",): True, ("b",): True, ("c",): False}, ["k"], "bool")
    assert exported([flags], drop_labels={"/f": ["k"]}) == {"f": 2}


def test_past_the_cap_counters_overflow_and_none_ever_falls():
    metrics = [metric("/c", {("m",): 1, ("n",): 2, ("o",): 4}, ["k"])]
    page = page_of(metrics, max_cells=2)
    page.render()
    metrics[0] = metric("/c", {("a",): 8, ("o",): 4, ("n",): 2, ("m",): 1}, ["k"])
    found = series(page.render())
    assert without_own(found) == {
        "c_total{k=m}": 1,
        "c_total{k=n}": 2,
        "c_total{k=__overflow__}": 12,
    }
    assert found["tfmetrics_overflow_cells{metric=/c}"] == 2


def test_past_the_cap_histograms_are_summed_and_gauges_left_out():
    cells = {(key,): histogram(1, 0, 1, total=20.0) for key in "abc"}
    found = exported(
        [
            metric("/h", cells, ["k"], value_type="histogram"),
            gauge("/g", {("a",): 1, ("b",): 2}, ["k"]),
        ],
        max_cells=1,
    )
    assert [
        found[f"h_{each}"] for each in ("bucket{k=__overflow__,le=1.0}", "sum{k=__overflow__}")
    ] == [2, 40]
    assert [key for key in found if key.startswith("g")] == ["g{k=a}"]


def test_the_default_cap_is_1000_and_none_lifts_it():
    many = [metric("/c", {(str(n),): 1 for n in range(1500)}, ["k"])]
    assert [len(exported(many)), len(exported(many, max_cells=None))] == [1001, 1500]


def test_a_failing_source_is_logged_once_and_shown_as_down(caplog):
    class Broken:
        def __iter__(self):
            raise RuntimeError("out of order")

    page = page_of(Broken())
    assert [series(page.render())["tfmetrics_source_up{source=registry}"] for _ in "12"] == [0, 0]
    assert caplog.text.count("out of order") == 1


def test_the_users_registry_comes_along_and_keeps_its_names():
    registry = prometheus_client.CollectorRegistry()
    prometheus_client.Counter("rows", "Theirs.", registry=registry).inc(5)
    page = page_of([metric("/rows", {(): 1}), metric("/late", {(): 2})], registry=registry)
    found = series(page.render())
    assert (found["rows_total"], found["late_total"]) == (5, 2)
    prometheus_client.Gauge("late_total", "Theirs.", registry=registry).set(9)
    for text_format in Format:
        later = series(page.encode(page.collect(), text_format), text_format is Format.OPENMETRICS)
        assert sorted(v for k, v in without_own(later).items() if "created" not in k) == [
            1,
            2,
            5,
            9,
        ]
        assert later["late_total"] == 2


def test_a_faulty_collector_of_the_users_costs_only_itself():
    class Faulty:
        def collect(self):
            yield prometheus_client.metrics_core.GaugeMetricFamily("twice", "", 1)
            yield prometheus_client.metrics_core.GaugeMetricFamily("twice", "", 2)
            yield prometheus_client.metrics_core.GaugeMetricFamily("text", "", "no number")
            raise RuntimeError

    found = series(page_of([metric("/a", {(): 1})], registry=Faulty()).render())
    assert without_own(found) == {"a_total": 1, "twice": 1}
    assert found["tfmetrics_source_up{source=prometheus_client}"] == 0


def test_in_multiprocess_mode_the_users_metrics_are_left_out(monkeypatch, tmp_path):
    registry = prometheus_client.CollectorRegistry()
    prometheus_client.Counter("share", "Theirs.", registry=registry).inc()
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))
    assert exported([], registry=registry) == {}
    assert "process_open_fds" in exported([], registry=prometheus_client.REGISTRY)
