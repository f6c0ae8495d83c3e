"""Serves a listening socket from an event loop of its own, which has a thread while it is busy."""

import _socket
import asyncio
import contextlib
import logging
import select
import selectors
import socket
import ssl
import weakref
from collections.abc import Callable, Coroutine
from typing import Any

from tfmetrics._host import _fork, _unpatched
from tfmetrics._host._descriptors import LostError, Socket
from tfmetrics._host._faults import describe, warn_once
from tfmetrics._host._repeating import FOREVER, Wait, repeat, wait_for_events
from tfmetrics._host._threads import join_by

MAX_CONNECTIONS = 64
IDLE_SECONDS = 10
_LINGER_SECONDS = 0.2  # of quiet before the thread ends; long enough to see a request through
_POLL_FLAGS = {
    selectors.EVENT_READ: select.POLLIN,
    selectors.EVENT_WRITE: select.POLLOUT,
    selectors.EVENT_READ | selectors.EVENT_WRITE: select.POLLIN | select.POLLOUT,
}


class Listener(Socket):
    """Caps its connections, and keeps them from forked children. Make it under _fork.postponed."""

    def __init__(self, bound: socket.socket, refusal: bytes = b"") -> None:
        super().__init__(bound.detach())
        self._refusal = refusal
        self._accepted: weakref.WeakSet[Socket] = weakref.WeakSet()

    def connections(self) -> list[Socket]:
        return [connection for connection in self._accepted if connection.fileno() != -1]

    def accept(self) -> tuple[socket.socket, Any]:
        with _fork.postponed:
            number, address = self._accept()
            connection = Socket(number)
        if len(self.connections()) < MAX_CONNECTIONS:
            self._accepted.add(connection)
            return connection, address
        with connection, contextlib.suppress(OSError):
            connection.setblocking(False)
            connection.send(self._refusal)
            connection.recv(65536)  # closing over an unread request would reset the connection
        raise ConnectionAbortedError  # to asyncio, a client that left


# PollSelector's own base, since eventlet removes that class.
class _Selector(selectors._PollLikeSelector):
    """poll() has no descriptor. A forked child would share an epoll with its parent."""

    _selector_cls = _unpatched.poll
    _EVENT_READ, _EVENT_WRITE = select.POLLIN, select.POLLOUT

    def __init__(self, on_quiet: Callable[[], None]) -> None:
        super().__init__()
        self._on_quiet = on_quiet
        self._seconds_left = FOREVER

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        """Returns early from a long wait."""
        if timeout is not None and timeout <= _LINGER_SECONDS:
            return super().select(timeout)
        if not (ready := super().select(_LINGER_SECONDS)):
            self._seconds_left = FOREVER if timeout is None else timeout - _LINGER_SECONDS
            self._on_quiet()
        return ready

    def rest_of_wait(self) -> Wait:
        events = {key.fd: _POLL_FLAGS[key.events] for key in self.get_map().values()}
        return wait_for_events(events, self._seconds_left)


class _Loop(asyncio.SelectorEventLoop):
    """asyncio's loop, woken through a pair of our own sockets."""

    def __init__(self) -> None:
        ours = _unpatched.get_ident()

        def is_the_hosts(record: logging.LogRecord) -> bool:
            return _unpatched.get_ident() != ours

        self.selector = _Selector(on_quiet=self.stop)
        # A new loop names its selector in the host's log.
        logging.getLogger("asyncio").addFilter(is_the_hosts)
        try:
            super().__init__(self.selector)
        finally:
            logging.getLogger("asyncio").removeFilter(is_the_hosts)
        self.set_debug(False)
        self.add_reader(self._ssock, self._wake)

    def _make_self_pipe(self) -> None:
        with _fork.postponed:
            self._ssock, self._csock = (Socket(end.detach()) for end in _socket.socketpair())
        self._ssock.setblocking(False)
        self._csock.setblocking(False)

    def _wake(self) -> None:
        with contextlib.suppress(BlockingIOError):
            if not self._ssock.recv(4096):  # the other end is closed
                raise LostError(self._ssock.fileno())

    def _close_self_pipe(self) -> None:
        self._ssock.close()
        self._csock.close()


class Service:
    def __init__(
        self,
        name: str,
        listener: Listener,
        protocol: Callable[[], asyncio.Protocol],
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._listener = listener
        self._protocol = protocol
        self._tls = tls
        self._loop = _Loop()
        self._loop.set_exception_handler(self._report)
        self._stopping = asyncio.Event()
        self._serving: asyncio.Task[None] | None = None
        self._thread = repeat(name, self._run_until_quiet)

    def run_beside(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs `work` in this service's loop, until it stops."""
        self._beside = asyncio.run_coroutine_threadsafe(work, self._loop)

    def stop(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has ended by a fault
            self._loop.call_soon_threadsafe(self._stopping.set)

    def join(self, deadline: float) -> None:
        join_by(self._thread, deadline)

    def is_serving(self) -> bool:
        return self._listener.is_ours()

    def _run_until_quiet(self) -> Wait | None:
        try:
            if self._serving is None:
                self._serving = self._loop.create_task(self._serve())
                self._serving.add_done_callback(lambda _: self._loop.stop())
            self._loop.run_forever()
            if not self._serving.done():
                return self._loop.selector.rest_of_wait()
            self._serving.result()
        except Exception as error:
            warn_once("service", f"serving has stopped: {describe(error)}")
        self._listener.close()
        self._loop.close()
        return None

    async def _listen(self) -> asyncio.Server:
        return await self._loop.create_server(
            self._protocol,
            sock=self._listener,
            ssl=self._tls,
            ssl_handshake_timeout=IDLE_SECONDS if self._tls else None,
        )

    async def _serve(self) -> None:
        self._server = await self._listen()
        await self._until_stopped()
        self._loop.remove_reader(self._listener)
        # Each transport sees its socket end, and closes it the usual way.
        while (
            connections := [each for each in self._listener.connections() if each.is_ours()]
        ) or len(asyncio.all_tasks()) > 1:
            for connection in connections:
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
            await asyncio.sleep(0.001)
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
        self._server.close()

    async def _until_stopped(self) -> None:
        await self._stopping.wait()

    def _report(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if isinstance(error, LostError):
            loop.remove_reader(error.number)
            self._stopping.set()
            warn_once(
                "lost descriptor",
                f"serving has stopped: {error.strerror}. Call tfmetrics.start() after it does so.",
            )
        else:
            warn_once("event loop", f"{context['message']}: {describe(error) if error else ''}")
