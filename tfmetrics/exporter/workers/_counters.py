"""Continues the counters and histograms of a worker in the next worker that has its number.

Prometheus counts only the differences between its scrapes. So a series must not fall or vanish when
a worker exits, and it must begin at 0.
"""

import dataclasses
import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from tfmetrics._types._mappings import put_latest
from tfmetrics._types._snapshot import Cells
from tfmetrics._types._status import Json
from tfmetrics.exporter.exposition._families import Family
from tfmetrics.exporter.exposition._text import Encoder, Format
from tfmetrics.exporter.workers._exit_notes import CAUSES
from tfmetrics.exporter.workers._protocol import Origin

KEPT_SECONDS = 3600  # a series is dropped this long after a worker last had it
_YOUNG_SECONDS = 120  # Prometheus may need this long to discover a new target
_EXITS = "tfmetrics_worker_exits"
_EXITS_HELP = "Workers that have exited. The cause is finished, failed or killed."
_OF_ALL_WORKERS = -1  # the number under which the exits are kept

_HEAD = re.compile(r"(\S+) ?(.*)\n# TYPE \1 (counter|histogram)\n(?:# UNIT .*\n)?")
_NAME_AND_LABELS = r'[\w:]+\{(?:\w+="[^"\\]*(?:\\.[^"\\]*)*",?)*\}'
_SAMPLE = re.compile(rf"(?m)^({_NAME_AND_LABELS}) (\S+)")
# Each matches the lines of one series, and its name. A histogram's is that of its last bucket.
_SERIES = {
    "counter": re.compile(rf"(?m)^(({_NAME_AND_LABELS}) .*\n(?:[\w:]+_created\{{.*\n)?)"),
    "histogram": re.compile(
        rf'(?m)^((?:.*\n)*?(?=.*[{{,]le="\+Inf")({_NAME_AND_LABELS}) .*\n'
        r"(?:[\w:]+_(?:count|sum|created)\{.*\n)*)"
    ),
}


class _Series(NamedTuple):
    """One counter or histogram, as lines of text."""

    own: str  # as the latest worker has written it
    own_format: str
    earlier: str  # the sum of the workers before it
    first_scrape: int
    seen_at: float

    def lines(self, text_format: Format) -> str:
        is_unchanged = not self.earlier and self.own_format == text_format.name
        return self.own if is_unchanged else self.total()

    def total(self) -> str:
        return _added(self.earlier, self.own)


@dataclasses.dataclass
class _NumberedWorkers:
    """The series of all workers that have had one number."""

    latest: Origin
    first_joined_at: float
    families: dict[str, dict[str, _Series]]  # by type and name, as in "counter app_requests"
    scraped: dict[str, int]  # the latest scrape in which each scraper got these series

    def drop_expired(self, now: float) -> None:
        for name, family in list(self.families.items()):
            for key in [key for key, each in family.items() if now - each.seen_at > KEPT_SECONDS]:
                del family[key]
            if not family:
                del self.families[name]


