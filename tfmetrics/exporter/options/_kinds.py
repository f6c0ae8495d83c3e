"""The types of option values: how each is parsed from text and validated."""

import os
import re
import urllib.parse
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tfmetrics._types._mappings import FrozenDict
from tfmetrics._types._snapshot import path_of
from tfmetrics.exporter.options import _spelling

ON = ("1", "on", "true", "yes")
OFF = ("0", "false", "no", "none", "null", "off")


@dataclass(frozen=True)
class OptionType:
    """How to parse and validate one type of value."""

    check: Callable[[Any], Any]  # returns the normalised value, or raises Expected
    parse: Callable[[Any], Any] = str.strip  # takes a string, or the items of a list
    items: Callable[[str], list[str]] | None = None  # splits the variable of a list option
    flag_items: Callable[[str], list[str]] = lambda text: [text]  # splits one flag

    @property
    def is_list(self) -> bool:
        return self.items is not None


class Expected(Exception):
    """Raised for an invalid value. The message describes a valid one."""


def _require(condition: object, expected: str) -> None:
    if not condition:
        raise Expected(expected)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and not re.search("[\0\ud800-\udfff]", value)


def _strings(value: Any, expected: str = "a list of globs") -> tuple[str, ...]:
    if value is None:
        return ()
    _require(isinstance(value := path_of(value), Iterable), expected)
    items: tuple[Any, ...] = (value,) if isinstance(value, str) else tuple(map(path_of, value))
    _require(all(isinstance(item, str) and item for item in items), expected)
    return items


def _max_cells(value: Any) -> int | None:
    valid = value is None or (type(value) is int and value >= 0)
    _require(valid, "a whole number above 0, or 0 for no limit")
    return value or None


def _drop_labels(value: Any) -> dict[str, tuple[str, ...]]:
    expected = "{path: [label, ...]}"
    value = {} if value is None else value
    _require(isinstance(value, Mapping), expected)
    value = {path_of(metric): labels for metric, labels in value.items()}
    _require(all(map(_is_text, value)), expected)
    return FrozenDict({path: _strings(labels, expected) for path, labels in value.items()})


def _labels(value: Any, reserved: tuple[str, ...] = ("le", "quantile")) -> dict[str, str]:
    value = {} if value is None else value
    _require(isinstance(value, Mapping), "{name: value}")
    for name, text in value.items():
        valid = isinstance(name, str) and re.fullmatch(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*", name)
        _require(valid, f"a label name of letters, digits and underscores, not {name!r}")
        _require(name not in reserved, f"a different label name, because {name!r} is reserved")
        _require(_is_text(text), f"UTF-8 text as the value of {name!r}")
    return FrozenDict(value)


def _registry(value: Any) -> Any:
    valid = value is None or callable(getattr(value, "collect", None))
    _require(valid, "a prometheus_client registry, or None")
    return value


def _port(value: Any) -> int:
    _require(type(value) is int and 0 <= value <= 65535, "a port from 0 to 65535")
    return int(value)


def _host(value: Any) -> str:
    host = value.strip("[]") if isinstance(value, str) else ""
    valid = re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[\da-fA-F]*:[\da-fA-F]*:[\w:.%]*", host)
    _require(valid, "a host name or an IP address, without a port")
    return host


def _name(value: Any) -> str:
    _require(_is_text(value) and value, "a name")
    return str(value)


def _path(value: Any) -> str | None:
    if value is None:
        return None
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    _require(isinstance(path, str) and path and "\0" not in path, "a path")
    return os.path.abspath(os.path.expanduser(str(path)))  # the program may call chdir later


def _textfile(value: Any) -> str | None:
    path = _path(value)
    _require(path is None or path.endswith(".prom"), "a .prom file, as node_exporter requires")
    return path


def _report(value: Any) -> str | None:
    path = _path(value)
    _require(path is None or path.lower().endswith((".html", ".json")), "a .html or .json file")
    return path


def _gateway(value: Any) -> str | None:
    url = _url(value, "http://gateway:9091")
    is_base = url is None or not re.search("/metrics(/|$)", urllib.parse.urlsplit(url).path)
    _require(is_base, "the gateway's URL without /metrics")
    return url


def _url(value: Any, example: str) -> str | None:
    if value is None:
        return None
    expected = f"a URL such as {example}, with any password percent-encoded"
    _require(isinstance(value, str) and re.fullmatch("[!-~]+", value), expected)
    url = value if "://" in value else f"http://{value}"
    try:
        parts = urllib.parse.urlsplit(url)
        _require(parts.scheme in ("http", "https") and parts.hostname and parts.port != 0, expected)
    except ValueError:
        raise Expected(expected) from None
    _require(not parts.query and not parts.fragment and "@" not in parts.path, expected)
    return str(url.rstrip("/"))


def _interval(value: Any) -> float:
    valid = type(value) in (int, float) and 0.01 <= value <= 86400
    _require(valid, "a number of seconds from 0.01 to 86400")
    return float(value)


def _switch(value: Any) -> bool:
    _require(type(value) is bool, "True or False")
    return bool(value)


def _parse_switch(text: str) -> bool:
    word = text.strip().lower()
    _require(word in ON + OFF, "true or false, yes or no, on or off, or 1 or 0")
    return word in ON


def _parse_whole(text: str) -> int:
    _require(re.fullmatch(r"\s*[+-]?\d{1,18}\s*", text), "a whole number")
    return int(text)


def _parse_cap(text: str) -> int | None:
    return None if text.strip().lower() == "none" else _parse_whole(text)


def _parse_seconds(text: str) -> float:
    if (seconds := _spelling.seconds_in(text)) is not None:
        return seconds
    try:
        return float(text.strip().removesuffix("s"))
    except ValueError:
        raise Expected("a number of seconds, or a time such as 500ms or 1m") from None


def _parse_pairs(texts: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        _require(equals, f"name=value, not {text!r}")
        _require(pairs.setdefault(name, value) == value, f"one value for {name!r}")
    return pairs


def _parse_drops(texts: list[str]) -> dict[str, list[str]]:
    drops: dict[str, list[str]] = {}
    for text in texts:
        path, _, label = (part.strip() for part in text.rpartition(":"))
        _require(path and label, f"path:label, not {text!r}")
        drops.setdefault(path, []).append(label)
    return drops


GLOBS = OptionType(_strings, list, _spelling.paths, _spelling.paths)
NAMES = OptionType(
    lambda value: _strings(value, "a list of names"), list, _spelling.names, _spelling.names
)
CAP = OptionType(_max_cells, _parse_cap)
LABELS_BY_PATH = OptionType(_drop_labels, _parse_drops, _spelling.paths, _spelling.paths)
LABELS = OptionType(_labels, _parse_pairs, _spelling.pairs, _spelling.pairs_in_flag)
GROUP = OptionType(
    lambda value: _labels(value, ("le", "quantile", "job", "process")),
    _parse_pairs,
    _spelling.pairs,
    _spelling.pairs_in_flag,
)
REGISTRY = OptionType(_registry)
PORT = OptionType(_port, _parse_whole)
HOST = OptionType(_host)
NAME = OptionType(_name)
PATH = OptionType(_path)
PROM_FILE = OptionType(_textfile)
REPORT_FILE = OptionType(_report)
GATEWAY = OptionType(_gateway)
ENDPOINT = OptionType(lambda value: _url(value, "http://collector:4318"))
INTERVAL = OptionType(_interval, _parse_seconds)
SWITCH = OptionType(_switch, _parse_switch)
