"""An OpenTelemetry receiver as a destination, configured by the OTEL_EXPORTER_OTLP_* variables.

OpenTelemetry's own exporter cannot mark a series as stale, retries past the job's end, and logs
each attempt to a logger that the program's exporter shares. No provider is made or used.
"""

import contextlib
import gzip
import math
import os
import socket
import ssl
import urllib.parse
import urllib.request
import zlib
from collections.abc import Callable, Mapping
from ipaddress import ip_address, ip_network

import certifi
from google.protobuf.message import DecodeError
from opentelemetry import context
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as service
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.sdk.resources import SERVICE_INSTANCE_ID, SERVICE_NAME, OTELResourceDetector
from opentelemetry.util.re import parse_env_headers

from tfmetrics._runtime import _clock
from tfmetrics._runtime._faults import warn_once
from tfmetrics._runtime._rank import rank
from tfmetrics.exporter.exposition._client import to_client
from tfmetrics.exporter.exposition._page import Collection
from tfmetrics.exporter.outputs import _answers, _otlp_metrics
from tfmetrics.exporter.outputs._answers import Answer
from tfmetrics.exporter.outputs._endpoint import Endpoint
from tfmetrics.exporter.outputs._otlp_metrics import DataPoints
from tfmetrics.exporter.workers._slots import HostSlot, lowest_free

_PATH = "/v1/metrics"

_PROTOBUF = "application/x-protobuf"
_DEFAULT_TIMEOUT_SECONDS = 10
_SHORTEST_KEY = 6  # characters; hiding a shorter header would garble the reason for a failure
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "none": bytes,
    "gzip": gzip.compress,
    "deflate": zlib.compress,
}


class Receiver:
    """Converts each collection to OTLP, and marks the series that have disappeared as stale."""

    def __init__(self, url: str, labels: Mapping[str, str]) -> None:
        self._client = Client(url.removesuffix(_PATH) + _PATH)
        self.shown, self.secrets = self._client.shown, self._client.secrets
        self._disabled = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
        self._started = _wall_time_ns()
        self._current: DataPoints = {}  # what the receiver may hold as current

        # Not Resource.create(), which starts threads that the program's exit would wait for.
        given = OTELResourceDetector().detect().attributes
        # Prometheus makes `job` and `instance` of these two.
        service = given.get(SERVICE_NAME, "tensorflow")
        instance = given.get(SERVICE_INSTANCE_ID, f"{socket.gethostname()}:{os.getpid()}")
        # Workers may inherit one id. A number tells them apart on a host, and the rank elsewhere.
        self._slot = lowest_free(lambda number: HostSlot(number, f"otlp {service} {instance}"))
        if self._slot.number:
            instance = f"{instance}/{self._slot.number}"
        self._resource = {**given, SERVICE_NAME: service, SERVICE_INSTANCE_ID: instance}
        needs_rank = SERVICE_INSTANCE_ID in given and rank() and "rank" not in labels
        self.identity: Mapping[str, str] = {"rank": rank()} if needs_rank else {}

    def send(self, collection: Collection) -> None:
        if self._disabled:
            return
        families = [*map(to_client, collection.own_families())]
        families += collection.appendix.families if collection.appendix else []
        points = _otlp_metrics.points_of(families)
        stale = {series: last.as_stale() for series, last in self._current.items()}
        self._current |= points  # even a request that fails may have arrived
        self._post_even_if_nan_is_refused(stale | points)
        self._current = points

    def close(self) -> None:
        self._slot.release()

    def _post_even_if_nan_is_refused(self, points: DataPoints) -> None:
        """Some receivers refuse a whole request for one NaN, and with it the finding about it."""
        try:
            self._post(points)
        except _answers.Refused as error:
            if isinstance(error, _answers.Busy) or all(p.is_finite() for p in points.values()):
                raise
            self._post({series: point.made_finite() for series, point in points.items()})
            message = f"{self.shown} refuses NaN or infinity, so those values are left out"
            warn_once(f"not finite {self.shown}", message)

    def _post(self, points: DataPoints) -> None:
        request = ExportMetricsServiceRequest()
        of_resource = request.resource_metrics.add()
        of_resource.resource.attributes.extend(_otlp_metrics.attributes(self._resource.items()))
        of_scope = of_resource.scope_metrics.add()
        of_scope.scope.name = "tfmetrics"
        of_scope.metrics.extend(_otlp_metrics.messages(points, self._started, _wall_time_ns()))
        self._client.post(request)


