"""The handle that `start` returns, which owns the outputs of that call."""

from collections.abc import Callable, Mapping
from typing import Any

from tfmetrics._runtime import _clock
from tfmetrics._runtime._faults import debug, say
from tfmetrics._types._ending import Ending
from tfmetrics._types._errors import Error
from tfmetrics.exporter._process import RunEnd
from tfmetrics.exporter.options._options import Options
from tfmetrics.exporter.outputs import Running

CLOSE_SECONDS = 3


def addresses(metrics_url: str) -> str:
    """Both addresses of a server, for the line that a command prints when it starts."""
    return f"{metrics_url} and the status page at {metrics_url.removesuffix('metrics')}"


class Server:
    """A running exporter, returned by `start`. `url` and `port` are None if no port is open."""

    def __init__(self, options: Options, end: RunEnd, close: Callable[["Server"], None]) -> None:
        self.url: str | None = None
        self.port: int | None = None
        self._options, self._end, self._close = options, end, close
        self._yields_port = False  # true if `run` or autostart opened the port
        self._outputs: dict[str, Any] = {}

    def close(self) -> None:
        """Update the outputs once more, and stop.

        This takes a few seconds at most, and happens automatically at exit.
        """
        self._close(self)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<tfmetrics.Server {self.url or 'without a port'}>"

    def _open(
        self,
        outputs: Mapping[str, Callable[[], Running]],
        on_error: Callable[[Error], None] | None = None,
    ) -> None:
        """Starts each output. If `on_error` returns, the failed output is skipped."""
        for name, start in outputs.items():
            try:
                self._outputs[name] = start()
                debug(f"started the output {name!r}")
            except Error as error:
                if on_error is None:
                    raise
                on_error(error)
        if listening := self._outputs.get("port"):
            self.url, self.port = f"{listening.address}/metrics", listening.port

    def _stop(self, ending: Ending) -> None:
        """Asks each output to begin its last delivery."""
        self._end.ending = ending
        for output in self._outputs.values():
            output.stop()

    def _join(self, deadline: float) -> None:
        for output in self._outputs.values():
            output.join(deadline)

    def _give_up_port(self) -> None:
        """Closes the port. The other outputs keep running."""
        say(f"the program's own start() takes over port {self.port}, with its own options")
        self.url = self.port = None
        self._outputs["port"].stop()
        self._outputs["port"].join(_clock.monotonic() + CLOSE_SECONDS)