class LastingCounters:
    """The counters and histograms of all workers, live or exited. It does no I/O."""

    def __init__(self, stored: Json | None = None) -> None:
        stored = stored or {"numbers": {}, "help": {}, "scrapes": 0, "scrapers": {}}
        self._numbers = {
            int(number): _NumberedWorkers(
                Origin(*each["latest"]),
                each["first_joined_at"],
                {
                    name: {key: _Series(*series) for key, series in family.items()}
                    for name, family in each["families"].items()
                },
                each["scraped"],
            )
            for number, each in stored["numbers"].items()
        }
        self._help: dict[str, str] = stored["help"]
        self._scrapes: int = stored["scrapes"]
        self._scrapers: dict[str, None] = stored["scrapers"]

    def as_json(self) -> Json:
        numbers = {number: vars(each) for number, each in self._numbers.items()}
        scrapes = {"scrapes": self._scrapes, "scrapers": self._scrapers}
        return {"numbers": numbers, "help": self._help, **scrapes}

    def take(self, number: int, origin: Origin, page: str, text_format: Format) -> str:
        """Keeps the counters and histograms of a worker's page, and returns the rest of it."""
        workers = self._numbers.setdefault(
            number, _NumberedWorkers(origin, origin.joined_at, {}, {})
        )
        is_current = not origin.is_overtaken_by(workers.latest)
        if is_current:
            if not origin.is_same_process(workers.latest):
                _carry_over(workers)
            workers.latest = origin
            self._add_exits(origin, dict.fromkeys(CAUSES, 0))
        rest = []
        for block in re.split(r"(?m)^# HELP ", page.removesuffix(text_format.ending.decode()))[1:]:
            if not (head := _HEAD.match(block)):
                rest.append(f"# HELP {block}")
            elif is_current:
                family = workers.families.setdefault(self._family_of(head, text_format), {})
                for text, key in _SERIES[head[3]].findall(block, head.end()):
                    known = family.get(key) or _Series("", "", "", self._scrapes + 1, 0)
                    family[key] = _Series(
                        text, text_format.name, known.earlier, known.first_scrape, origin.at
                    )
        workers.drop_expired(origin.at)
        return "".join(rest)

    def count_exit(self, origin: Origin, cause: str) -> None:
        self._add_exits(origin, dict.fromkeys(CAUSES, 0) | {cause: 1})

    def page(
        self,
        text_format: Format,
        silent: Collection[int],
        scraper: str | None,
        now: float,
        is_late: bool = False,
    ) -> str:
        """The series of all numbers, except those whose live worker is `silent`.

        A series that is new to `scraper` reads 0 this once, and its counts follow in the next
        scrape. If the page `is_late`, the scraper may have given up, so it will get the 0 again.
        """
        self._scrapes += 1
        recipient = None if is_late else scraper
        families: dict[str, list[str]] = {}
        for number, workers in sorted(self._numbers.items()):
            known_until = self._known_until(scraper, workers, now)
            if recipient and (number not in silent or known_until == math.inf):
                put_latest(workers.scraped, recipient, self._scrapes)
            if number in silent:
                continue
            workers.drop_expired(now)
            for name, family in workers.families.items():
                families.setdefault(name, []).extend(
                    _zeroed(each.total())
                    if each.first_scrape > known_until
                    else each.lines(text_format)
                    for each in family.values()
                )
        if recipient:
            put_latest(self._scrapers, recipient, None)
        in_use = {name for each in self._numbers.values() for name in each.families}
        self._help = {name: self._help[name] for name in in_use}
        return "".join(
            self._header(name, text_format) + "".join(lines) for name, lines in families.items()
        )

    def _known_until(self, scraper: str | None, workers: _NumberedWorkers, now: float) -> float:
        """The last scrape whose series this scraper may have stored. A later 0 would be a reset."""
        if scraper in self._scrapers:
            return workers.scraped.get(scraper, 0)
        age = now - workers.first_joined_at
        is_first = scraper is not None and not self._scrapers and age < _YOUNG_SECONDS
        return 0 if is_first else math.inf

    def _family_of(self, head: re.Match[str], text_format: Format) -> str:
        name, help_text, family_type = head.groups()
        if text_format is Format.OPENMETRICS:
            help_text = help_text.replace('\\"', '"')
        elif family_type == "counter":
            name = name.removesuffix("_total")
        self._help[key := f"{family_type} {name}"] = help_text
        return key

    def _header(self, key: str, text_format: Format) -> str:
        (family_type, name), help_text = key.split(), self._help[key]
        if text_format is Format.OPENMETRICS:
            help_text = help_text.replace('"', '\\"')
        elif family_type == "counter":
            name += "_total"
        return f"# HELP {name} {help_text}\n# TYPE {name} {family_type}\n"

    def _add_exits(self, origin: Origin, counts: Mapping[str, int]) -> None:
        workers = self._numbers.setdefault(
            _OF_ALL_WORKERS, _NumberedWorkers(origin, origin.joined_at, {}, {})
        )
        self._help[name := f"counter {_EXITS}"] = _EXITS_HELP
        family = workers.families.setdefault(name, {})
        for text, key in _exit_series(origin.labels, counts):
            known = family.get(key) or _Series("", "", "", self._scrapes + 1, 0)
            family[key] = known._replace(earlier=_added(known.earlier, text), seen_at=origin.at)


def _exit_series(labels: Mapping[str, str], counts: Mapping[str, int]) -> list[tuple[str, str]]:
    constant = {name: labels[name] for name in sorted(labels) if name != "cause"}
    cells: Cells = {(cause,): count for cause, count in counts.items()}
    family = Family("", _EXITS, "counter", _EXITS_HELP, constant, ("cause",), 0, cells)
    return _SERIES["counter"].findall(Encoder(Format.TEXT).encode([family]).decode())


def _carry_over(workers: _NumberedWorkers) -> None:
    for family in workers.families.values():
        for key, each in family.items():
            if each.own:
                family[key] = each._replace(own="", own_format="", earlier=each.total())


def _added(earlier: str, later: str) -> str:
    """A histogram whose buckets have changed starts again."""
    before, after = dict(_samples(earlier)), dict(_samples(later))
    if before.keys() == after.keys():
        after = {name: number + before[name] for name, number in after.items()}
    return "".join(f"{name} {_spelled(number)}\n" for name, number in (after or before).items())


def _zeroed(text: str) -> str:
    return "".join(f"{name} 0\n" for name, _ in _samples(text))


def _samples(text: str) -> Iterator[tuple[str, float]]:
    """Leaves out the time of creation, which would announce a reset with each new worker."""
    for name, number in _SAMPLE.findall(text):
        if not name.partition("{")[0].endswith("_created"):
            yield name, float(number)


def _spelled(number: float) -> str:
    if math.isfinite(number):
        return repr(number).removesuffix(".0")
    return "NaN" if math.isnan(number) else "+Inf" if number > 0 else "-Inf"
