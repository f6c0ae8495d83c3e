"""Prints docs/metrics.md, from the registry and the catalogue."""

import tempfile
from pathlib import Path

import tfmetrics
from tfmetrics import _wiring
from tfmetrics._cli import _listing
from tfmetrics._cli._demo import job
from tfmetrics.exporter.exposition._catalogue import entry_for
from tfmetrics.exporter.exposition._naming import propose

HEAD = """\
# Metrics

This page lists each metric's path, which you use in tests, and its exported name, which you use in
Prometheus queries. `make generate` writes it from the registry of TensorFlow {version}.
`tfmetrics list --json` lists the metrics of your installed version, with their descriptions.
[Names](names.md) describes the naming rules and the exporter's own metrics.

## Label values

In a [test](testing.md), a label value that TensorFlow never uses reads as zero. TensorFlow is known
to use the values below, which `tfmetrics list` also shows. Other devices and pipeline stages add
more values. `streamz.changes()` shows which cells your own code changes.

`tf.train.Checkpoint` uses the label value `checkpoint_v2`, and `tf.saved_model` uses `save_v2` and
`load_v2`. Keras's `save` and `save_weights` change no checkpoint metric. They are counted in
`/tfmetrics/model/save_duration_seconds`.

| Path | Label | Values |
| --- | --- | --- |"""
ALL = """
## All metrics

| Path | Exported as | Type | Notes |
| --- | --- | --- | --- |"""
UNITS = {10**3: "milliseconds", 10**6: "microseconds", 10**9: "nanoseconds"}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        job.tour(Path(folder))
    snapshot = tfmetrics.snapshot()
    print(HEAD.format(version=_wiring.versions()[1].rpartition(".")[0]))
    rows = _listing.rows()
    for row in rows:
        for label, values in row["label_values"].items():
            print(f"| `{row['path']}` | `{label}` | {', '.join(f'`{each}`' for each in values)} |")
    print(ALL)
    for row in rows:
        path, notes = row["path"], []
        if unit := UNITS.get(propose(snapshot[path]).per_second):
            notes.append(f"from {unit}")
        if summed := entry_for(path).sum_away:
            notes.append(f"summed over {', '.join(f'`{label}`' for label in summed)}")
        if not row["default"]:
            notes.append("**off by default**")
        labels = f"{{{', '.join(row['labels'])}}}" if row["labels"] else ""
        print(f"| `{path}` | `{row['name']}{labels}` | {row['type']} | {'; '.join(notes)} |")


main()
