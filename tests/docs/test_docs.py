import re
import sys

import pytest
import tensorflow as tf
from support import ROOT


@pytest.mark.skipif(not tf.__version__.startswith("2.22."), reason="the table is of 2.22")
@pytest.mark.slow
def test_the_table_of_metrics_has_not_drifted(launch):
    table = launch(sys.executable, ROOT / "scripts/metrics_table.py").succeeds().stdout
    assert table == (ROOT / "docs/metrics.md").read_text(), "run make generate"


@pytest.mark.parametrize(("table", "page"), [("options", "options"), ("probes", "host")])
def test_a_generated_table_has_not_drifted(launch, table, page):
    text = launch(sys.executable, ROOT / f"scripts/{table}_table.py").succeeds().stdout
    assert text == (ROOT / f"docs/{page}.md").read_text(), "run make generate"


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
