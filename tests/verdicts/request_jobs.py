"""Real web services, whose clients are threads of another process."""

import asyncio
import contextlib
import functools
import json
import socket
import subprocess
import sys
import threading
import time

import fastapi
import flask
import numpy as np
import tensorflow as tf
import uvicorn
from cases import job
from parts import ROWS, device, heavy, main, step_of
from werkzeug.serving import make_server

_CLIENTS = """
import itertools, os, sys, threading, time, urllib.request
url, clients, pause, parent = sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), os.getppid()
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
def ask():
    for number in range(20_000):
        try:
            direct.open(f"{url}/{number}", timeout=30).read()
        except OSError:
            pass
        time.sleep(pause)
for _ in range(clients):
    threading.Thread(target=ask, daemon=True).start()
for _ in range(300):
    time.sleep(os.getppid() == parent)
"""


def _listener(clients, pause):
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/score"
    subprocess.Popen([sys.executable, "-I", "-c", _CLIENTS, url, str(clients), str(pause)])
    return listener


def _fastapi(handler, clients=1, pause=0.05):
    app = fastapi.FastAPI()
    app.get("/score/{number}")(handler)
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([_listener(clients, pause)])


def _flask(handler, clients=1, pause=0.05, is_threaded=True):
    app, listener = flask.Flask(__name__), _listener(clients, pause)
    app.get("/score/<int:number>")(handler)
    app.logger.disabled = True
    make_server("127.0.0.1", 0, app, is_threaded, fd=listener.fileno()).serve_forever()


def _warm(seconds):
    step = step_of(seconds)
    step(ROWS[0])
    return lambda: str(float(step(ROWS[0])))


@job(expect="saturated", says="workers", fixes=("threads",))
def one_worker_for_many_clients(fix):
    score = _warm(0.04)

    def handle(number):
        return score()

    _flask(handle, clients=16, pause=0.2, is_threaded=bool(fix))


@job(expect="event_loop_blocked", says="to_thread", fixes=("thread",))
def synchronous_client_in_an_async_handler(fix):
    score, look_up = _warm(0.06), functools.partial(time.sleep, 0.04)

    async def handle(number: int):
        await asyncio.to_thread(look_up) if fix else look_up()  # here
        return await asyncio.to_thread(score)

    _fastapi(handle, clients=5, pause=0)


@job(expect="event_loop_blocked", says="the model", fixes=("thread",))
def long_model_in_an_async_handler(fix):
    score = _warm(0.15)

    async def handle(number: int):
        return await asyncio.to_thread(score) if fix else score()

    _fastapi(handle, clients=3, pause=0.15)


@job(expect="requests_failing", says="KeyError", fixes=("check",))
def users_without_features(fix):
    score, features = _warm(0.005), dict.fromkeys(range(9))

    def handle(number):
        if fix and number % 10 not in features:
            flask.abort(422)
        features[number % 10]  # here
        return score()

    _flask(handle)


@job(expect="wait_bound", says="cache", fixes=("cache",))
def store_that_is_asked_for_each_request(fix):
    score, cached = _warm(0.01), set()

    async def features(user):
        if not fix or user not in cached:
            await asyncio.sleep(0.12)  # here
        cached.add(user)

    async def handle(number: int):
        await features(number % 5)
        return await asyncio.get_running_loop().run_in_executor(None, score)

    _fastapi(handle, clients=2)


@job(expect="wait_bound", says="batch_timeout_micros", fixes=("shorter",))
def batches_that_never_fill(fix):
    timeout = 1000 if fix else 80_000

    @tf.function(input_signature=[tf.TensorSpec([8, 4])])
    def score(rows):
        return tf.nondifferentiable_batch_function(1, 256, timeout)(lambda x: x * 2)(rows)

    def handle(number: int):
        return float(score(ROWS[0])[0, 0])  # here

    score(ROWS[0])
    _fastapi(handle)


@job(expect="wait_bound", says="timeout", severity="critical", fixes=("timeout",), seconds=55)
def lock_that_is_never_released(fix):
    score, lock = _warm(0.005), threading.Lock()

    def handle(number):
        if number % 1000 == 30:
            lock.acquire(blocking=False)
            lock.acquire(timeout=0.1 if fix else -1)  # here
        return score()

    _flask(handle)


@job(expect="python_bound", says="bytes", fixes=("bytes",), cores=0.5)
def numbers_sent_as_json(fix):
    score, image = _warm(0.005), np.random.default_rng(0).random(100_000)
    text, raw = json.dumps(image.tolist()), image.tobytes()

    def handle(number: int):
        np.frombuffer(raw) if fix else np.array(json.loads(text))  # here
        return score()

    _fastapi(handle, pause=0.1)


@job(expect="python_bound", says="another process", fixes=("less",), cores=1)
def index_rebuilt_in_the_background(fix):
    score = _warm(0.005)

    def rebuild():
        while True:
            {number: str(number) for number in range(100 if fix else 500_000)}  # here
            time.sleep(0.01)

    threading.Thread(target=rebuild, daemon=True).start()
    _fastapi(lambda number: score())


@job(expect="slowing", says="version 1", fixes=("go back",), seconds=70)
def second_version_that_is_slower(fix):
    for version, layers in ((1, 1), (2, 3)):
        module = tf.Module()
        module.score = tf.function(
            lambda x, layers=layers: [heavy(x + n, 150) for n in range(layers)],
            input_signature=[tf.TensorSpec([8, 4])],
        )
        tf.saved_model.save(module, f"ranker/{version}")
    old, new = (
        tf.saved_model.load("ranker/1"),
        tf.saved_model.load("ranker/1" if fix else "ranker/2"),
    )
    old.score(ROWS[0]), new.score(ROWS[0])

    def handle(number):
        (old if number < 100 else new).score(ROWS[0])  # here
        return ""

    _flask(handle)


@job(expect="slowing", says="model time", fixes=("limit",), seconds=70)
def inputs_that_get_longer(fix):
    score = tf.function(lambda seconds: device(ROWS[0], seconds))

    def handle(number):
        score(tf.constant(0.06 if number > 250 and not fix else 0.01))  # here
        return ""

    score(tf.constant(0.0))
    _flask(handle)


@job()
def busy_service_with_a_batcher(fix):
    score, waiting = _warm(0.02), []

    async def run_batches():
        while True:
            await asyncio.sleep(0.002)
            if batch := [waiting.pop() for _ in waiting.copy()]:
                result = await asyncio.to_thread(score)
                for each in batch:
                    each.set_result(result)

    @contextlib.asynccontextmanager
    async def lifespan(app):
        task = asyncio.create_task(run_batches())
        yield
        task.cancel()

    app = fastapi.FastAPI(lifespan=lifespan)

    @app.get("/score/{number}")
    async def handle(number: int):
        waiting.append(asyncio.get_running_loop().create_future())
        return await waiting[-1]

    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([_listener(6, 0.03)])


main(globals())
