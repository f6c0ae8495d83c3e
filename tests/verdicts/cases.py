"""The declaration of a `make verdicts` job. Listing the jobs does not import TensorFlow."""

import ast
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parent


class Case(NamedTuple):
    name: str
    file: Path
    lines: set  # marked "# here", one of which the finding must name
    expect: str = ""  # the kind; a healthy job has none, and may get only info
    also: str = ""  # other kinds that are true of it
    says: str = ""
    severity: str = "warning"  # the minimum severity
    fixes: tuple = ()  # each is the job's argument for following one piece of the advice
    cores: float = 0.3  # that it keeps busy
    seconds: int = 45
    fixed_step: float = 1  # the samples in a step or call after a fix, relative to before it
    flags: tuple = ()  # of `tfmetrics run`


def job(**declared):
    """Declares a job. `cases` parses the arguments from the source, so this does nothing."""
    return lambda function: function


def cases():
    found = {}
    for file in sorted(FOLDER.glob("*_jobs.py")):
        text = file.read_text()
        for node in ast.parse(text).body:
            for call in getattr(node, "decorator_list", []):
                declared = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
                numbered = list(enumerate(text.splitlines(), 1))[node.lineno : node.end_lineno]
                lines = {number for number, line in numbered if line.endswith("# here")}
                found[node.name] = Case(node.name, file, lines, **declared)
    return found
