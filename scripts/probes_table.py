"""Prints docs/host.md with its table of probes made anew; --write saves it."""

import re
import sys
from pathlib import Path

from tfmetrics._instrumentation._table import FIRST_USE, GROUPS, TABLE
from tfmetrics._instrumentation.requests._table import POOLS, SERVERS

DOCUMENT = Path(__file__).parents[1] / "docs/host.md"
HEAD = "| To see | It wraps |\n| --- | --- |\n"

wrapped: dict[str, dict[str, None]] = {group.purpose: {} for group in GROUPS.values()}
for spec in (*TABLE, *SERVERS):
    is_hook = spec.group.endswith("hooks")
    name = "CallbackList.on_*" if is_hook else re.sub(r"\|\w+", "", spec.attribute)
    wrapped[GROUPS[spec.group].purpose][f"`{name}`"] = None
wrapped["Threads that work for a request, once one has come"] = {
    f"`{spec.attribute}`": None for spec in POOLS
}
wrapped["A child's first use, with `--children`"] = {f"`{FIRST_USE.attribute}`": None}

rows = (f"| {purpose} | {', '.join(names)} |\n" for purpose, names in wrapped.items())
table = HEAD + "".join(rows)
text = re.sub(r"(?m)^\| To see \|.*\n(\|.*\n)+", lambda _: table, DOCUMENT.read_text(), count=1)
if sys.argv[1:] == ["--write"]:
    DOCUMENT.write_text(text)
else:
    print(text, end="")
