import pytest

import tfmetrics
from tfmetrics.exporter.options._declarations import FOR_START
from tfmetrics.exporter.options._options import Options, from_flag, resolve


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("port", 70000), ("port", "80"), ("port", True), ("host", ""), ("host", "localhost:80"),
        ("include", 5), ("include", [5]), ("exclude", [""]), ("max_cells", -1), ("max_cells", 1.5),
        ("drop_labels", ["a"]), ("drop_labels", {"/a": 1}), ("labels", {"a-b": "c"}),
        ("labels", {"le": "c"}), ("labels", {"__a": "c"}), ("labels", {"a": 1}),
        ("labels", {"a": "\udce9"}), ("registry", "default"), ("directory", 5),
        ("push", "ftp://gateway"), ("push", "http://gateway:port"), ("push", "gateway/metrics"),
        ("push_job", ""), ("push_group", {"job": "a"}), ("textfile", "job.txt"), ("interval", 0),
        ("interval", float("nan")), ("interval", "15"), ("maxcells", 5), ("passive", "false"),
        ("keras", "no"), ("children", True),
    ],
)  # fmt: skip
def test_a_wrong_option_raises_with_its_name_and_value(name, value):
    with pytest.raises(tfmetrics.ConfigError) as caught:
        tfmetrics.start(**{name: value})
    assert str(caught.value).startswith(f"{name}={value!r}: ")
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    ("call", "name"),
    [(tfmetrics.Collector, "registry"), (tfmetrics.render, "port"), (tfmetrics.router, "push"),
     (tfmetrics.create_app, "web_config")],
)  # fmt: skip
def test_an_option_that_would_have_no_effect_is_refused(call, name):
    with pytest.raises(tfmetrics.ConfigError, match=f"{name}=None: no such option here"):
        call(**{name: None})


@pytest.mark.parametrize(
    ("variable", "text", "expected"),
    [
        ("INCLUDE", " /a/* , /b ,", {"include": ("/a/*", "/b")}),
        ("EXCLUDE", "/a\r\n/b\r\n", {"exclude": ("/a", "/b")}),
        ("INCLUDE", " , ", {}),
        ("MAX_CELLS", "0", {"max_cells": None}),
        ("MAX_CELLS", "", {}),
        ("PORT", ' "9000"\r', {"port": 9000}),
        ("PORT", "tcp://10.0.0.1:10606", {}),
        ("PORT_10606_TCP_PORT", "1", {}),
        ("SERVICE_HOST", "10.0.0.1", {}),
        ("REGISTRY", "images.example", {}),
        ("HOST", "[::1]", {"host": "::1"}),
        ("LABELS", "a = b=c, d=,", {"labels": {"a": "b=c", "d": ""}}),
        ("LABEL", "a=me@here", {"labels": {"a": "me@here"}}),
        ("DROP_LABELS", "/a:x, /a : y", {"drop_labels": {"/a": ("x", "y")}}),
        ("INTERVAL", "30s", {"interval": 30}),
        ("PUSH", "gateway:9091/", {"push": "http://gateway:9091"}),
        ("EXCLUDE", '"/a/*","/b/*"', {"exclude": ("/a/*", "/b/*")}),
        ("EXCLUDE", "/a/* /b/*", {"exclude": ("/a/*", "/b/*")}),
        ("EXCLUDE", "'/a/* /b/*'", {"exclude": ("/a/*", "/b/*")}),
        ("EXCLUDE", "['/a/*', '/b/*']", {"exclude": ("/a/*", "/b/*")}),
        ("EXCLUDE", "tensorflow_core_* xla_*", {"exclude": ("tensorflow_core_*", "xla_*")}),
        ("INCLUDE", "/my app/rows,/a/[bc]", {"include": ("/my app/rows", "/a/[bc]")}),
        ("DROP_LABELS", "/a:x /b:y", {"drop_labels": {"/a": ("x",), "/b": ("y",)}}),
        ("LABELS", 'run="a b"', {"labels": {"run": "a b"}}),
        ("LABELS", "run=a b", {"labels": {"run": "a b"}}),
        ("LABELS", "run=a team=x", {"labels": {"run": "a", "team": "x"}}),
        ("LABELS", '"run=a","team=x"', {"labels": {"run": "a", "team": "x"}}),
        ("LABELS", 'run="a,b c=d", team=x', {"labels": {"run": "a,b c=d", "team": "x"}}),
        ("LABELS", "a=it's,b=5'", {"labels": {"a": "it's", "b": "5'"}}),
        ("MUTE", "recompiling:f or g, stalled", {"mute": ("recompiling:f or g", "stalled")}),
        ("MUTE", "input_bound:map(f, g)", {"mute": ("input_bound:map(f, g)",)}),
        ("PUSH", "false", {}),
        ("TEXTFILE", "None", {}),
        ("REPORT", "off", {}),
        ("PORT", "0", {"port": 0}),
        ("INTERVAL", "1m", {"interval": 60}),
        ("INTERVAL", "500ms", {"interval": 0.5}),
        ("INTERVAL", "1m30s", {"interval": 90}),
        ("INTERVAL", "1e1", {"interval": 10}),
        ("MAX_CELLS", "None", {"max_cells": None}),
        ("PASSIVE", "True", {"passive": True}),
        ("PASSIVE", '"1"', {"passive": True}),
        ("PASSIVE", "OFF", {}),
        ("KERAS", "yes", {}),
        ("KERAS", "0", {"keras": False}),
    ],
)
def test_variables_are_read_as_people_type_them(monkeypatch, caplog, variable, text, expected):
    monkeypatch.setenv(f"TFMETRICS_{variable}", text)
    assert (resolve({}, FOR_START), caplog.messages) == (Options(**expected), [])


