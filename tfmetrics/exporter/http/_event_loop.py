"""A private asyncio loop that serves a listening socket in one of our threads."""

import _socket
import asyncio
import errno
import logging
import select
import selectors
import socket
import struct
import weakref
from collections.abc import Mapping
from typing import Any

from tfmetrics import _native
from tfmetrics._runtime import _clock, _unpatched
from tfmetrics._runtime._descriptors import Socket
from tfmetrics._runtime._faults import ignoring, log_fault, warn_once
from tfmetrics._runtime._fork import fork_lock
from tfmetrics._runtime._threads import Threads, block_on

MAX_CONNECTIONS = 64
IDLE_SECONDS = 10

_POLLFD = struct.Struct("ihh")
_POLL_FLAGS = {selectors.EVENT_READ: select.POLLIN, selectors.EVENT_WRITE: select.POLLOUT}


class Listener(Socket):
    """A listening socket that limits its connections. Create it while holding `fork_lock`."""

    def __init__(self, bound: socket.socket, refusal: bytes = b"") -> None:
        """A client past the limit is sent `refusal`."""
        super().__init__(bound.detach())
        self._refusal = refusal
        self._accepted: weakref.WeakSet[Socket] = weakref.WeakSet()

    def connections(self) -> list[Socket]:
        return [connection for connection in self._accepted if connection.fileno() != -1]

    def accept(self) -> tuple[socket.socket, Any]:
        with fork_lock:
            number, address = self._accept()  # type: ignore[attr-defined]  # accept() without its socket
            connection = Socket(number)
        if len(self.connections()) < MAX_CONNECTIONS:
            self._accepted.add(connection)
            return connection, address
        with connection, ignoring(OSError):
            connection.setblocking(False)
            connection.send(self._refusal)
            connection.recv(65536)  # closing over an unread request would reset the connection
        raise ConnectionAbortedError  # asyncio treats this as a client that disconnected


class _Selector(selectors.BaseSelector):
    """A selector that waits through `block_on`. It avoids epoll, which a fork would share."""

    def __init__(self) -> None:
        self._keys: dict[Any, selectors.SelectorKey] = {}  # asyncio registers only numbers

    def register(self, fileobj: Any, events: int, data: Any = None) -> selectors.SelectorKey:
        self._keys[fileobj] = key = selectors.SelectorKey(fileobj, fileobj, events, data)
        return key

    def unregister(self, fileobj: Any) -> selectors.SelectorKey:
        return self._keys.pop(fileobj)

    def get_map(self) -> Mapping[Any, selectors.SelectorKey]:
        return self._keys

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        keys, pollfds = list(self._keys.values()), bytearray()
        for key in keys:
            flags = sum(flag for event, flag in _POLL_FLAGS.items() if key.events & event)
            pollfds += _POLLFD.pack(key.fd, flags, 0)
        block_on(_native.poll, pollfds, -1 if timeout is None else int(timeout * 1000 + 0.999))
        ready = []
        for key, (_, _, flags) in zip(keys, _POLLFD.iter_unpack(pollfds), strict=True):
            # An error or a hang-up wakes both the reader and the writer.
            readable = selectors.EVENT_READ if flags & ~select.POLLOUT else 0
            writable = selectors.EVENT_WRITE if flags & ~select.POLLIN else 0
            if events := (readable | writable) & key.events:
                ready.append((key, events))
        return ready


class _EventLoop(asyncio.SelectorEventLoop):
    """asyncio's loop, with our clock and our descriptors."""

    def __init__(self) -> None:
        ours = _unpatched.get_ident()

        def is_the_programs(record: logging.LogRecord) -> bool:
            return _unpatched.get_ident() != ours

        # A new loop would name its selector in the program's debug log.
        logging.getLogger("asyncio").addFilter(is_the_programs)
        try:
            super().__init__(_Selector())
        finally:
            logging.getLogger("asyncio").removeFilter(is_the_programs)
        self.set_debug(False)
        self.add_reader(self._ssock.fileno(), self._ssock.recv, 4096)

    def time(self) -> float:
        return _clock.monotonic()

    async def create_server(self, *args: Any, **options: Any) -> asyncio.Server:
        if options.get("ssl"):  # uvicorn has no setting for this
            options["ssl_handshake_timeout"] = IDLE_SECONDS
        return await super().create_server(*args, **options)

    def _make_self_pipe(self) -> None:
        """Overridden because asyncio has no public way to give its wake-up sockets high numbers."""
        with fork_lock:
            self._ssock, self._csock = (Socket(end.detach()) for end in _socket.socketpair())
        self._ssock.setblocking(False)
        self._csock.setblocking(False)


class Service:
    """Runs a loop in a thread until it is stopped. Subclasses implement `_serve`."""

    def __init__(self, name: str, listener: Listener | None, threads: Threads) -> None:
        self._listener = listener
        self._loop = _EventLoop()
        self._loop.set_exception_handler(self._report)
        self._stopping = asyncio.Event()
        self._ended = threads.run(name, self._run)

    def stop(self) -> None:
        with ignoring(RuntimeError):  # the loop has ended
            self._loop.call_soon_threadsafe(self._stopping.set)

    def join(self, deadline: float) -> None:
        self._ended.wait_until(deadline)

    async def _serve(self) -> None:
        """Returns once `_stopping` is set, with the listener closed."""
        raise NotImplementedError

    def _run(self) -> None:
        try:
            self._loop.run_until_complete(self._serve_and_disconnect())
        except Exception as error:
            log_fault("service", "serving has stopped", error)
            return  # close nothing, because the program may have reused the descriptors
        if self._listener:
            self._listener.close()
        self._loop.close()

    async def _serve_and_disconnect(self) -> None:
        await self._serve()
        # Each transport sees its socket end, and closes it the usual way.
        while (connections := self._connections()) or len(asyncio.all_tasks()) > 1:
            for connection in connections:
                with ignoring(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
            await asyncio.sleep(0.001)
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()

    def _connections(self) -> list[Socket]:
        return self._listener.connections() if self._listener else []

    def _report(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if isinstance(error, OSError) and error.errno in (errno.EBADF, errno.ENOTSOCK):
            warn_once("service", "serving has stopped: the program has closed its socket")
            loop.stop()  # otherwise it would spin on the closed descriptor
        elif error:
            log_fault("event loop", context["message"], error)
        else:
            warn_once("event loop", context["message"])
