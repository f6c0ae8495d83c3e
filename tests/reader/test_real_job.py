"""Checks one real workload against the oracle, promtool and the pinned names."""

import hashlib
import importlib.util
import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import DISTRIBUTION, PROGRAMS, ROOT, TENSORFLOW, outside, promtool_remarks, series

from tfmetrics.exporter.exposition._catalogue import CATALOGUE

pytestmark = pytest.mark.xdist_group("real job")

# Builds of one release register different metrics, and have different headers.
BUILD = DISTRIBUTION.name.replace("_", "-")
if (DISTRIBUTION.read_text("INSTALLER") or "").strip() == "conda":
    BUILD = f"conda-{BUILD}"
if platform.machine() != "x86_64":
    BUILD = f"{platform.machine()}-{BUILD}"
RELEASE = DISTRIBUTION.version.rpartition(".")[0]
HAS_DOUBLE = TENSORFLOW >= (2, 16)


@pytest.fixture(scope="module")
def oracle(pytestconfig):
    source = PROGRAMS / "oracle.cc"
    key = hashlib.sha256(source.read_bytes()).hexdigest()[:12]
    built = pytestconfig.cache.mkdir("oracle") / f"{BUILD}-{DISTRIBUTION.version}-{key}.so"
    if not built.exists():
        wheel = Path(importlib.util.find_spec("tensorflow").origin).parent
        compiler = outside(os.environ.get("CXX", "c++"))
        subprocess.run(
            [compiler, "-std=c++17", "-w", "-shared", "-fPIC", "-DNDEBUG", source,
             f"-DHAS_DOUBLE={HAS_DOUBLE:d}", "-o", built,
             f"-I{wheel}/include", f"-L{wheel}", "-l:libtensorflow_framework.so.2"],
            check=True,
        )  # fmt: skip
    return built


@pytest.fixture(scope="module")
def job(launch_for_module, oracle):
    child = launch_for_module(sys.executable, PROGRAMS / "real_job.py", oracle).succeeds()
    return Path(child.stdout.splitlines()[-1])


def read(job, name):
    return json.loads((job / f"{name}.json").read_text())


def test_snapshot_agrees_with_the_oracle_on_every_cell(job):
    truth = read(job, "oracle")
    assert read(job, "snapshot") == truth
    assert sum(len(lines) - 1 for lines in truth.values()) > 150
    types = {"int", "bool", "string", "histogram", "percentiles"}
    assert set(read(job, "types")) == types | ({"double"} if HAS_DOUBLE else set())


def test_bytes_that_are_not_utf8_become_escapes(job):
    files = read(job, "snapshot")["/tensorflow/data/filename"]
    assert any(r"caf\\xe9.txt" in line for line in files)


@pytest.mark.parametrize("selection", ["default", "all"])
def test_promtool_has_nothing_to_say(job, selection):
    page = (job / f"{selection}.prom").read_bytes()
    assert promtool_remarks(page) == ""
    assert len(series(page)) > 400
    assert (b"tensorflow_data_model_info" in page) == (selection == "all")


def test_a_strict_openmetrics_parser_takes_the_same_series(job):
    text = series((job / "all.prom").read_bytes())
    served = series((job / "all.om").read_bytes(), openmetrics=True)
    assert served.keys() - {"tfmetrics_source_up{source=delivery}"} == text.keys()


def test_exported_names_are_those_pinned(job):
    """To pin a new release of TensorFlow, or a new metric, run with UPDATE_PINNED=1."""
    pinned = ROOT / "tests" / "pinned" / f"{BUILD}-{RELEASE}.txt"
    lines = [
        f"{row['path']} {row['type']} {row['name']}{{{','.join(row['labels'])}}}"
        + ("" if row["default"] else " off")
        for row in read(job, "rows")
    ]
    if os.environ.get("UPDATE_PINNED"):
        pinned.write_text("\n".join(lines) + "\n")
    assert lines == pinned.read_text().splitlines()


def test_no_name_of_tensorflows_own_needs_a_hash(job):
    assert [
        row["name"] for row in read(job, "rows") if re.search("_[0-9a-f]{8}", row["name"])
    ] == []


def test_every_time_is_in_seconds_and_every_size_in_bytes(job):
    for row in read(job, "rows"):
        text = row["description"]
        if re.search(r"(?i)(micro|milli)seconds|\(us\)|^time (spent|to|for)|^timestamp", text):
            assert re.search("_seconds(_total)?$", row["name"]), row
        if "in bytes" in text:
            assert row["name"].endswith("_bytes"), row


def test_the_catalogue_sums_away_only_labels_that_exist(job):
    for path, (head, *_) in read(job, "snapshot").items():
        for label in CATALOGUE[path].sum_away if path in CATALOGUE else ():
            assert repr(label) in head, path
