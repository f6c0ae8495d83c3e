"""The tutorial notebook, in a real kernel."""

import ast
import re

import nbclient
import nbformat
import pytest
from support import ROOT, by_the_clock

from tfmetrics._report import _files

TUTORIAL = ROOT / "examples/tutorial.ipynb"


@pytest.mark.slow
@pytest.mark.process
@by_the_clock
def test_it_goes_from_the_finding_through_the_fix_to_the_comparison(tmp_path):
    notebook = nbformat.read(TUTORIAL, as_version=4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": str(tmp_path)}}).execute()
    outputs = [each for cell in notebook.cells for each in cell.get("outputs", ())]
    before, after, comparison, metrics = (
        each.data["text/plain"] for each in outputs if "data" in each
    )

    assert "Waiting for input (input_bound)" in before
    assert "At Cell In[3], line 2: data = tf.data.Dataset.range(600).map(load)\n" in before
    assert "Fix: Pass num_parallel_calls=8" in before
    assert ": 600 train steps" in before and ": 600 train steps" in after
    assert "Cell In[3]" not in after
    assert float(re.search(r"([\d.]+)% less time", comparison)[1]) > 20
    assert "Cell: history = model.fit(" in comparison
    assert ast.literal_eval(metrics)["tfmetrics/steps/train"] == 600
    assert _files.read(str(tmp_path / "after.html"))["steps"] == {"train": 600}
    assert not any("tfmetrics:" in each.get("text", "") for each in outputs)
