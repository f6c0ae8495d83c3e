"""The output that pushes to a Pushgateway."""

import base64
import socket
import urllib.parse
from collections.abc import Mapping

from tfmetrics._runtime._rank import rank
from tfmetrics.exporter._process import Process
from tfmetrics.exporter.exposition._page import Collection
from tfmetrics.exporter.exposition._text import Format
from tfmetrics.exporter.options._options import Options
from tfmetrics.exporter.outputs._delivery import Delivery
from tfmetrics.exporter.outputs._endpoint import Endpoint
from tfmetrics.exporter.workers._slots import HostSlot, lowest_free

TIMEOUT_SECONDS = 5


def start(options: Options, process: Process) -> Delivery:
    gateway = Gateway(options.push, options.push_job, options.push_group)
    return Delivery("push", gateway, options, process, gateway.secrets)


class Gateway:
    """One group of a Pushgateway, with a `process` label that no other live process has."""

    def __init__(self, url: str, job: str, group: Mapping[str, str]) -> None:
        self._endpoint = Endpoint(url, TIMEOUT_SECONDS)
        self.shown, self.secrets = self._endpoint.shown, self._endpoint.secrets
        self.identity: Mapping[str, str] = {}  # the gateway adds the group's labels itself

        labels = {"instance": socket.gethostname()}
        if rank():
            labels["rank"] = rank()
        pairs = [("job", job), *sorted({**labels, **group}.items())]
        path = "/metrics" + "".join(_segment(*pair) for pair in pairs)
        # Not keyed on the gateway's host, which two processes may spell differently.
        place = urllib.parse.urlsplit(url).path + path
        self._slot = lowest_free(lambda number: HostSlot(number, place))
        self._path = path + _segment("process", str(self._slot.number))

    def send(self, collection: Collection) -> None:
        headers = {"Content-Type": Format.TEXT.value}
        answer = self._endpoint.request("PUT", self._path, collection.text(), headers)
        answer.raise_unless_accepted()

    def close(self) -> None:
        self._slot.release()


def _segment(name: str, value: str) -> str:
    # Always base64: a value may be empty, or hold a slash.
    return f"/{name}@base64/{base64.urlsafe_b64encode(value.encode()).decode() or '='}"
