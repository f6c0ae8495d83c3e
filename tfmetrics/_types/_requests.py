"""The data about a service's requests: each single one, samples of them, and totals by route."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from tfmetrics._types._durations import DurationCounts
from tfmetrics._types._events import Event, NoSubject, Stack, StackSample
from tfmetrics._types._findings import Location
from tfmetrics._types._mappings import FrozenDict

RequestState: TypeAlias = Literal[
    "python",
    "waiting",
    "blocking",  # a wait in the thread of an event loop
    "client",  # a wait for the client to send or to read
    "gil",  # a wait for a background thread that holds it, whose stack is given
    "gil in model",
]
# The seconds that samples have found in each state at each stack of user code, outermost first.
StateSeconds: TypeAlias = Mapping[tuple[RequestState, tuple[Location, ...]], float]

UNMATCHED = "__unmatched__"  # the route of a request that no handler takes
_GRPC_SERVER_ERRORS = {
    "UNKNOWN",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNIMPLEMENTED",
    "DEADLINE_EXCEEDED",
    "RESOURCE_EXHAUSTED",
}


def is_server_error(route: str, status: str) -> bool:
    """A call of a gRPC method that does not exist is the client's error, like a 404."""
    if route == UNMATCHED and status == "UNIMPLEMENTED":
        return False
    return status.startswith("5") or status in _GRPC_SERVER_ERRORS


class Handling(NamedTuple):
    """Where a request went, and how it ended."""

    route: str
    status: str  # an HTTP status code, or the name of a gRPC one
    handler: Location | None = None
    exception: str = ""  # the class of the one that caused a server error
    raised_at: Location | None = None


@dataclass(frozen=True, slots=True)
class ServerError:
    """How a request failed."""

    status: str
    exception: str  # its class, or "" if the handler returned the status itself
    location: Location | None  # the line that raised, or else the handler


class FinishedRequest(NamedTuple):
    """One request. Its times are in seconds, and `model`, `python` and `queue` do not overlap."""

    handling: Handling | None  # None for one that does not count, such as a scrape of our own
    seconds: float = 0.0
    model: float = 0.0
    python: float = 0.0  # CPU time outside the model
    queue: float = 0.0  # until the server took it, and until a pool had a free thread
    on_loop: float = 0.0  # the part of `model` and `python` that ran in an event loop's thread
    is_queue_seen: bool = True


class RequestSample(NamedTuple):
    """What one request in progress is doing, unless it is running the model."""

    route: str
    state: RequestState
    stack: Stack
    seconds: float  # the request time that the sample represents
    age: float  # 0 if its response has begun, since a stream may last for any time


class RequestStarted(Event[NoSubject]):
    """A web framework or a gRPC server has been handed a request."""


class RequestEnded(Event[FinishedRequest]):
    """The last part of a response is about to be sent."""


class RequestsSampled(Event[tuple[RequestSample, ...]]):
    """The sampler has looked at the requests in progress."""


class GilHolderSampled(Event[StackSample]):
    """The sampler has had to wait for the GIL, while a thread that serves no requests was busy."""


class RouteCount(NamedTuple):
    """Running totals for the completed requests of one route. See FinishedRequest for the parts."""

    route: str
    requests: int = 0
    errors: int = 0
    seconds: float = 0.0
    model: float = 0.0
    python: float = 0.0
    waiting: float = 0.0  # all other time, including `queue`
    queue: float = 0.0
    on_loop: float = 0.0
    durations: DurationCounts = FrozenDict()
    samples: StateSeconds = FrozenDict()
    first_began: float = 0.0
    last_ended: float = 0.0
    handler: Location | None = None
    latest_error: ServerError | None = None
    # The age and the line of the oldest unanswered request, if it is outside the model.
    oldest_seconds: float = 0.0
    oldest_at: Location | None = None

    @property
    def time(self) -> dict[str, float]:
        return {"model": self.model, "python": self.python, "waiting": self.waiting}
