"""`tfmetrics list`: the exported name, type and labels of each metric."""

import json
from typing import Any

from tfmetrics import _wiring
from tfmetrics.exporter.exposition._naming import Names, serving_name
from tfmetrics.exporter.exposition._translation import Translator
from tfmetrics.exporter.options._options import Options
from tfmetrics.reader import _label_values


def rows() -> list[dict[str, Any]]:
    """One row for each metric that is registered so far, under the default options."""
    plans = Translator(Options(), Names()).plans(_wiring.snapshot())
    return [
        {
            "path": metric.name,
            "name": plan.template.exported_name,
            "type": plan.template.type,
            "labels": list(plan.template.label_names),
            "label_values": _label_values.KNOWN.get(metric.name, {}),
            "default": plan.selected,
            "serving_name": "" if _is_ours(metric.name) else serving_name(metric.name),
            "description": " ".join(metric.description.split()),
        }
        for metric, plan in sorted(plans, key=lambda pair: pair[0].name)
    ]


def as_json(listed: list[dict[str, Any]]) -> str:
    return json.dumps(listed, indent=2)


def as_table(listed: list[dict[str, Any]]) -> str:
    table = [("PATH", "TYPE", "EXPORTED AS", "IN TF SERVING", "KNOWN LABEL VALUES")]
    for row in listed:
        labels = f"{{{','.join(row['labels'])}}}" if row["labels"] else ""
        kind = row["type"] if row["default"] else f"{row['type']} (off)"
        values = _label_values.shown(row["path"])
        table.append((row["path"], kind, row["name"] + labels, row["serving_name"] or "-", values))
    # A column fits 90% of its entries, because a few are twice as long as the rest.
    widths = [sorted(map(len, column))[len(table) * 9 // 10] for column in zip(*table, strict=True)]
    widths[1] = max(len(line[1]) for line in table)
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in table)


def _is_ours(path: str) -> bool:
    return path.startswith("/tfmetrics/")
