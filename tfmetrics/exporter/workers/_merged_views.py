"""The responses of `tfmetrics serve`, merged from all the workers of a directory."""

import asyncio
import dataclasses
import functools
import math
import re
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tfmetrics._runtime import _clock
from tfmetrics._runtime._threads import Flag, Threads
from tfmetrics._types import _ending, _paths
from tfmetrics._types._ending import Ending
from tfmetrics._types._findings import SEVERITIES, Finding
from tfmetrics._types._mappings import put_latest
from tfmetrics._types._status import Json
from tfmetrics.exporter.exposition import _text
from tfmetrics.exporter.exposition._families import Family
from tfmetrics.exporter.exposition._naming import SUFFIXES, Names
from tfmetrics.exporter.exposition._text import Format
from tfmetrics.exporter.http._batching import Batcher
from tfmetrics.exporter.http._views import Scraper, View, compress
from tfmetrics.exporter.workers import _protocol
from tfmetrics.exporter.workers._counters import Receipt
from tfmetrics.exporter.workers._roster import Compare
from tfmetrics.exporter.workers._service import Judge
from tfmetrics.exporter.workers._tracker import WorkerTracker
from tfmetrics.exporter.workers._worker import Worker, ending_of

MAX_WAIT_SECONDS = 5.0
SHARE_OF_TIMEOUT = 0.6  # leaves time for the previous batch, merging and sending
_MAX_BATCHERS = 16  # there is one for each scraper and format
_OWN_STATUS_SECONDS = 1.0  # the longest that an open page delays the exit of a program
PROCESS_UP = "tfmetrics_process_up"
RUN_ENDED = "tfmetrics_run_ended"
PROCESS_KILLED = "tfmetrics_process_killed"

_HEAD = re.compile(rb"(\S+)(.*)\n# TYPE \1 (\w+)\n(?:# UNIT .*\n)?")


class ServingParent(NamedTuple):
    """The process that both starts the workers and serves them, under `run --children`."""

    pid: int
    started_at: float
    ending: Callable[[], Ending | None]


