"""Runs a workload that moves every value type, and leaves what it saw in the working folder."""

import ctypes
import gc
import itertools
import json
import os
import struct
import sys
import urllib.request
from pathlib import Path

import tensorflow as tf

import tfmetrics
from tfmetrics._cli import _listing
from tfmetrics._cli._demo import job
from tfmetrics.exporter.exposition._text import Format

tfmetrics.snapshot()  # so that traces are counted
steps = itertools.count()
job.train(Path.cwd(), "healthy", lambda: next(steps) > 20)

with open(b"caf\xe9.txt", "w") as file:
    file.write("line\n")
list(tf.data.TextLineDataset(os.path.abspath(b"caf\xe9.txt")))
tuned = iter(tf.data.Dataset.range(10**9).map(lambda x: x + 1, tf.data.AUTOTUNE))
DOUBLE_GAUGE = "/tensorflow/data/pipeline_processing_time"  # from TensorFlow 2.16 on
while DOUBLE_GAUGE in (snapshot := tfmetrics.snapshot()) and not snapshot[DOUBLE_GAUGE].cells:
    next(tuned)
del tuned
gc.collect()

rows = _listing.rows()
Path("rows.json").write_text(json.dumps(rows))
Path("default.prom").write_bytes(tfmetrics.render())
Path("all.prom").write_bytes(tfmetrics.render(include=[row["path"] for row in rows]))
with tfmetrics.start(0, include=[row["path"] for row in rows]) as server:
    request = urllib.request.Request(server.url, headers={"Accept": Format.OPENMETRICS.value})
    Path("all.om").write_bytes(urllib.request.urlopen(request).read())

library = ctypes.CDLL(sys.argv[1])
library.oracle.restype = ctypes.c_char_p
snapshot = tfmetrics.snapshot()
truth = eval(
    library.oracle(),
    {
        "text": lambda digits: bytes.fromhex(digits).decode(errors="backslashreplace"),
        "number": lambda bits: struct.unpack("d", struct.pack("Q", bits))[0],
        "Histogram": tfmetrics.Histogram,
        "Percentiles": tfmetrics.Percentiles,
    },
)
ours = [
    (each.name, each.description, each.kind, each.label_names, each.cells.items())
    for each in snapshot.values()
    if not each.name.startswith("/tfmetrics/")
]
for name, metrics in [("oracle", truth), ("snapshot", ours)]:
    lines = {head[0]: [repr(head), *sorted(map(repr, cells))] for *head, cells in metrics}
    Path(f"{name}.json").write_text(json.dumps(lines))
Path("types.json").write_text(
    json.dumps([snapshot[name].value_type for name, *_, cells in ours if cells])
)
print(Path.cwd())
