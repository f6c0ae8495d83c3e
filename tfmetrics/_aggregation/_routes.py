"""Counts and times a service's requests, by route."""

from tfmetrics._aggregation._breakdown import Bucket, Correction, TimeBreakdown
from tfmetrics._aggregation._classification import SampleLog
from tfmetrics._aggregation._distribution import Latencies
from tfmetrics._aggregation._stack_analysis import is_talking_to_client, request_frames
from tfmetrics._types import _paths
from tfmetrics._types._findings import Location
from tfmetrics._types._mappings import put_latest
from tfmetrics._types._observations import Activity, ClassifiedSample
from tfmetrics._types._requests import (
    FinishedRequest,
    GilHolderSampled,
    Handling,
    RequestEnded,
    RequestSample,
    RequestsSampled,
    RequestStarted,
    RequestState,
    RouteCount,
    ServerError,
    is_server_error,
)
from tfmetrics._types._snapshot import Cells, Metric, MetricKind

_MOST_ROUTES = 100  # each has about 80 series, and later ones share those of _OVERFLOW
_MOST_STATUSES, _MOST_STACKS = 30, 50  # of one route
_OVERFLOW = "__overflow__"
_MOVABLE_SECONDS = 2  # the time breakdown is corrected only this far back, or for one request

_REQUESTS_HELP = "Requests that have ended. The status is the HTTP or gRPC status code."
_DURATION_HELP = "The duration of a request, including its wait in the server's queue."
_TIME_HELP = "The duration of requests, split into model, python and waiting."
_IN_PROGRESS_HELP = "Requests in progress."


class _Route:
    """The requests of one route."""

    def __init__(self, name: str, now: float) -> None:
        self.name, self.first_began, self.last_ended = name, now, now
        self.statuses: dict[str, int] = {}
        self.durations = Latencies()
        self.model = self.python = self.waiting = self.queue = self.on_loop = 0.0
        self.samples: dict[tuple[RequestState, tuple[Location, ...]], float] = {}
        self.handling: Handling | None = None  # of the latest request
        self.latest_error: ServerError | None = None
        self.oldest: RequestSample | None = None

    def add(self, now: float, request: FinishedRequest, handling: Handling) -> None:
        status, statuses = handling.status, self.statuses
        if not statuses:  # Prometheus misses the first increase of a series that starts above 0
            statuses["500" if status.isdigit() else "UNKNOWN"] = 0
            self.first_began = now - request.seconds
        if status not in statuses and len(statuses) >= _MOST_STATUSES:
            status = f"{status[0]}xx"
        statuses[status] = statuses.get(status, 0) + 1
        self.durations.add(request.seconds)
        self.model += request.model
        self.python += request.python
        self.waiting += max(0.0, request.seconds - request.model - request.python)
        self.queue += request.queue
        self.on_loop += request.on_loop
        self.last_ended, self.handling = now, handling
        if is_server_error(handling.route, status):
            location = handling.raised_at or handling.handler
            self.latest_error = ServerError(status, handling.exception, location)

    def add_sample(self, sample: RequestSample, frames: tuple[Location, ...]) -> None:
        key = sample.state, frames
        if key not in self.samples and len(self.samples) >= _MOST_STACKS:
            least = min(filter(lambda each: each[1], self.samples), key=self.samples.__getitem__)
            unplaced = least[0], ()
            self.samples[unplaced] = self.samples.get(unplaced, 0.0) + self.samples.pop(least)
        self.samples[key] = self.samples.get(key, 0.0) + sample.seconds
        if sample.age > (self.oldest.age if self.oldest else 0):
            self.oldest = sample

    def forget_oldest(self) -> None:
        self.oldest = None

    def count(self) -> RouteCount:
        errors = (n for status, n in self.statuses.items() if is_server_error(self.name, status))
        waits_at = request_frames(self.oldest.stack) if self.oldest else ()
        return RouteCount(
            self.name,
            requests=sum(self.statuses.values()),
            errors=sum(errors),
            seconds=self.durations.sum,
            model=self.model,
            python=self.python,
            waiting=self.waiting,
            queue=self.queue,
            on_loop=self.on_loop,
            durations=self.durations.counts(),
            samples=self.samples.copy(),
            first_began=self.first_began,
            last_ended=self.last_ended,
            handler=self.handling.handler if self.handling else None,
            latest_error=self.latest_error,
            oldest_seconds=self.oldest.age if self.oldest else 0.0,
            oldest_at=waits_at[-1] if waits_at else None,
        )


