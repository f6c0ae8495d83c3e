"""Rules that hold for every part of the aggregator."""

import ast
from pathlib import Path

from tfmetrics import _aggregation
from tfmetrics._aggregation._aggregator import Aggregator
from tfmetrics._types._events import Event

# Plain records, which belong to the class in their module that creates them.
RECORDS = {"_calls.py": {"call", "enclosing[-1]"}, "_loads.py": {"calls"}}


def test_no_part_assigns_to_an_attribute_of_another():
    for path in Path(_aggregation.__file__).parent.glob("*.py"):
        owners = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
                target = node.value if isinstance(node, ast.Subscript) else node
                if isinstance(target, ast.Attribute):
                    owners.add(ast.unparse(target.value))
        assert owners <= {"self", *RECORDS.get(path.name, ())}, path.name


def test_every_kind_of_event_has_a_handler():
    def leaves(kind):
        return [leaf for each in kind.__subclasses__() for leaf in leaves(each)] or [kind]

    assert set(leaves(Event)) == set(Aggregator(0.0, 1)._handlers)
