"""Prints docs/host.md with its table of probes made anew; --write saves it."""

import collections
import re
import sys
from pathlib import Path

from tfmetrics._probes._table import TABLE

DOCUMENT = Path(__file__).parents[1] / "docs/host.md"
HEAD = "| To see | In | It wraps |\n| --- | --- | --- |\n"
HOOKS = "Keras's loop"

wrapped: dict[tuple[str, str], dict[str, None]] = collections.defaultdict(dict)
for row in TABLE:
    purpose = HOOKS if row.group.endswith("hooks") else row.kind or "notes"
    package = "TensorFlow" if row.module.startswith("tensorflow") else "Keras"
    name = "CallbackList.on_*" if purpose == HOOKS else re.sub(r"\|\w+", "", row.attribute)
    wrapped[purpose, package][f"`{name}`"] = None

rows = (f"| {key[0]} | {key[1]} | {', '.join(names)} |\n" for key, names in sorted(wrapped.items()))
table = HEAD + "".join(rows)
text = re.sub(r"(?m)^\| To see \|.*\n(\|.*\n)+", lambda _: table, DOCUMENT.read_text(), count=1)
if sys.argv[1:] == ["--write"]:
    DOCUMENT.write_text(text)
else:
    print(text, end="")
