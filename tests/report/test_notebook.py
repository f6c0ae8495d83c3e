"""In a real IPython kernel."""

import re

import pytest
from jupyter_client.manager import start_new_kernel
from support import free_port

MARKUP = "<img src=x onerror=alert(1)></script>"


@pytest.fixture
def cell(tmp_path):
    """Runs a cell, and returns the HTML of its result, or else its error."""
    manager, client = start_new_kernel(cwd=str(tmp_path))

    def run(code):
        shown = []
        client.execute_interactive(
            code, output_hook=lambda m: shown.append(m["content"]), timeout=90
        )
        parts = (each.get("data", {}).get("text/html") or each.get("evalue", "") for each in shown)
        return "".join(parts)

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.mark.slow
def test_a_status_and_a_snapshot_show_themselves_and_start_names_stop(cell):
    port = free_port()
    assert cell(f"import tfmetrics\ntfmetrics.start({port});") == ""
    assert "Call tfmetrics.stop() first" in cell(f"tfmetrics.start({port}, max_cells=5)")
    assert cell(f"tfmetrics.stop()\ntfmetrics.start({port}, max_cells=5);") == ""

    loop = "for img in tfmetrics.steps([1, 2, 3]): tfmetrics.record_values(loss=1e999 * (0 <img))"
    assert cell(loop) == ""
    status = cell("tfmetrics.status()")
    assert re.search(
        r"<h3>[^<]+ \(loss_not_finite\)</h3>.*3 train steps.*startup.*loss_not_finite.*0 &lt;img",
        status,
    )

    cell(f"tfmetrics.Counter('/app/rows', {MARKUP!r}, 'a').get_cell({MARKUP!r}).increase_by(7)")
    snapshot = cell("tfmetrics.snapshot()")
    assert re.search(r"/app/rows</code><br><small>&lt;img.*?&lt;/script&gt;&quot; 7", snapshot)
    assert not re.search("<img|</script", status + snapshot)
    assert cell("tfmetrics.keras.MetricsCallback();") == ""
