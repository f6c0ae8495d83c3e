"""Names a notebook's cells as IPython's tracebacks do.

A cell's code has the name of a temporary file, which means nothing to its reader. The name is
looked up when a line is shown, since running a cell again keeps its file and changes its number.
"""

import re
import sys
from typing import Any

_CELL = re.compile(r"Cell In\[\d+\]")


def shell() -> Any:
    """The IPython shell that runs this program, or None. It imports nothing."""
    module = sys.modules.get("IPython.core.interactiveshell")
    return getattr(getattr(module, "InteractiveShell", None), "_instance", None)


def shown_file(file: str) -> str:
    """Returns "Cell In[6]" for the file of a cell, and any other file as it is."""
    numbers = getattr(getattr(shell(), "compile", None), "_filename_map", {})
    return f"Cell In[{numbers[file]}]" if file in numbers else file


def is_cell(shown: str) -> bool:
    return bool(_CELL.fullmatch(shown))


def shown_place(shown: str, line: int) -> str:
    """Returns "Cell In[6], line 5" or "train.py:5", given a result of `shown_file`."""
    return f"{shown}, line {line}" if is_cell(shown) else f"{shown}:{line}"