def _wall_time_ns() -> int:
    return int(_clock.wall_time() * 1e9)


class Client:
    """Posts OTLP requests with the configured headers, compression, TLS and proxy."""

    def __init__(self, url: str) -> None:
        """Raises ValueError if a variable is wrong."""
        compression = _setting("COMPRESSION").lower() or "none"
        if compression not in _COMPRESSORS:
            raise ValueError(f"the compression must be one of {', '.join(_COMPRESSORS)}")
        timeout = float(_setting("TIMEOUT") or _DEFAULT_TIMEOUT_SECONDS)
        if not 0 < timeout < math.inf:
            raise ValueError("the timeout must be a number of seconds above 0")
        given = parse_env_headers(_setting("HEADERS"), liberal=True)
        self._compress = _COMPRESSORS[compression]
        self._headers = {name.title(): value for name, value in given.items()}
        self._headers["Content-Type"] = _PROTOBUF
        if compression != "none":
            self._headers["Content-Encoding"] = compression
        self._endpoint = Endpoint(url, timeout, _new_tls, _proxy_for(url))
        self.shown = self._endpoint.shown
        keys = [value.rpartition(" ")[2] for value in given.values()]  # without a `Bearer`
        self.secrets = [*self._endpoint.secrets, *(k for k in keys if len(k) >= _SHORTEST_KEY)]

    def post(self, request: service.ExportMetricsServiceRequest) -> None:
        body = self._compress(request.SerializeToString())
        # As the SDK does, so that a program that traces its requests does not see ours.
        token = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        try:
            answer = self._endpoint.request("POST", "", body, self._headers)
        finally:
            context.detach(token)
        _raise_unless_accepted(answer)


def _new_tls() -> ssl.SSLContext:
    def refuse_passphrase() -> str:  # OpenSSL would ask for one on the job's terminal
        raise ValueError("the client's key must have no passphrase")

    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    authority = _setting("CERTIFICATE") or bundle or certifi.where()
    tls, file = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), authority
    try:
        tls.load_verify_locations(**{"capath" if os.path.isdir(file) else "cafile": file})
        if file := _setting("CLIENT_CERTIFICATE"):
            tls.load_cert_chain(file, _setting("CLIENT_KEY") or None, refuse_passphrase)
    except OSError as error:
        raise OSError(f"cannot use the certificate {file}: {error}") from None
    return tls


def _proxy_for(url: str) -> str | None:
    parts, proxies = urllib.parse.urlsplit(url), urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    for excepted in proxies.get("no", "").split(","):  # urllib knows no 10.0.0.0/8
        with contextlib.suppress(ValueError):
            if ip_address(parts.hostname or "") in ip_network(excepted.strip(), strict=False):
                return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _setting(name: str) -> str:
    general = os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")
    return (os.environ.get(f"OTEL_EXPORTER_OTLP_METRICS_{name}") or general).strip()


def _raise_unless_accepted(answer: Answer) -> None:
    if not answer.content_type.startswith(_PROTOBUF):
        answer.raise_unless_accepted()
        return
    try:
        if answer.status >= 300:
            # The body is a google.rpc.Status, whose fields have the same form as these.
            status = service.ExportMetricsPartialSuccess.FromString(answer.body)
            answer.raise_unless_accepted(status.error_message)
        partial = service.ExportMetricsServiceResponse.FromString(answer.body).partial_success
    except DecodeError:
        answer.raise_unless_accepted()
        raise OSError(f"HTTP {answer.status}, but the response is not valid OTLP") from None
    if rejected := partial.rejected_data_points:
        raise OSError(f"{rejected} points were rejected: {partial.error_message}")
