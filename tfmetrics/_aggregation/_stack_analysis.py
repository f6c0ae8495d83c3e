"""Works out from a stack what its thread is doing, and which of the user's loops it is in."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from tfmetrics._introspection import _stacks
from tfmetrics._types._events import Frame, Stack
from tfmetrics._types._findings import Location
from tfmetrics._types._observations import Activity, ClassifiedSample, Detail, WaitsOn

_MOST_FRAMES = 12
_TRAINER = r"keras/src/(backend/\w+/trainer|engine/training)\.py"

# Tags for the frames of TensorFlow and Keras. Each pattern matches the start of "file:function;".
_TAGS = {
    "keras loop": _TRAINER + ":(fit|evaluate|predict);",
    "keras step": _TRAINER + ":(one_step_on_data|step_function|train_function);",
    "callback": r"keras/src/callbacks|tensorflow/python/ops/summary_ops",
    "pipeline": r"tensorflow/python/(data/|distribute/input_lib)"
    r"|keras/src/(trainers/(data_adapters/|epoch_iterator)|engine/data_adapter)",
    "function": r"tensorflow/python/eager/polymorphic_function/",
    "graph": r"tensorflow/python/(eager/polymorphic_function/atomic_function|client/session)",
    "building": r"tensorflow/python/(framework/(op_def_library|func_graph)|ops/gradients_util)\.py",
    "result": r"tensorflow/python/framework/ops\.py:_?numpy;|keras/src/.*:pythonify_logs;",
    "op": r"tensorflow/python/(ops/|eager/backprop|util/dispatch)"
    r"|keras/src/(layers/|ops/|optimizers/|engine/base_layer)",
    "running op": r"tensorflow/python/(eager/execute|ops/gen_\w+)\.py",
    "py_function": r"tensorflow/python/ops/script_ops\.py:(__call__|_call);",
    "generator": r"tensorflow/python/data/ops/from_generator_op\.py:generator_py_func;",
    "PyDataset": r"keras/src/(trainers/data_adapters/py_dataset_adapter|engine/data_adapter)",
    "PyDataset workers": r"keras/src/.*:get_index;",
}
_PATTERNS = {tag: re.compile(pattern) for tag, pattern in _TAGS.items()}
_LOADERS: tuple[Detail, ...] = ("PyDataset workers", "PyDataset", "generator", "py_function")
_DISPATCHERS = ("", "CallbackList", "Callback")  # they only pass a hook on
# Test runners and notebooks call the user's code. A loop outside them is not the user's.
_RUNNERS = re.compile(r"/(_pytest/|IPython/core/interactiveshell\.py$)")
_OUR_START = "tfmetrics/autostart/sitecustomize.py"  # what it imports is not the user's code
_WAITING_IN = re.compile(r"/(threading|queue|selectors|socket|ssl|subprocess|connection|pool)\.py$")
# The functions with which web servers and frameworks handle one request.
_SERVERS = re.compile(
    r"/(uvicorn/protocols/|gunicorn/workers/\w+\.py:handle_request|hypercorn/|waitress/task"
    r"|(http/server|wsgiref/handlers|cheroot/wsgi|bottle|tornado/web)\.py|aiohttp/web_protocol"
    r"|(sanic|falcon|quart|litestar)/(asgi/)?app\.py)"
)
_WEB_FRAMEWORKS = re.compile(
    r"-packages/(starlette|fastapi|anyio|uvicorn|flask|werkzeug|django|asgiref|grpc)/"
)
_TALKS_TO_CLIENT = re.compile(
    r"/(starlette/requests|uvicorn/protocols/http/flow_control|gunicorn/http/body|werkzeug/wsgi"
    r"|django/http/request)\.py:|/grpc/_server\.py:(_next|unary_request|_send_response)$"
)
_REQUEST_START = re.compile(r"tfmetrics/_instrumentation/requests/|/asyncio/(events|runners)\.py$")


class LoopExtent(NamedTuple):
    """The lines of a loop in the user's code. Keras's fit, evaluate and predict have none."""

    file: str
    function: str
    first: int = 0
    last: int = 0

    @property
    def is_keras(self) -> bool:
        return not self.first


class StackInfo(NamedTuple):
    """What a stack shows by itself, without the events of its thread."""

    classified: ClassifiedSample  # its activity is "python" if the stack shows no other
    loader: Detail  # how the user's code was called, if tf.data or Keras did that to get a batch
    loops: tuple[LoopExtent, ...]  # that the thread is in, the outermost first
    fetching_loops: frozenset[LoopExtent]  # those that are waiting for their next item
    root: tuple[str, str]  # the file and function of the outermost frame
    is_in_op: bool  # it waits for one op of TensorFlow's to return

    @property
    def location(self) -> Location | None:
        return self.classified.frames[-1] if self.classified.frames else None


@functools.lru_cache(maxsize=512)
def analyze(stack: Stack) -> StackInfo:
    runner = next((i for i, frame in enumerate(stack) if _RUNNERS.search(frame.file)), len(stack))
    ours = next((i for i, frame in enumerate(stack) if frame.file.endswith(_OUR_START)), -1)
    own = [position for position in _stacks.own_positions(stack) if ours < position < runner]
    tags_at = [_tags(frame.file, frame.function) for frame in stack]
    below = stack[: min(own, default=None)]  # what the user's innermost line has called
    importing = [i for i, frame in enumerate(below) if frame.file.startswith("<frozen importlib")]
    if importing:  # importing TensorFlow is not running it
        tags_at[: importing[-1]] = [frozenset()] * importing[-1]
    tags, called = frozenset().union(*tags_at), frozenset().union(*tags_at[: len(below)])
    if tags_at[:1] == [{"keras loop"}]:  # it frees an iterator, which waits for its threads
        tags |= {"pipeline"}
    in_framework = any(frame.origin == "framework" for frame in below)
    frames = tuple(stack[position].location for position in reversed(own[:_MOST_FRAMES]))
    loops = dict(_loops(stack, max(own, default=-1), tags_at))
    activity, detail = _activity(tags, called, in_framework)
    callbacks = (each.callback for each in reversed(below) if each.callback not in _DISPATCHERS)
    return StackInfo(
        ClassifiedSample(activity, detail, frames, _waits_on(stack, own), next(callbacks, "")),
        _loader(tags_at, own),
        tuple(loops),
        frozenset(extent for extent, is_fetching in loops.items() if is_fetching),
        (stack[-1].file, stack[-1].function) if stack else ("", ""),
        bool(stack) and "running op" in tags_at[0],
    )


def is_in_user_loop(stack: Stack) -> bool:
    return any(frame.loops for frame in stack if frame.origin == "user")


@functools.lru_cache(maxsize=512)
def request_frames(stack: Stack) -> tuple[Location, ...]:
    """The user's lines in a request, without the one that has started the server."""
    starts = [i for i, frame in enumerate(stack) if _REQUEST_START.search(frame.file)]
    inside = stack[: max(starts, default=None)]
    own = tuple(frame for frame in inside if not _WEB_FRAMEWORKS.search(frame.file))
    return analyze(own).classified.frames


