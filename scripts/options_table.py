"""Prints docs/options.md with its table regenerated from the declarations. --write saves it."""

import re
import sys
from pathlib import Path

from tfmetrics.exporter.options import _declarations
from tfmetrics.exporter.options._options import variable_of

DOCUMENT = Path(__file__).parents[1] / "docs/options.md"
HEAD = "| Option | Flag and variable | Meaning | Accepted by |\n" + "| --- " * 4 + "|\n"


def functions(name: str) -> str:
    if name in _declarations.FOR_COLLECTOR:
        return "all functions"
    if name in _declarations.FOR_PAGE:
        return "all functions but `Collector`"
    return "`start`" if name in _declarations.FOR_START else ""


def row(name: str, option: _declarations.Option) -> str:
    default = f"={option.default!r}" if isinstance(option.default, int | str) else ""
    spelt = [option.flag, option.off_flag, variable_of(name) if option.has_variable else ""]
    spellings = ", ".join(f"`{each}`" for each in spelt if each)
    commands = [f"`{each}`" for each in option.commands if option.flag]
    takers = ", ".join(filter(None, [functions(name), *commands]))
    argument = f"`{name}{default}`" if takers else ""
    return f"| {argument} | {spellings} | {option.help} | {takers or 'everything'} |\n"


groups = list(_declarations.OptionGroup)
by_group = sorted(_declarations.DECLARED.items(), key=lambda item: groups.index(item[1].group))
table = HEAD + "".join(row(*each) for each in by_group)
text = re.sub(r"(?m)^\| Option \|.*\n(\|.*\n)+", lambda _: table, DOCUMENT.read_text(), count=1)
if sys.argv[1:] == ["--write"]:
    DOCUMENT.write_text(text)
else:
    print(text, end="")