@pytest.mark.parametrize(
    ("variable", "text", "expected", "message"),
    [
        ("EXCLUDES", "/a", {}, "has no effect; did you mean TFMETRICS_EXCLUDE?"),
        ("PUSH_URL", "gateway", {}, "has no effect; did you mean TFMETRICS_PUSH"),
        ("port", "1", {}, "has no effect; did you mean TFMETRICS_PORT?"),
        ("PUSH", "true", {}, "has no effect: expected a URL"),
        ("REPORT", "1", {}, "has no effect: expected a FILE"),
        ("DIRECTORY", "off", {"directory": "/off"}, "is used as a directory name"),
    ],
)
def test_a_doubtful_variable_still_starts_and_is_named(
    monkeypatch, caplog, variable, text, expected, message
):
    monkeypatch.chdir("/")
    monkeypatch.setenv(f"TFMETRICS_{variable}", text)
    assert resolve({}, FOR_START) == Options(**expected)
    (line,) = caplog.messages
    assert f"TFMETRICS_{variable}" in line
    assert message in line


def test_a_muted_subject_keeps_its_spaces_in_a_flag():
    assert from_flag("mute", ["recompiling:f or g", "a,b"]) == ("recompiling:f or g", "a", "b")


@pytest.mark.parametrize("option", ["labels", "push_group"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a=1,b=2", {"a": "1", "b": "2"}),
        ("a=1, b=2,", {"a": "1", "b": "2"}),
        ('a="x,b=2"', {"a": "x,b=2"}),
        ("a=x,y", {"a": "x,y"}),
        ("a=x,y,b=2", {"a": "x,y,b=2"}),
        ("a=x b=2", {"a": "x b=2"}),
    ],
)
def test_one_flag_may_list_several_labels(option, text, expected):
    assert from_flag(option, [text]) == expected


def test_other_options_on_a_port_of_ours_are_refused_with_the_way_out():
    with tfmetrics.start(0) as server, pytest.raises(OSError, match=r"tfmetrics\.stop\(\)"):
        tfmetrics.start(server.port, max_cells=5)


@pytest.mark.parametrize(
    ("variable", "text"),
    [("PORT", "http"), ("MAX_CELLS", "1,000"), ("MAX_CELLS", "-1"), ("LABELS", "a"),
     ("LABELS", "a=1,a=2"), ("DROP_LABELS", "/a"), ("INTERVAL", "5 weeks"), ("PASSIVE", "maybe")],
)  # fmt: skip
def test_a_malformed_variable_is_named(monkeypatch, variable, text):
    monkeypatch.setenv(f"TFMETRICS_{variable}", text)
    with pytest.raises(tfmetrics.ConfigError, match=f"TFMETRICS_{variable}='{text}': expected"):
        resolve({}, FOR_START)


def test_an_argument_wins_even_if_it_is_none(monkeypatch):
    monkeypatch.setenv("TFMETRICS_MAX_CELLS", "malformed")
    assert resolve({"max_cells": None}, FOR_START).max_cells is None
    assert resolve({"max_cells": 0}, FOR_START).max_cells is None


@pytest.mark.parametrize(
    "url",
    ["ftp://me:hunter2@gateway", "me:hunter2@gateway:port", "http://me:hunter2/x@gateway",
     "http://me:x#hunter2@gateway", "http://me:hunter2 @x@gateway", "me:hunter2://x@gateway",
     "http://me:1/hunter2@gateway"],
)  # fmt: skip
def test_a_password_in_a_wrong_url_stays_out_of_the_error(monkeypatch, url):
    monkeypatch.setenv("TFMETRICS_PUSH", url)
    for options in ({}, {"push": url}, {"psuh": url}):
        with pytest.raises(tfmetrics.ConfigError) as caught:
            tfmetrics.start(**options)
        assert "hunter2" not in str(caught.value)


def test_the_default_port_is_the_same_whether_it_is_given_or_not():
    assert resolve({}, FOR_START) == resolve({"port": 10606, "host": "127.0.0.1"}, FOR_START)
    assert resolve({"push": "gateway"}, FOR_START).port is None
    assert resolve({"push": "gateway", "port": 10606}, FOR_START).port == 10606
