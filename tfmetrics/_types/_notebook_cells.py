"""Names a notebook's cells as IPython's tracebacks do.

A cell's code has the name of a temporary file, which means nothing to its reader. The name is
looked up when a line is shown, since running a cell again keeps its file and changes its number.
"""

import linecache
import re
import sys
from typing import Any

_CELL = re.compile(r"Cell In\[\d+\]")
_CELL_FILE = re.compile(r"ipython-input-|/ipykernel_\d+/")

_numbers: dict[str, int] = {}  # of the code that %%tfmetrics has run, by its file


def shell() -> Any:
    """The IPython shell that runs this program, or None. It imports nothing."""
    module = sys.modules.get("IPython.core.interactiveshell")
    return getattr(getattr(module, "InteractiveShell", None), "_instance", None)


def shown_file(file: str) -> str:
    """Returns "Cell In[6]" for the file of a cell, and any other file as it is."""
    number = _number(running, file) if (running := shell()) else None
    return file if number is None else f"Cell In[{number}]"


def note_number(file: str, number: int) -> None:
    _numbers[file] = number


def is_cell(shown: str) -> bool:
    return bool(_CELL.fullmatch(shown))


def shown_place(shown: str, line: int) -> str:
    """Returns "Cell In[6], line 5" or "train.py:5", given a result of `shown_file`."""
    return f"{shown}, line {line}" if is_cell(shown) else f"{shown}:{line}"


def _number(running: Any, file: str) -> int | None:
    numbers: dict[str, int] | None = getattr(running.compile, "_filename_map", None)
    if numbers is not None:
        return numbers.get(file)
    # IPython 7 keeps no such map, so the cell's text is looked up in the history.
    if file in _numbers or not _CELL_FILE.search(file):
        return _numbers.get(file)
    text, inputs = (
        "".join(linecache.getlines(file)).strip(),
        running.history_manager.input_hist_parsed,
    )
    return next((n for n in range(len(inputs) - 1, 0, -1) if inputs[n].strip() == text), None)