class MergedViews:
    """Answers /metrics and /api/status by querying every worker."""

    def __init__(
        self,
        directory: str,
        compare: Compare,
        judge: Judge,
        on_forgotten: Callable[[Worker], None],
        threads: Threads,
        program: ServingParent | None = None,
    ) -> None:
        """`on_forgotten` is called once for each worker, when it is dropped from the roster."""
        self._threads, self._program = threads, program
        started_at = program.started_at if program else None
        self._tracker = WorkerTracker(directory, compare, judge, on_forgotten, started_at)
        self._client, self._roster = self._tracker.client, self._tracker.roster
        self._receipts: dict[Scraper, Receipt] = {}
        self._mergers = {text_format: Merger(text_format) for text_format in Format}
        self._batcher = functools.lru_cache(_MAX_BATCHERS)(self._new_batcher)

    async def track_workers(self, takes_turns: bool = False) -> None:
        await self._tracker.run(takes_turns)

    async def catch_up(self) -> None:
        await self._tracker.update(dict.fromkeys(self._client.numbers(), View("heartbeat")))

    def forget_all(self) -> None:
        self._roster.forget_all()

    def findings_of_all_workers(self) -> list[Json]:
        """The findings from the summed calls and requests, active or past."""
        summed = self._tracker.all_workers
        return [*map(dataclasses.asdict, (summed.past_findings | summed.findings).values())]

    async def final_status(self, detail: str) -> Json | None:
        """The status with the program's ending, or None if only its port is closing."""
        if self._program is None or (ending := self._program.ending()) is None:
            return None
        await self._tracker.wait_for_exit(self._program.pid, _OWN_STATUS_SECONDS)
        status = self._as_json(detail)
        # As a worker, the program has also reported its progress and the work that was lost.
        own = [
            each["ending"]
            for each in status["processes"]
            if each.get("ending") and each["run"]["pid"] == self._program.pid
            if not each["of_earlier_run"]  # a container gives each run the same pid
        ]
        status["program"]["ending"] = own[-1] if own else dataclasses.asdict(ending)
        return status

    def _as_json(self, detail: str | None) -> Json:
        has_ended = bool(self._program and self._program.ending())
        summed = self._tracker.all_workers
        status = self._roster.as_json(detail, has_ended) | summed.as_json()
        if status["processes"]:
            self._add_summed_findings(status)
        in_progress = (
            w.status.get("requests_in_progress", 0) for w in self._roster.live().values()
        )
        status["requests_in_progress"] = sum(in_progress)
        serves = any(each.get("workload") == "inference" for each in status["processes"])
        if not status.get("workload") and (serves or status["requests"]):
            status["workload"] = "inference"  # the worker that is shown has only just started
        if program := self._program:
            status["program"] = {
                "pid": program.pid,
                "started_at": program.started_at,
                "ending": None,
            }
        return status

    def _add_summed_findings(self, status: Json) -> None:
        """They belong to no process."""
        active = self._summed_findings()
        past = self._tracker.all_workers.past_findings.values()
        for key, found in ("findings", active), ("past_findings", past):
            status[key] += [
                dataclasses.asdict(e) | {"process": None, "worker": None} for e in found
            ]
        status["findings"].sort(key=lambda each: SEVERITIES.index(each["severity"]))
        if status["state"] != "finished" and any(each.severity != "info" for each in active):
            status["state"] = "problem"

    def _summed_findings(self) -> list[Finding]:
        """Leaves out those that a live worker reports itself, so that they page only once."""
        own = {
            (each["kind"], each["subject"])
            for worker in self._roster.live().values()
            for each in worker.status.get("findings", ())
        }
        return [each for key, each in self._tracker.all_workers.findings.items() if key not in own]

    async def page(self, text_format: Format, compressed: bool, scraper: Scraper | None) -> bytes:
        return await self._batcher(text_format, scraper).request(compressed)

    async def delivered(self, scraper: Scraper) -> None:
        if receipt := self._receipts.pop(scraper, None):
            async with self._tracker.ledger.changing_counters() as counters:
                counters.confirm(receipt)

    def _new_batcher(self, text_format: Format, scraper: Scraper | None) -> Batcher[bytes, bool]:
        wait = min(MAX_WAIT_SECONDS, scraper.timeout * SHARE_OF_TIMEOUT if scraper else math.inf)
        loop = asyncio.get_running_loop()
        return Batcher(
            lambda: _result_of(self._scrape_workers(text_format, scraper, wait), loop),
            lambda page, compressed: compress(page) if compressed else page,
            self._threads,
            max_delay=wait / 4,  # the previous batch may be waiting for a frozen worker
        )

    async def status(self, detail: str | None, search: str) -> Json:
        views = dict.fromkeys(self._client.numbers(), View("status"))
        shown = self._roster.chosen(detail)
        number = shown.number if shown else min(views, default=0)
        is_asked = detail is not None and number in views and not (shown and shown.is_gone)
        found = {}
        if is_asked and search:
            found = await self._tracker.search(number, View("detail", search=search))
        else:
            await self._tracker.update(views | {number: View("detail")} if is_asked else views)
        status = self._as_json(detail)
        for each in status["processes"]:
            each |= found if each["process"] == status["process"] else {}
        return status

    async def _scrape_workers(
        self, text_format: Format, scraper: Scraper | None, wait: float
    ) -> bytes:
        subject = _protocol.subject_of(View(text_format))
        answers = await self._client.ask(dict.fromkeys(self._client.numbers(), subject), wait)
        async with self._tracker.ledger.changing_counters() as counters:
            pages = [
                counters.take(number, answer.sender, answer.body.decode(), text_format)
                for number, answer in answers.items()
                if answer
            ]
            silent = [number for number, answer in answers.items() if not answer]
            name = scraper.name if scraper else None
            lasting, receipt = counters.page(text_format, silent, name, _clock.wall_time())
        if scraper and receipt:
            put_latest(self._receipts, scraper, receipt)
        up = _gauge(
            PROCESS_UP,
            "1 if this worker answered the scrape in time, 0 if it is alive but did not.",
            ("process",),
            {(str(number),): int(page is not None) for number, page in answers.items()},
        )
        families = (up, *self._comparisons(), *self._deaths(), *self._endings())
        own = [_text.Encoder(text_format).encode([each]) for each in families]
        return self._mergers[text_format].merge(
            [own[0], *map(str.encode, [*pages, lasting]), *own[1:]]
        )

    def _comparisons(self) -> Iterator[Family]:
        """The findings across workers, with the same labels as a worker's own findings."""
        found = [
            ({**worker.status["run"]["labels"], "process": worker.name}, each)
            for worker, each in self._roster.comparisons.items()
        ]
        if sender := self._tracker.ledger.traffic.sender_of(0):
            found += [(dict(sender.labels), each) for each in self._summed_findings()]
        for labels, each in found:
            labels |= {"kind": each.kind, "severity": each.severity, "subject": each.subject}
            cells = {tuple(labels.values()): 1}
            yield _gauge("tfmetrics_finding_active", _paths.FINDING_HELP, tuple(labels), cells)

    def _deaths(self) -> Iterator[Family]:
        """Without these series, a killed worker would look like one that exited normally."""
        text = "1 if this worker was killed and has not been replaced."
        for worker in self._roster.missing():
            labels = {**worker.status.get("run", {}).get("labels", {}), "process": worker.name}
            yield _gauge(PROCESS_KILLED, text, tuple(labels), {tuple(labels.values()): 1})

    def _endings(self) -> Iterator[Family]:
        series: dict[tuple[tuple[str, str], ...], Family] = {}  # one series, however often it fails
        for worker in self._roster.endings():
            how, outcome = ending_of(worker.status)
            labels = {**worker.status["run"]["labels"], "process": str(worker.number)}
            labels |= {"how": how, "outcome": outcome}
            cells = {tuple(labels.values()): 1}
            family = _gauge(RUN_ENDED, _ending.METRIC_HELP, tuple(labels), cells)
            series[tuple(sorted(labels.items()))] = family
        yield from series.values()


