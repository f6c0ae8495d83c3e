"""What a push and an OTLP delivery make of a proxy's or a receiver's answers."""

import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import scrape, wait_until

import tfmetrics

OK = b"HTTP/1.0 200 OK\r\n\r\n"


def answer(status, body="", header="Content-Type: text/plain"):
    return f"HTTP/1.0 {status} X\r\n{header}\r\n\r\n{body}".encode()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.times.append(time.monotonic())
        self.wfile.write(self.server.answers.pop(0) if self.server.answers else OK)

    do_PUT = do_POST


@pytest.fixture(params=["push", "otlp"])
def peer(request, monkeypatch):
    """Gives the answers in its list, and then accepts everything."""
    for name in list(os.environ):
        if name.startswith("OTEL_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.times = [], []
        server.options = {request.param: f"http://me:hunter2@127.0.0.1:{server.server_port}"}
        server.failures = f"tfmetrics_delivery_failures_total{{output={request.param}}}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("last_answers", "tries", "is_delivered"),
    [
        ([answer(503)], 2, True),
        ([answer(429), answer(502)], 3, True),
        ([b""], 2, True),  # the connection breaks
        ([answer(503)] * 9, 4, False),
        ([answer(503, header="Retry-After: 60")], 1, False),
        ([answer(400)], 1, False),
    ],
)
@pytest.mark.slow
def test_the_last_delivery_is_tried_again_if_that_may_help(
    peer, caplog, last_answers, tries, is_delivered
):
    peer.answers = [OK, *last_answers]
    tfmetrics.start(**peer.options, include="/tfmetrics/delivery*").close()
    assert len(peer.times) == 1 + tries
    assert len(caplog.messages) == (0 if is_delivered else 1)


@pytest.mark.slow
def test_another_try_waits_as_long_as_it_is_asked_to(peer):
    peer.answers = [OK, answer(429, header="Retry-After: 1")]
    tfmetrics.start(**peer.options).close()
    _, refused, accepted = peer.times
    assert accepted - refused >= 1


BAD = {
    "a sign-in page": (
        answer(200, "<html>Sign in</html>", "Content-Type: text/html"),
        "HTTP 200, but the response is a web page (text/html)",
    ),
    "an error with a reason": (answer(413, "over the\nlimit"), "HTTP 413: over the limit"),
    "an error that repeats the login": (answer(403, "hunter2 bWU6aHVudGVyMg=="), "403: *** ***"),
    "a long error": (answer(500, "\x1b[2J" + "x" * 10**5), "HTTP 500: ?[2Jxxx"),
    "garbage": (b"\0\xff" * 30_000 + b"\r\n", "BadStatusLine"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_answer_is_a_failure_and_one_short_line_with_the_reason(peer, caplog, case):
    bad, reason = BAD[case]
    peer.answers = [bad]
    with tfmetrics.start(0, **peer.options, include="/tfmetrics/delivery*") as server:
        [line] = wait_until(lambda: caplog.messages)
        assert scrape(server.url)[peer.failures] == 1
    assert reason in line
    assert len(line) < 500 and line.isprintable() and "hunter2" not in line


@pytest.mark.parametrize(
    "good", [answer(204), answer(200, "OK"), answer(202, "{}", "Content-Type: application/json")]
)
def test_the_terse_answers_of_other_receivers_are_a_success(peer, caplog, good):
    peer.answers = [good, good]
    tfmetrics.start(**peer.options).close()
    assert (len(peer.times), caplog.messages) == (2, [])
