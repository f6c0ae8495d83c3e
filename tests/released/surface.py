"""Prints the public surface of the tfmetrics that is imported, one promise a line.

It uses only public names, so that it runs on any release. To pin a release:
    python tests/released/surface.py > tests/released/COMMIT.txt

Then keep a report that this release has written, as report-COMMIT.json.
"""

import dataclasses
import inspect
import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import tfmetrics
import tfmetrics.keras

ROOT = Path(__file__).parents[2]
COMMANDS = ["run", "demo", "compare", "serve", "list", "doctor"]


def parameters(name, function):
    yield f"name {name}"
    listed = [e for e in inspect.signature(function).parameters.values() if e.name != "self"]
    for position, each in enumerate(listed):
        place = f"#{position} " if each.kind <= each.VAR_POSITIONAL else ""
        named = each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        default = "" if each.default is each.empty else f"={each.default!r}"
        yield f"argument {name}({place}{each.name if named else each.kind.name}{default})"


def members(name, kind):
    for base in kind.__mro__[1:-1]:
        if base.__module__ in ("builtins", "collections.abc") or base is tfmetrics.Error:
            yield f"base {name} {base.__name__}"
    for field in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else []:
        yield f"name {name}.{field.name}"
    for member, value in inspect.getmembers(kind, inspect.isfunction):
        if not member.startswith("_") and value.__module__.startswith("tfmetrics"):
            # Keras calls the hooks, and decides their signatures.
            hook = member.startswith("on_")
            yield from [f"name {name}.{member}"] if hook else parameters(f"{name}.{member}", value)


def python_names():
    public = {name: getattr(tfmetrics, name) for name in tfmetrics.__all__}
    public["keras.MetricsCallback"] = tfmetrics.keras.MetricsCallback
    for name, value in public.items():
        is_class = inspect.isclass(value)
        # Server has no public constructor, and an exception's has no signature.
        is_called = callable(value) and name != "Server" and not name.endswith("Error")
        yield from parameters(name, value) if is_called else [f"name {name}"]
        yield from members(name, value) if is_class else []
    for kind in ("Counter", "IntGauge", "BoolGauge", "StringGauge", "Sampler"):
        buckets = [tfmetrics.ExponentialBuckets(1, 2, 3)] * (kind == "Sampler")
        cell = getattr(tfmetrics, kind)(f"/surface/{kind}", *buckets, "Help.").get_cell()
        yield from members(f"{kind}.get_cell()", type(cell))


def refusal(call, **options):
    try:
        call(**options)
    except tfmetrics.ConfigError as error:
        return str(error)
    raise AssertionError(f"{call} took {options}")


def options_and_variables():
    names = set()
    for call in ("start", "render", "router", "create_app", "Collector"):
        listed = refusal(getattr(tfmetrics, call), no_such_option=1).partition("there are ")[2]
        names |= {*listed.split(", ")}
        yield from (f"option {call}({name}=)" for name in listed.split(", "))
    for name in {*names, "label", "drop_label"}:
        variable = f"TFMETRICS_{name.upper()}"
        if is_read(variable):
            yield f"variable {variable}"


def is_read(variable):
    """A variable is read if it changes the options, which `start` shows by a second server."""
    with tempfile.TemporaryDirectory() as folder:
        fixed = {"directory": folder} if variable.endswith("PORT") else {"port": 0}
        with tfmetrics.start(**fixed) as plain:
            os.environ[variable] = f"{folder}/?"
            try:
                with tfmetrics.start(**fixed) as other:
                    return other is not plain
            except tfmetrics.ConfigError:
                return True
            finally:
                del os.environ[variable]


def flags():
    for command in ["", *COMMANDS]:
        words = [sys.executable, "-m", "tfmetrics", *command.split(), "--help"]
        text = subprocess.run(words, capture_output=True, text=True, check=True).stdout
        yield from (f"flag {command} {flag}" for flag in re.findall(r"(?m)^  (--?[\w-]+)", text))
        choices = "".join(re.findall(r"--scenario {(\S+)}\n", text)[-1:])
        yield from (f"scenario {each}" for each in choices.split(",") if each)


def routes_and_metrics():
    tfmetrics.record_step(loss=1)
    with tempfile.TemporaryDirectory() as folder:
        server = tfmetrics.start(0, textfile=f"{folder}/job.prom", max_cells=1)
        tfmetrics.record_step(accuracy=1)  # a second cell, which is past the cap
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for route in ("/", "/healthz", "/api/status", "/metrics"):
            answer = direct.open(server.url.removesuffix("/metrics") + route)
            yield f"route {route} {answer.headers.get_content_type()}"
        text = answer.read().decode()
        server.close()
    for name, labels in re.findall(r"(?m)^(tfmetrics_\w+)(?:{(.*)})? ", text):
        yield f"series {name}{{{','.join(re.findall(r'(?:^|,)([a-z_]+)=', labels))}}}"
    yield from (f"source {name}" for name in re.findall(r'source_up{source="(\w+)"', text))


def pinned_files():
    # tests/test_real_job.py holds these files to what is exported.
    for file in ROOT.glob("tests/pinned/*.txt"):
        yield from (f"metric {line}" for line in file.read_text().splitlines())
    rules = (ROOT / "deploy/prometheus/rules.yml").read_text()
    yield from (f"{kind} {name}" for kind, name in re.findall(r"(alert|record): (\S+)", rules))


parts = [python_names, options_and_variables, flags, routes_and_metrics, pinned_files]
print(*sorted({line for part in parts for line in part()}), sep="\n")
