"""The status page of a real service whose traffic changes, in a real Chromium."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from playwright.sync_api import expect
from reading import chart, legend
from support import TFMETRICS, by_the_clock, free_port, http, wait_until

pytestmark = [pytest.mark.xdist_group("browser"), pytest.mark.slow]

SERVICE = """
import asyncio, fastapi, tensorflow as tf
app = fastapi.FastAPI()
score = tf.function(lambda x: x * 2)
score(tf.ones(2))

@app.get("/rank/{user}")
async def rank(user: int, wait: float = 0, fail: bool = False):
    await asyncio.sleep(wait)
    if fail:
        raise fastapi.HTTPException(503)
    return float(score(tf.ones(2))[0])
"""
SHOWN_WITHIN_SECONDS = 15


class Client:
    """Sends requests at a steady rate, however long they take."""

    def __init__(self, url):
        self.url, self.rate, self.wait, self.fails_every = url, 8, 0.1, 0
        self.stopped = threading.Event()

    def run(self):
        due, sent = time.monotonic(), 0
        with ThreadPoolExecutor(32) as pool:
            while not self.stopped.wait((due := due + 1 / self.rate) - time.monotonic()):
                sent += 1
                fail = bool(self.fails_every) and sent % self.fails_every == 0
                query = {"wait": self.wait, "fail": fail}
                pool.submit(requests.get, f"{self.url}{sent}", query, timeout=30)


def figures(page):
    """The route's requests/s, percentage of errors and median in ms, as the table has them."""
    rate, errors, median = page.locator("#routes td").all_text_contents()[1:4]
    share = errors.partition("(")[2].removesuffix("%)") or 0
    number, _, unit = median.partition(" ")
    return float(rate), float(share), float(number) * (1000 if unit == "s" else 1) if unit else None


@by_the_clock
def test_each_change_of_rate_errors_and_latency_is_shown_within_15_seconds(page, launch, tmp_path):
    (tmp_path / "ranker.py").write_text(SERVICE)
    server = "-m", "uvicorn", "ranker:app", "--no-access-log", f"--port={(port := free_port())}"
    job = launch(*TFMETRICS, "run", "--port=0", "--report=run.html", *server)
    client = Client(f"http://127.0.0.1:{port}/rank/")
    wait_until(lambda: http.get(f"{client.url}0").ok, seconds=180, every=0.5)
    page.goto(job.url.removesuffix("metrics"))
    expect(page.locator("#routes code")).to_have_text(["/rank/{user}"])

    def shows(rate, errors, median):
        began = time.monotonic()
        wanted = tuple(pytest.approx(each, rel=0.15) for each in (rate, errors, median))
        while figures(page) != wanted:
            assert time.monotonic() - began < SHOWN_WITHIN_SECONDS, figures(page)
            page.wait_for_timeout(200)
        print(f"{figures(page)} after {time.monotonic() - began:.1f} s")

    threading.Thread(target=client.run).start()
    try:
        shows(8, 0, 105)
        client.rate = 20
        shows(20, 0, 105)
        client.fails_every = 2
        shows(20, 50, 105)
        assert float(legend(page, "Failed requests/s").text_content()) > 5
        client.wait = 0.4
        shows(20, 50, 405)
    finally:
        client.stopped.set()
    expect(page.locator("#routes .quiet")).to_contain_text("no traffic, last")
    expect(page.locator("#request-lines")).to_contain_text("await asyncio.sleep(wait)")

    page.goto("about:blank")
    job.process.send_signal(signal.SIGINT)
    job.wait()
    assert "Requests (whole run):\ntfmetrics:   /rank/{user}: " in job.stderr
    page.goto((tmp_path / "run.html").as_uri())
    expect(page.locator("#service h2")).to_have_text("Whole run")
    expect(chart(page, "Request latency")).to_be_visible()