@functools.lru_cache(maxsize=64)
def is_talking_to_client(stack: Stack) -> bool:
    """Whether the request is reading its body, or writing its response."""
    called = itertools.takewhile(lambda frame: frame.origin != "user", stack)
    return any(_TALKS_TO_CLIENT.search(f"{frame.file}:{frame.function}") for frame in called)


@functools.lru_cache(maxsize=64)
def is_in_server(stack: Stack) -> bool:
    return any(_SERVERS.search(f"{frame.file}:{frame.function}") for frame in stack)


@functools.lru_cache(maxsize=4096)
def _tags(file: str, function: str) -> frozenset[str]:
    name = f"{file}:{function};"
    return frozenset(tag for tag, pattern in _PATTERNS.items() if pattern.match(name))


def _activity(
    tags: frozenset[str], called: frozenset[str], in_framework: bool
) -> tuple[Activity, Detail]:
    if "result" in called:
        return "compute", "result"
    if "callback" in tags:
        return "python", "framework" if "keras loop" in called else ""
    if "pipeline" in tags:
        return "input", "setup"
    if "building" in tags:
        return "tracing", ""
    if "graph" in tags:
        return "compute", "graph"
    if "keras step" in tags or ("op" in called and "keras loop" not in called):
        return "compute", "run_eagerly" if tags & {"keras step", "function"} else "eager"
    if "function" in called:
        return "compute", "graph"
    return "python", "framework" if in_framework else ""


def _waits_on(stack: Stack, own: list[int]) -> WaitsOn:
    if stack and stack[0].origin == "other" and _WAITING_IN.search(stack[0].file):
        return "thread" if own and stack[own[0]].uses == "queue" else "other"
    uses = stack[0].uses if stack else ""
    return "sleep" if uses == "sleep" else "other" if uses == "wait" else ""


def _loader(tags_at: list[frozenset[str]], own: list[int]) -> Detail:
    callers = frozenset().union(*tags_at[own[0] :]) if own else frozenset()
    return "" if "building" in callers else next((each for each in _LOADERS if each in callers), "")


def _loops(
    stack: Stack, outermost_own: int, tags_at: list[frozenset[str]]
) -> Iterator[tuple[LoopExtent, bool]]:
    """Each with whether it waits for an item. Those of whatever started the user's code, such as
    a test runner or a notebook's kernel, are left out."""
    for position in reversed(range(len(stack))):
        frame = stack[position]
        if "keras loop" in tags_at[position]:
            yield LoopExtent(frame.file, frame.function), False
        for lines in frame.loops if position <= outermost_own else ():
            is_fetching = lines == frame.loops[-1] and _takes_item(frame, stack[:position])
            yield LoopExtent(frame.file, frame.function, *lines), is_fetching


def _takes_item(frame: Frame, called: Stack) -> bool:
    return frame.is_at_next_item or bool(called and called[-1].is_iterator)
