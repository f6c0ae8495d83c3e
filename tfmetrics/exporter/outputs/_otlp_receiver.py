"""An OpenTelemetry receiver as a destination. No provider is made, and none of the host's used."""

import os
import socket
from collections.abc import Mapping

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.sdk.resources import SERVICE_INSTANCE_ID, SERVICE_NAME, OTELResourceDetector

from tfmetrics._host import _clock
from tfmetrics._host._faults import warn_once
from tfmetrics._host._rank import rank
from tfmetrics.exporter.exposition._client import to_client
from tfmetrics.exporter.exposition._page import Collection
from tfmetrics.exporter.outputs import _answers, _otlp_metrics
from tfmetrics.exporter.outputs._otlp_client import Client
from tfmetrics.exporter.outputs._otlp_metrics import Points
from tfmetrics.exporter.processes._slots import HostSlot, lowest_free

_PATH = "/v1/metrics"


class Receiver:
    def __init__(self, url: str, labels: Mapping[str, str]) -> None:
        self._client = Client(url.removesuffix(_PATH) + _PATH)
        self.shown, self.secrets = self._client.shown, self._client.secrets
        self._disabled = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
        self._started = _wall_time_ns()
        self._current: Points = {}  # what the receiver may hold as current

        # Not Resource.create(), which starts threads that the host's exit would wait for.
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
        gone = {series: last.as_gone() for series, last in self._current.items()}
        self._current |= points  # even a request that fails may have arrived
        self._post_even_if_nan_is_refused(gone | points)
        self._current = points

    def close(self) -> None:
        self._slot.release()

    def _post_even_if_nan_is_refused(self, points: Points) -> None:
        """Some receivers refuse a whole request for one NaN, and with it the finding about it."""
        try:
            self._post(points)
        except _answers.Refused as error:
            if isinstance(error, _answers.Busy) or all(p.is_finite() for p in points.values()):
                raise
            self._post({series: point.made_finite() for series, point in points.items()})
            message = f"{self.shown} refuses NaN or infinity, so it gets no value for those"
            warn_once(f"not finite {self.shown}", message)

    def _post(self, points: Points) -> None:
        request = ExportMetricsServiceRequest()
        of_resource = request.resource_metrics.add()
        of_resource.resource.attributes.extend(_otlp_metrics.attributes(self._resource.items()))
        of_scope = of_resource.scope_metrics.add()
        of_scope.scope.name = "tfmetrics"
        of_scope.metrics.extend(_otlp_metrics.messages(points, self._started, _wall_time_ns()))
        self._client.post(request)


def _wall_time_ns() -> int:
    return int(_clock.wall_time() * 1e9)
