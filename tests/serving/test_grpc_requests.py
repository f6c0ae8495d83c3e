"""Whole requests of real gRPC servers."""

import asyncio
import contextlib
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from support import by_the_clock

import tfmetrics

pytestmark = pytest.mark.slow
Code = grpc.StatusCode


def _service(score, scores):
    methods = {
        "Score": grpc.unary_unary_rpc_method_handler(score),
        "Scores": grpc.unary_stream_rpc_method_handler(scores),
    }
    return grpc.method_handlers_generic_handler("Ranker", methods)


def _channel(port):
    return grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])


@contextlib.contextmanager
def with_threads(model):
    def score(message, context):
        if message == b"invalid":
            context.abort(Code.INVALID_ARGUMENT, "no")
        model(float(message))
        return b""

    def scores(message, context):
        yield from (score(message, context) for _ in range(2))

    server = grpc.server(ThreadPoolExecutor(1), [_service(score, scores)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with _channel(port) as channel:
        yield channel
    server.stop(None).wait()


@contextlib.contextmanager
def with_asyncio(model):
    async def score(message, context):
        if message == b"invalid":
            await context.abort(Code.INVALID_ARGUMENT, "no")
        await asyncio.to_thread(model, float(message))
        return b""

    async def scores(message, context):
        for _ in range(2):
            yield await score(message, context)

    async def serve():
        server = grpc.aio.server(handlers=[_service(score, scores)])
        port = server.add_insecure_port("127.0.0.1:0")
        await server.start()
        ports.put(port)
        await asyncio.to_thread(done.wait)
        await server.stop(None)

    ports, done = queue.Queue(), threading.Event()
    (thread := threading.Thread(target=asyncio.run, args=[serve()])).start()
    try:
        with _channel(ports.get(timeout=30)) as channel:
            yield channel
    finally:
        done.set()
        thread.join()


@by_the_clock
@pytest.mark.parametrize("serve", [with_threads, with_asyncio])
def test_requests_are_counted_by_method_and_by_the_code_that_the_client_gets(
    serve, model, counted, watcher
):
    def code(message, timeout=30):
        return channel.unary_unary("/Ranker/Score").future(message, timeout).code().name

    with serve(model) as channel:
        assert list(channel.unary_stream("/Ranker/Scores")(b"0.1")) == [b"", b""]
        codes = [code(b"0"), code(b"invalid"), code(b"x"), code(b"0.5", timeout=0.2)]
        found = counted(5)
    assert codes == ["OK", "INVALID_ARGUMENT", "UNKNOWN", "DEADLINE_EXCEEDED"]
    assert found == {("/Ranker/Scores", "OK"): 1} | {("/Ranker/Score", each): 1 for each in codes}
    streamed, single = tfmetrics.status().requests
    assert streamed.time["model"] == pytest.approx(0.2, rel=0.3)
    assert (streamed.errors, single.errors) == (0, 2)


@by_the_clock
def test_the_wait_for_a_thread_is_part_of_a_request_and_an_unknown_method_is_no_error(
    model, counted
):
    with with_threads(model) as channel:
        assert channel.unary_unary("/hunter2/x").future(b"").code() is Code.UNIMPLEMENTED
        started = time.monotonic()
        futures = [channel.unary_unary("/Ranker/Score").future(b"0.1") for _ in range(4)]
        waits = [each.result() or time.monotonic() - started for each in futures]
        counted(5)
    unknown, total = tfmetrics.status().requests
    assert (unknown.route, unknown.errors) == ("__unmatched__", 0)
    assert total.seconds == pytest.approx(sum(waits), rel=0.15)
    assert total.time["waiting"] == pytest.approx(0.6, rel=0.3)
