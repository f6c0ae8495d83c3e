"""The IPython extension: `%load_ext tfmetrics` and `%%tfmetrics`."""

import ast
import keyword
from types import CodeType
from typing import Any

from tfmetrics._blocks import watch
from tfmetrics._runtime._imports import load_module
from tfmetrics._session import current
from tfmetrics._types import _notebook_cells


def load_ipython_extension(shell: Any) -> None:
    """IPython calls this for `%load_ext tfmetrics`."""

    def tfmetrics(line: str, cell: str) -> object:
        """Show where this cell's time goes. `%%tfmetrics NAME` also keeps the result as NAME."""
        __tracebackhide__ = True
        name = line.partition("#")[0].strip()
        if name and (not name.isidentifier() or keyword.iskeyword(name)):
            raise load_module("IPython.core.error").UsageError(
                f"%%tfmetrics takes the name of a variable or nothing, not {name!r}"
            )
        statements, last = _compiled(shell, cell)
        with watch() as block:
            if name:
                shell.user_ns[name] = block
            exec(statements, shell.user_global_ns, shell.user_ns)
            return last and eval(last, shell.user_global_ns, shell.user_ns)

    shell.register_magic_function(tfmetrics, magic_kind="cell")
    current().install_probes()  # so that the lines of datasets made before a block are known


def _compiled(shell: Any, cell: str) -> tuple[CodeType, CodeType | None]:
    """The cell's statements, and apart from them a last expression, whose value is displayed.

    Lines keep the numbers that they have in the notebook, where the magic is line 1.
    """
    __tracebackhide__ = True
    blank_lines = cell[: len(cell) - len(cell.lstrip())].count("\n")  # which IPython drops
    source = "# %%tfmetrics\n" + "\n" * blank_lines + shell.transform_cell(cell)
    number = shell.displayhook.prompt_count
    file = shell.compile.cache(source, number)
    _notebook_cells.note_number(file, number)
    tree = shell.transform_ast(shell.compile.ast_parse(source, file))
    last = None
    if tree.body and isinstance(tree.body[-1], ast.Expr) and not cell.rstrip().endswith(";"):
        last = shell.compile(ast.Expression(tree.body.pop().value), file, "eval")
    return shell.compile(tree, file, "exec"), last
