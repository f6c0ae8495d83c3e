"""The one object that owns what tfmetrics does in a process: patches, threads, figures, servers."""

import atexit
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

from tfmetrics._instrumentation import _allocations
from tfmetrics._instrumentation._installer import Probes
from tfmetrics._introspection import _exit
from tfmetrics._introspection._exit import SigtermHandler
from tfmetrics._introspection._sudden_exits import SuddenExits
from tfmetrics._runtime import _clock, _faults, _first_use
from tfmetrics._runtime._exec import ExecHook
from tfmetrics._runtime._faults import log_fault, warn_once
from tfmetrics._runtime._fork import Lock, PerProcess, collectors_lock, fork_lock
from tfmetrics._runtime._imports import imported
from tfmetrics._runtime._threads import Threads, main_ident, restore_gc_threshold
from tfmetrics._server import CLOSE_SECONDS, Server
from tfmetrics._types._ending import Ending
from tfmetrics._types._errors import ConfigError
from tfmetrics._watching import Settings, Watcher
from tfmetrics.exporter._process import Periods, RunEnd
from tfmetrics.exporter.options import _options
from tfmetrics.exporter.options._declarations import DECLARED
from tfmetrics.exporter.options._options import Options
from tfmetrics.reader import _devices
from tfmetrics.reader.gpus import _poller
from tfmetrics.reader.profiler import _slot

_SIGTERM_SECONDS = 1.5  # for the last deliveries; whoever sent the signal may soon send SIGKILL
_COLLECTORS_SECONDS, _FORK_SECONDS = 1, 10  # that a fork waits for a collector, and for us


@dataclass
class _ProcessState:
    """What a forked child does not inherit."""

    main_thread: int = field(default_factory=main_ident)
    watcher: Watcher | None = None
    is_stopped: bool = False
    servers: list[Server] = field(default_factory=list)
    at_end: list[Callable[[Ending], None]] = field(default_factory=list)


