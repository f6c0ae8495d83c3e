"""Prints docs/host.md with its table of probes made anew; --write saves it."""

import collections
import re
import sys
from pathlib import Path

from tfmetrics._instrumentation._table import FIRST_USE, TABLE

DOCUMENT = Path(__file__).parents[1] / "docs/host.md"
HEAD = "| To see | It wraps |\n| --- | --- |\n"
HOOKS = "Keras's loop"

wrapped: dict[str, dict[str, None]] = collections.defaultdict(dict)
for row in TABLE:
    purpose = HOOKS if row.group.endswith("hooks") else row.kind or "notes"
    name = "CallbackList.on_*" if purpose == HOOKS else re.sub(r"\|\w+", "", row.attribute)
    wrapped[purpose][f"`{name}`"] = None
wrapped["a child's first use, with `--children`"][f"`{FIRST_USE.attribute}`"] = None

rows = (f"| {purpose} | {', '.join(names)} |\n" for purpose, names in sorted(wrapped.items()))
table = HEAD + "".join(rows)
text = re.sub(r"(?m)^\| To see \|.*\n(\|.*\n)+", lambda _: table, DOCUMENT.read_text(), count=1)
if sys.argv[1:] == ["--write"]:
    DOCUMENT.write_text(text)
else:
    print(text, end="")