def _result_of(work: Coroutine[Any, Any, bytes], loop: asyncio.AbstractEventLoop) -> bytes:
    """Runs `work` in the loop, and waits in this thread. gevent breaks a concurrent Future."""
    done = Flag()
    tasks: list[asyncio.Task[bytes]] = []

    def begin() -> None:
        tasks.append(loop.create_task(work))
        tasks[0].add_done_callback(lambda _: done.set())

    loop.call_soon_threadsafe(begin)
    if not done.wait(2 * MAX_WAIT_SECONDS) or tasks[0].cancelled():
        raise TimeoutError("the server has stopped, or is too busy")
    return tasks[0].result()


def _gauge(
    name: str, text: str, label_names: tuple[str, ...], cells: Mapping[tuple[str, ...], int]
) -> Family:
    return Family("", name, "gauge", text, {}, label_names, 0, cells)


class Merger:
    """Merges the workers' responses. If a name has two types, the later one gets a hash suffix."""

    def __init__(self, text_format: Format) -> None:
        self._format = text_format
        self._names = Names()
        self._known: dict[tuple[bytes, bytes], bytes] = {}

    def merge(self, responses: Iterable[bytes]) -> bytes:
        families: dict[bytes, list[bytes]] = {}
        for response in responses:
            # Newlines within help and labels are escaped, so this splits at families only.
            body = b"\n" + response.removesuffix(self._format.ending).removesuffix(b"\n")
            for block in body.split(b"\n# HELP ")[1:]:
                if not (head := _HEAD.match(block)):
                    continue  # a family without samples
                name, help_text, family_type = head.groups()
                header, samples = head[0][:-1], block[head.end() :]
                final = self._known.get((name, family_type)) or self._claim(name, family_type)
                if final != name:
                    header = b"%s%s\n# TYPE %s %s" % (final, help_text, final, family_type)
                    samples = re.sub(rb"(?m)^" + re.escape(name), final, samples)
                if final not in families:
                    families[final] = [b"# HELP " + header]
                if samples:
                    families[final].append(samples)
        lines = [part for parts in families.values() for part in parts]
        return b"\n".join([*lines, self._format.ending])

    def _claim(self, name: bytes, family_type: bytes) -> bytes:
        stem, kind = name.decode(), family_type.decode()
        # The text format has _total in a counter's name, and _created as a family of its own.
        in_text = self._format is Format.TEXT
        tail = "_total" if in_text and kind == "counter" and stem.endswith("_total") else ""
        stem = stem.removesuffix(tail)
        skipped = ("_total", "_created") if in_text else ()
        suffixes = tuple(end for end in SUFFIXES.get(kind, ()) if end not in skipped)
        final = self._names.claim((stem, kind), stem, tail, suffixes).encode()
        self._known[name, family_type] = final
        return final
