"""In a real IPython kernel."""

import json
import re
import textwrap
from typing import NamedTuple

import pytest
import statuses
from jupyter_client.manager import start_new_kernel
from playwright.sync_api import expect
from support import by_the_clock, free_port

from tfmetrics._types._findings import Finding, Location

pytestmark = [pytest.mark.slow, pytest.mark.process]

MARKUP = "<img src=x onerror=alert(1)></script>"


class Ran(NamedTuple):
    """What a cell has sent to the notebook."""

    number: int
    html: list  # of each output and each update
    result: str
    error: str
    displays: int  # outputs that were added, apart from updates of them


class Kernel:
    def __init__(self, folder):
        self.folder = folder
        self.manager, self.client = start_new_kernel(cwd=str(folder))

    def run(self, code, interrupt_at=None):
        """Interrupts the cell once its output matches `interrupt_at`."""
        html, results, kinds = [], [], []

        def receive(message):
            nonlocal interrupt_at
            data = message["content"].get("data", {})
            kinds.append(message["msg_type"])
            html.extend(filter(None, [data.get("text/html")]))
            if kinds[-1] == "execute_result":
                results.append(data["text/plain"])
            if interrupt_at and html and re.search(interrupt_at, html[-1]):
                interrupt_at = None
                self.manager.interrupt_kernel()

        reply = self.client.execute_interactive(
            textwrap.dedent(code).removeprefix("\n"),
            output_hook=receive,
            timeout=120,
            stop_on_error=False,
        )["content"]
        error = f"{reply['ename']}: {reply['evalue']}" if reply["status"] == "error" else ""
        displays = kinds.count("display_data")
        return Ran(reply["execution_count"], html, "".join(results), error, displays)

    def cell(self, code):
        """The HTML of a cell's result, or else its error."""
        ran = self.run(code)
        return "".join(ran.html) + ran.error

    def status(self, block):
        assert self.cell(f"{block}.save('block.json')") == ""
        return json.loads((self.folder / "block.json").read_text())


@pytest.fixture
def kernel(tmp_path):
    started = Kernel(tmp_path)
    yield started
    started.client.stop_channels()
    started.manager.shutdown_kernel(now=True)


def test_a_status_and_a_snapshot_show_themselves_and_start_names_stop(kernel):
    cell, port = kernel.cell, free_port()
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


def test_the_magic_runs_a_cell_as_the_notebook_would(kernel):
    assert kernel.cell("%load_ext tfmetrics") == ""
    ran = kernel.run("%%tfmetrics\nx = 20\ndef double(): return 2 * x\n%env A=1\ndouble() + 2")
    assert (ran.result, ran.error, ran.displays) == ("42", "", 1)
    assert "<h3>Finished</h3>" in ran.html[-1] and "nothing to judge" in ran.html[-1]
    assert kernel.run("double()").result == "40"
    assert kernel.run("%%tfmetrics\nx;").result == ""

    ran = kernel.run(f"%%tfmetrics failed\n\nx = 1\nraise KeyError({MARKUP!r})")
    assert ran.error.startswith("KeyError") and "<img" not in ran.html[-1]
    assert "<h3>Failed</h3>" in ran.html[-1]
    assert f"raised KeyError at Cell In[{ran.number}], line 4" in ran.html[-1]
    ending = kernel.status("failed")["ending"]
    assert ending["location"]["file"] == f"Cell In[{ran.number}]"
    assert ending["code"].startswith("raise KeyError(")

    assert kernel.run("%%tfmetrics\n1 +").error.startswith("SyntaxError")
    assert "takes the name of a variable" in kernel.run("%%tfmetrics --port 1\nx = 2").error
    assert kernel.run("x").result == "1"
    assert kernel.run("import tfmetrics\nwith tfmetrics.watch(show=False): pass").displays == 0


def test_a_rerun_and_a_restart_give_a_cell_its_new_number_and_start_from_zero(kernel):
    code = """
        import tfmetrics
        with tfmetrics.watch():
            for _ in tfmetrics.steps(range(3)):
                tfmetrics.record_values(loss=1e999)
        """

    def check(number):
        ran = kernel.run(code)
        assert ran.number == number and ran.displays == 1
        assert re.search(rf": 3 train steps.*Cell In\[{number}\], line 4: tfmetrics", ran.html[-1])

    check(1)
    check(2)
    fixed = kernel.run(code.replace("1e999", "1"))
    assert "3 train steps" in fixed.html[-1] and "loss_not_finite" not in fixed.html[-1]
    kernel.manager.restart_kernel(now=True)
    kernel.client.wait_for_ready(120)
    check(1)


def test_an_edited_module_shows_its_new_line(kernel):
    for loss in ("1e999", "-1e999 * 2"):
        module = f"import tfmetrics\ndef step():\n    tfmetrics.record_step(loss={loss})"
        (kernel.folder / "job.py").write_text(module)
        kernel.run("import importlib, job, tfmetrics\nimportlib.reload(job)")
        shown = kernel.run("with tfmetrics.watch(): job.step()").html[-1]
        assert f"job.py:3: tfmetrics.record_step(loss={loss})" in shown


@by_the_clock
def test_an_interrupted_fit_of_an_earlier_model_and_dataset_is_not_blamed_for_the_next(kernel):
    """They are made before tfmetrics is imported. The traceback keeps the first iterator alive."""
    made = kernel.run("""
        import time, keras, numpy as np, tensorflow as tf
        def wait(seconds):
            def sleep(x):
                time.sleep(seconds)
                return x
            return lambda x: tf.ensure_shape(tf.numpy_function(sleep, [x], x.dtype), x.shape)
        def first(x): return wait(0.05)(x)
        def second(x): return wait(0.05)(x)
        def pair(x): return x, x
        rows = tf.data.Dataset.from_tensors(tf.ones([32, 1])).repeat()
        data = rows.map(first)
        data = data.map(pair)
        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(data, steps_per_epoch=2, verbose=0)
        """)
    assert made.error == kernel.cell("%load_ext tfmetrics") == ""

    many_steps = r"Running for [^<]*: 1\d\d train steps"
    ran = kernel.run("%%tfmetrics slow\nmodel.fit(data, verbose=0)", interrupt_at=many_steps)
    assert ran.error.startswith("KeyboardInterrupt") and ran.displays == 1 and len(ran.html) > 2
    shown = ran.html[-1]
    assert "<h3>Interrupted</h3>" in shown and "lost" not in shown
    assert f"Cell In[{made.number}], line 11: data = rows.map(first)" in shown

    ran = kernel.run("""
        %%tfmetrics other
        data = rows.map(lambda x: x + 1)
        data = data.map(lambda x: pair(second(x)))
        model.fit(data, steps_per_epoch=80, verbose=0)
        """)
    status = kernel.status("other")
    (finding,) = (each for each in status["findings"] if each["kind"] == "input_bound")
    assert finding["location"] == {
        "file": f"Cell In[{ran.number}]",
        "line": 3,
        "function": "<module>",
    }
    assert status["steps"] == {"train": 80}
    assert "ipykernel_" not in json.dumps({**status, "run": None, "processes": None})


def test_the_page_of_a_block_names_the_cell_and_has_no_list_of_metrics(page, show):
    finding = Finding("python_bound", "warning", "", "", "", Location("Cell In[6]", 5, "step"))
    show(statuses.status(findings=(finding,), scope="block"))
    expect(page.locator("body")).to_contain_text("Cell In[6], line 5 in step")
    expect(page.locator("#metrics")).to_be_hidden()
