"""One port for all the workers of a directory: `serve`, and the like beside `run --children`."""

import contextlib
import os
import shutil
import signal
import time
from collections.abc import Iterator

from tfmetrics import _wiring
from tfmetrics._host._faults import describe, say
from tfmetrics._model._errors import AddressError
from tfmetrics.exporter.http import _app, _server, _web_config
from tfmetrics.exporter.options._options import Options
from tfmetrics.exporter.processes import _hub

_ENDINGS = {signal.SIGINT, signal.SIGTERM}
_CLOSE_SECONDS = 3
_LOOK_SECONDS = 0.1  # between two looks at the program


def until_signal(options: Options) -> None:
    with _serving(options, _web_config.load(options.web_config)) as url:
        print(f"Serving {url} for the workers in {options.directory}", flush=True)
        signal.sigwait(_ENDINGS)


def beside_this_process(options: Options, removes_directory: bool) -> None:
    """Returns once another process serves, or has said why it cannot. It ends when this one does.

    That process is no child of this one, whose program may wait for all its children. Nor is it in
    this one's group, so it serves on while the program deals with a Ctrl-C.
    """
    access = _web_config.load(options.web_config)
    program = os.open("/proc/self/stat", os.O_RDONLY)  # unlike a pid, it is never another's
    waiting, ready = os.pipe()
    if (between := os.fork()) == 0:
        try:
            os.setsid()
            if os.fork() == 0:
                _let_go_of_descriptors(but={2, program, ready})
                _accompany(program, ready, options, access, removes_directory)
        finally:
            os._exit(0)
    os.close(ready)
    os.read(waiting, 1)
    with contextlib.suppress(ChildProcessError):  # if SIGCHLD is ignored
        os.waitpid(between, 0)
    os.close(waiting)
    os.close(program)


def _accompany(
    program: int, ready: int, options: Options, access: _web_config.WebConfig, removes: bool
) -> None:
    with contextlib.ExitStack() as stack:
        if removes:
            stack.callback(shutil.rmtree, options.directory, ignore_errors=True)
        try:
            say(f"serving {stack.enter_context(_serving(options, access))}")
        except Exception as error:
            reason = error.strerror if isinstance(error, AddressError) else describe(error)
            say(f"{reason}; the program runs without it")
        os.close(ready)
        while _is_alive(program) and not signal.sigtimedwait(_ENDINGS, _LOOK_SECONDS):
            pass


@contextlib.contextmanager
def _serving(options: Options, access: _web_config.WebConfig) -> Iterator[str]:
    signal.pthread_sigmask(signal.SIG_BLOCK, _ENDINGS)
    hub = _hub.Hub(options.directory, _wiring.comparison(options))
    server = _server.HttpServer(_app.application(hub), options.host, options.port, access)
    server.run_beside(hub.keep_watch())
    yield f"{server.address}/metrics"
    server.stop()
    server.join(time.monotonic() + _CLOSE_SECONDS)


def _let_go_of_descriptors(but: set[int]) -> None:
    """Or a pipe or a socket that the program has closed would stay open."""
    null = os.open(os.devnull, os.O_RDWR)
    for number in set(map(int, os.listdir("/proc/self/fd"))) - but:
        os.dup2(null, number)


def _is_alive(stat_file: int) -> bool:
    try:
        state = os.pread(stat_file, 1024, 0).rpartition(b")")[2].split()[0]
    except ProcessLookupError:
        return False
    return state != b"Z"  # it has ended, and its parent may be waiting for our stderr to close