class Routes:
    """The requests of all routes, in a bounded number of series."""

    def __init__(self, breakdown: TimeBreakdown, log: SampleLog) -> None:
        self._breakdown, self._log = breakdown, log
        self._routes: dict[str, _Route] = {}
        self._with_oldest: list[_Route] = []  # those in the latest sample
        self.in_progress = self.ended = 0
        self.is_queue_unseen = False  # for the latest request
        self.moved_from_compute = 0.0
        self.gil_holders: dict[Location, float] = {}  # seconds, by a background thread's line
        # How far each bucket of the breakdown had grown when its time was last counted as used.
        self._used_until: dict[Bucket, float] = {"request": 0.0, "compute": 0.0}

    @property
    def has_any(self) -> bool:
        return bool(self.ended or self.in_progress)

    def started(self, now: float, event: RequestStarted) -> None:
        self.in_progress += 1

    def finished(self, now: float, event: RequestEnded) -> None:
        request = event.subject
        self.in_progress = max(0, self.in_progress - 1)
        if not self.in_progress:
            self._forget_oldest()
        if handling := request.handling:
            self.ended += 1
            self.is_queue_unseen = not request.is_queue_seen
            self._route(handling.route, now).add(now, request, handling)

    def move_python_time(self, request: FinishedRequest) -> None:
        """Until a request ends, its Python counts as input, or as another thread's compute."""
        rest = request.python - self._move("request", "input", request.python, request.seconds)
        if rest > 0:
            self.moved_from_compute += self._move("compute", "compute", rest, request.seconds)

    def sampled(self, now: float, event: RequestsSampled, is_main_work: bool) -> None:
        """The samples name the lines of the time breakdown only if no loop is running."""
        self._forget_oldest()
        for sample in event.subject:
            if sample.state in ("waiting", "blocking") and is_talking_to_client(sample.stack):
                sample = sample._replace(state="client", age=0.0)
            frames = request_frames(sample.stack)
            self._with_oldest.append(self._route(sample.route, now))
            self._with_oldest[-1].add_sample(sample, frames)
            if is_main_work:
                self._add_to_breakdown(now, sample, frames)

    def gil_holder_sampled(self, now: float, event: GilHolderSampled) -> None:
        if frames := request_frames(event.subject.stack):
            seconds = self.gil_holders.get(frames[-1], 0.0) + event.subject.seconds
            put_latest(self.gil_holders, frames[-1], seconds)

    def _add_to_breakdown(
        self, now: float, sample: RequestSample, frames: tuple[Location, ...]
    ) -> None:
        seconds = sample.seconds / max(1, self.in_progress)
        if sample.state == "gil":
            self._move("request", "input", seconds, seconds)
        elif sample.state == "gil in model":
            self.moved_from_compute += self._move("compute", "compute", seconds, seconds)
        is_python = sample.state in ("python", "gil", "gil in model")
        self._log.add(
            now, ClassifiedSample("python" if is_python else "input", "", frames), seconds
        )

    def counts(self) -> tuple[RouteCount, ...]:
        return tuple(route.count() for route in self._routes.values())

    def metrics(self) -> list[Metric]:
        routes = [each for each in self._routes.values() if each.statuses]
        counts: Cells = {
            (each.name, status): n for each in routes for status, n in each.statuses.items()
        }
        durations: Cells = {(each.name,): each.durations.histogram() for each in routes}
        parts: Cells = {
            (each.name, part): n for each in routes for part, n in each.count().time.items()
        }
        running: Cells = {(): self.in_progress} if routes or self.in_progress else {}
        kind: MetricKind = "cumulative"
        return [
            Metric(_paths.REQUESTS, _REQUESTS_HELP, kind, "int", ("route", "status"), counts),
            Metric(
                _paths.REQUEST_DURATION, _DURATION_HELP, kind, "histogram", ("route",), durations
            ),
            Metric(_paths.REQUEST_TIME, _TIME_HELP, kind, "double", ("route", "part"), parts),
            Metric(_paths.REQUESTS_IN_PROGRESS, _IN_PROGRESS_HELP, "gauge", "int", (), running),
        ]

    def _route(self, name: str, now: float) -> _Route:
        if name not in self._routes and len(self._routes) >= _MOST_ROUTES:
            name = _OVERFLOW
        if name not in self._routes:
            self._routes[name] = _Route(name, now)
        return self._routes[name]

    def _forget_oldest(self) -> None:
        while self._with_oldest:
            self._with_oldest.pop().forget_oldest()

    def _move(self, bucket: Bucket, source: Activity, wanted: float, within: float) -> float:
        """Moves as much of `wanted` to python as the bucket has recently got. Returns that."""
        total = self._breakdown.timed[bucket]
        used = max(self._used_until[bucket], total - max(within, _MOVABLE_SECONDS))
        moved = min(wanted, total - used)
        self._used_until[bucket] = used + moved
        self._breakdown.correct(Correction(source, "python", moved))
        return moved
