import pytest
from playwright.sync_api import expect, sync_playwright
from support import TFMETRICS, hosted, outside, status_of, wait_until

from tfmetrics.exporter._process import Process
from tfmetrics.exporter.http import _app, _views
from tfmetrics.exporter.options._options import Options


@pytest.fixture(scope="module")
def browser():
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        expect.set_options(timeout=45_000)
        yield playwright.chromium.launch(executable_path=outside("chromium"), args=flags)


@pytest.fixture
def device():
    """A module about phones has its own."""
    return {"viewport": {"width": 1100, "height": 800}}


@pytest.fixture
def page(browser, device):
    """Fails the test on a script's error, a dialog, or a request that leaves the machine."""
    tab, problems = browser.new_context(**device).new_page(), []
    own = ("http://127.0.0.1:", "file:")
    tab.on("pageerror", lambda error: problems.append(error))
    tab.on("dialog", lambda dialog: problems.append(dialog))
    tab.on("console", lambda line: "Content Security" in line.text and problems.append(line.text))
    tab.on("request", lambda each: each.url.startswith(own) or problems.append(each.url))
    yield tab
    tab.context.close()
    assert problems == []


@pytest.fixture
def show(page):
    """Opens the page of a process with this status. Call it again to change the status."""
    current, metrics = [], []
    process = Process({"registry": lambda: metrics}, lambda: ("1", "2", "3"), lambda _: current[0])
    with hosted(_app.application(_views.LocalViews(Options(), process))) as address:

        def show(status, *registered):
            is_open = bool(current)
            current[:], metrics[:] = [status], registered
            if is_open:
                page.evaluate("refresh()")
            else:
                page.goto(address)
            expect(page.locator("#run")).to_contain_text(f"pid {status.run.pid}")

        yield show
        page.goto("about:blank")


@pytest.fixture(scope="module")
def demo(launch_for_module):
    """The address of the status page of a real Keras job, once it has made some steps."""
    url = launch_for_module(*TFMETRICS, "demo", "--port=0").url
    wait_until(lambda: status_of(url)["steps"].get("train", 0) > 200, seconds=300, every=1)
    return url.removesuffix("metrics")