class Session:
    """Making one starts nothing. A forked child keeps its settings and patches, and no more."""

    def __init__(self, periods: Periods = Periods()) -> None:  # noqa: B008 - immutable
        _faults.is_debugging = _switch("debug")
        is_disabled = _switch("disable")
        is_passive = is_disabled or _switch("passive")
        self.settings = Settings(is_disabled, is_passive, reports_keras=_switch("keras"))
        self.periods = periods
        self.threads, self.probes = Threads(), Probes()
        self.sigterm_handler = SigtermHandler(self._on_sigterm)
        self.exec_hook = ExecHook()
        self.in_forked_child: Callable[[], None] | None = None
        self.lock = Lock()  # held while anything is started or stopped
        self._exit_status = _exit.ExitStatus()
        self._sudden_exits = SuddenExits(lambda ending: self._end(ending, CLOSE_SECONDS))
        self._state = PerProcess(_ProcessState).get
        self._state()

    @property
    def servers(self) -> list[Server]:
        return self._state().servers.copy()

    @property
    def is_stopped(self) -> bool:
        """From `stop` until the program asks for anything to be measured again."""
        return self._state().is_stopped

    def may_start(self) -> bool:
        """uWSGI's master forks without the GIL. If a thread held it then, the worker would hang."""
        if imported("uwsgi").get("masterpid", int)() == os.getpid():
            warn_once(
                "uwsgi",
                "not started in uWSGI's master process, where a thread could hang new workers. "
                "Use --lazy-apps, or call tfmetrics.start() in a postfork hook.",
            )
            return False
        return not self.settings.is_disabled

    def watcher(self) -> Watcher:
        """This process's figures. Asking for them starts nothing."""
        state = self._state()
        if state.watcher is None:
            with fork_lock:  # also the lock among threads
                state.watcher = state.watcher or Watcher(
                    self.settings, self.probes, self.threads, state.main_thread
                )
        return state.watcher

    def watch(self) -> Watcher:
        """Starts to measure, unless that is under way or tfmetrics is disabled."""
        if _first_use.is_awaited:
            _first_use.report()
        watcher = self.watcher()
        if not watcher.is_running and self.may_start():
            with self.lock:
                if not watcher.is_running:
                    self._state().is_stopped = False
                    self.install_probes()
                    watcher.start(self.periods.monitor)
        return watcher

    def watch_unless_stopped(self) -> Watcher:
        """For a reader, which must not undo `stop`."""
        return self.watcher() if self.is_stopped else self.watch()

    def install_probes(self) -> None:
        try:
            if not self.settings.is_passive and sys.platform == "linux":
                self.probes.install()
        except Exception as error:
            log_fault("probes", "cannot install the probes", error)

    def configure(
        self,
        *,
        passive: bool = False,
        keras: bool | None = None,
        profile: bool = False,
        trace_memory: bool = False,
    ) -> None:
        """`passive`, `profile` and `trace_memory` stay on for the rest of the process's life."""
        with self.lock:
            self.settings.is_passive |= passive
            if keras is not None:
                self.settings.reports_keras = keras
            self.settings.wants_profiles |= profile
            self.settings.traces_memory |= trace_memory
            if watcher := self._state().watcher:
                watcher.apply_settings()
            if passive:
                self._remove_patches()

    def watch_exit_status(self, is_worker: bool = False) -> None:
        """Only a worker's `os._exit` is routine. Any other program calls it to end at once."""
        if not self.settings.is_passive:
            self._exit_status.install()
            self._sudden_exits.watch_uvicorn()
            if is_worker or self.settings.are_children_watched:
                self._sudden_exits.watch_os_exit()

    def add_server(self, options: Options, end: RunEnd) -> Server:
        """It is closed when the process ends. The caller opens its outputs."""
        server = Server(options, end, close=self._close_server)
        self._state().servers.append(server)
        return server

    def at_end(self, callback: Callable[[Ending], None]) -> None:
        """Has it called when this process ends, after the last deliveries."""
        self._state().at_end.append(callback)

    def stop(self) -> None:
        """Closes the servers, ends the threads and removes every patch. The figures are kept."""
        state, deadline = self._state(), _clock.monotonic() + CLOSE_SECONDS
        _first_use.call_back(None)
        with self.lock:
            self._stop_servers(state.servers, _exit.at_close(), deadline)
            state.servers.clear()
            state.is_stopped, self.in_forked_child = True, None
            if state.watcher:
                state.watcher.stop()
            self._remove_patches()
            self.sigterm_handler.remove()
        self.threads.close(deadline)

    def before_fork(self) -> None:
        _devices.initialised_context()  # so that the child knows whether it has inherited one
        _slot.close_and_lock()  # a child would profile for ever, with nobody to stop it
        collectors_lock.acquire(_COLLECTORS_SECONDS)
        fork_lock.acquire(_FORK_SECONDS)
        _allocations.cancel()

    def after_fork_in_parent(self) -> None:
        fork_lock.release()
        collectors_lock.release()
        _slot.lock.release()

    def after_fork_in_child(self) -> None:
        self._state()  # in the thread that is now the main one
        restore_gc_threshold()
        _poller.renew_nvml_lock()
        _first_use.call_back(None)
        self.sigterm_handler.remove()
        if self.in_forked_child:
            self.in_forked_child()

    def at_exit(self, is_called_by_program: bool) -> None:
        """A program that runs the exit functions itself then leaves with a status of its own."""
        ending = _exit.at_close() if is_called_by_program else _exit.at_exit(self._exit_status)
        self._end(ending, CLOSE_SECONDS)

    def _on_sigterm(self) -> None:
        # A signal that arrives during os.fork() is handled while this thread has the fork's locks.
        self.after_fork_in_parent()
        self._end(_exit.by_sigterm(), _SIGTERM_SECONDS)

    def _end(self, ending: Ending, seconds: float) -> None:
        """Every wait in here has a timeout. A forked child finds nothing of its parent's to end."""
        state, Lock.timeout = self._state(), seconds
        try:
            if state.watcher:
                # A thread that comes back from the profiler while Python shuts down aborts it.
                state.watcher.profiler.close()
            _allocations.cancel()
            self._stop_servers(state.servers, ending, _clock.monotonic() + seconds)
            while state.at_end:
                state.at_end.pop()(ending)
        except Exception as error:
            log_fault("exit", "cannot finish the last delivery and the summary", error)
        finally:
            state.servers.clear()
            Lock.timeout = -1

    def _close_server(self, server: Server) -> None:
        servers = self._state().servers
        with self.lock:
            if server in servers:  # or else it is closed already, or a parent process's
                try:
                    deadline = _clock.monotonic() + CLOSE_SECONDS
                    self._stop_servers([server], _exit.at_close(), deadline)
                finally:
                    servers.remove(server)

    def _stop_servers(self, servers: list[Server], ending: Ending, deadline: float) -> None:
        """They stay listed meanwhile, so that their mutes hold for the last delivery."""
        if servers and (watcher := self._state().watcher):
            watcher.catch_up()
        for server in servers:
            server._stop(ending)
        for server in servers:
            server._join(deadline)

    def _remove_patches(self) -> None:
        self.probes.remove()
        _allocations.cancel()
        self._exit_status.remove()
        self._sudden_exits.remove()
        self.exec_hook.remove()


def _switch(name: str) -> bool:
    """A wrong value must not fail whichever call of the program's happens to come first."""
    try:
        return bool(_options.from_environment(name))
    except ConfigError as error:
        is_on = bool(DECLARED[name].default)
        warn_once(name, f"{error}; it counts as {'on' if is_on else 'off'}")
        return is_on


_current: Session | None = None


def current() -> Session:
    """This process's session. The first call makes it, and registers the fork and exit hooks."""
    global _current
    if _current is None:
        with fork_lock:  # also the lock among threads
            if _current is None:
                _current = Session()
                _register_hooks()
    return _current


def _register_hooks() -> None:
    if current().settings.is_disabled:
        return
    atexit.register(lambda: current().at_exit(sys._getframe().f_back is not None))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lambda: current().before_fork(),
            after_in_parent=lambda: current().after_fork_in_parent(),
            after_in_child=lambda: current().after_fork_in_child(),
        )
