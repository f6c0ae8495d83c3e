"""Continues the counters and histograms of a worker in the next worker that has its number.

Prometheus counts only the differences between its scrapes. So a series must not fall or vanish when
a worker exits, and it must begin at 0.
"""

import dataclasses
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from tfmetrics._types._mappings import put_latest
from tfmetrics._types._snapshot import Cells
from tfmetrics._types._status import Json
from tfmetrics.exporter.exposition._families import Family
from tfmetrics.exporter.exposition._text import Encoder, Format
from tfmetrics.exporter.workers._exit_notes import CAUSES
from tfmetrics.exporter.workers._protocol import Sender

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


class _SeriesText(NamedTuple):
    """One counter or histogram, as lines of text."""

    own: str  # as the latest worker has written it
    own_format: str
    earlier: str  # the sum of the workers before it
    with_earlier: str  # the sum of both, if there are earlier workers
    first_scrape: int
    seen_at: float

    def lines(self, text_format: str) -> str:
        return self.own if not self.earlier and self.own_format == text_format else self.total()

    def total(self) -> str:
        return self.with_earlier or _added("", self.own)

    def updated(self, own: str, own_format: str, at: float) -> "_SeriesText":
        earlier, total = self.earlier, self.with_earlier
        if earlier and own != self.own:
            total = _added(earlier, own)
        return _SeriesText(own, own_format, earlier, total, self.first_scrape, at)

    def carried(self, total: str) -> "_SeriesText":
        return _SeriesText("", "", total, total, self.first_scrape, self.seen_at)


class Receipt(NamedTuple):
    """What a scraper knows once it has received a page."""

    scraper: str
    scrape: int
    numbers: Sequence[int]


class _FamilyText(NamedTuple):
    """One family of a worker's page. It is empty unless that is a counter or a histogram."""

    family: str = ""
    help: str = ""  # as in the text format
    series: Sequence[tuple[str, str]] = ()  # the lines and the name of each


@dataclasses.dataclass
class _NumberedWorkers:
    """The series of all workers that have had one number."""

    latest: Sender
    first_joined_at: float
    families: dict[str, dict[str, _SeriesText]]  # by type and name, as in "counter app_requests"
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
                Sender(*each["latest"]),
                each["first_joined_at"],
                {
                    name: {key: _SeriesText(*series) for key, series in family.items()}
                    for name, family in each["families"].items()
                },
                each["scraped"],
            )
            for number, each in stored["numbers"].items()
        }
        self._help: dict[str, str] = stored["help"]
        self._scrapes: int = stored["scrapes"]
        self._scrapers: dict[str, None] = stored["scrapers"]
        # Most families do not change between two scrapes, so each is parsed only once.
        self._parsed: dict[int, dict[tuple[str, str], _FamilyText]] = {}

    def as_json(self) -> Json:
        numbers = {number: vars(each) for number, each in self._numbers.items()}
        scrapes = {"scrapes": self._scrapes, "scrapers": self._scrapers}
        return {"numbers": numbers, "help": self._help, **scrapes}

    def take(self, number: int, sender: Sender, page: str, text_format: Format) -> str:
        """Keeps the counters and histograms of a worker's page, and returns the rest of it."""
        workers = self._numbers.setdefault(
            number, _NumberedWorkers(sender, sender.joined_at, {}, {})
        )
        is_current = not sender.is_overtaken_by(workers.latest)
        if is_current:
            if not sender.is_same_process(workers.latest):
                _carry_over(workers)
            workers.latest = sender
            self._add_exits(sender, dict.fromkeys(CAUSES, 0))
        rest, body = [], page.removesuffix(text_format.ending.decode()).removesuffix("\n")
        parsed, self._parsed[number] = self._parsed.get(number, {}), {}
        # Newlines within help and labels are escaped, so this splits at families only.
        for block in f"\n{body}".split("\n# HELP ")[1:]:
            key = block, text_format.name
            found = self._parsed[number][key] = parsed.get(key) or _parse(block, text_format)
            if not found.family:
                rest.append(f"# HELP {block}\n")
            elif is_current:
                self._help[found.family] = found.help
                family = workers.families.setdefault(found.family, {})
                for text, name in found.series:
                    known = family.get(name) or self._new_series()
                    family[name] = known.updated(text, key[1], sender.at)
        workers.drop_expired(sender.at)
        return "".join(rest)

    def count_exit(self, sender: Sender, cause: str) -> None:
        self._add_exits(sender, dict.fromkeys(CAUSES, 0) | {cause: 1})

    def page(
        self, text_format: Format, silent: Collection[int], scraper: str | None, now: float
    ) -> tuple[str, Receipt | None]:
        """The series of all numbers, except those whose live worker is `silent`.

        A series that is new to `scraper` reads 0, until the receipt of such a page is confirmed.
        """
        self._scrapes += 1
        format_name, covered = text_format.name, []
        has_news = scraper not in self._scrapers
        families: dict[str, list[str]] = {}
        for number, workers in sorted(self._numbers.items()):
            known_until = self._known_until(scraper, workers, now)
            if number not in silent or known_until == math.inf:
                covered.append(number)
            if number in silent:
                continue
            workers.drop_expired(now)
            for name, family in workers.families.items():
                lines = families.setdefault(name, [])
                for each in family.values():
                    is_new = each.first_scrape > known_until
                    lines.append(_zeroed(each.total()) if is_new else each.lines(format_name))
                    has_news |= is_new
        in_use = {name for each in self._numbers.values() for name in each.families}
        self._help = {name: self._help[name] for name in in_use}
        text = "".join(
            self._header(name, text_format) + "".join(families[name]) for name in families
        )
        return text, Receipt(scraper, self._scrapes, covered) if scraper and has_news else None

    def confirm(self, receipt: Receipt) -> None:
        put_latest(self._scrapers, receipt.scraper, None)
        for number in self._numbers.keys() & receipt.numbers:
            scraped = self._numbers[number].scraped
            put_latest(
                scraped, receipt.scraper, max(receipt.scrape, scraped.get(receipt.scraper, 0))
            )

    def _known_until(self, scraper: str | None, workers: _NumberedWorkers, now: float) -> float:
        """The last scrape whose series this scraper may have stored. A later 0 would be a reset."""
        if scraper in self._scrapers:
            return workers.scraped.get(scraper, 0)
        age = now - workers.first_joined_at
        is_first = scraper is not None and not self._scrapers and age < _YOUNG_SECONDS
        return 0 if is_first else math.inf

    def _new_series(self) -> _SeriesText:
        return _SeriesText("", "", "", "", self._scrapes + 1, 0)

    def _header(self, key: str, text_format: Format) -> str:
        (family_type, name), help_text = key.split(), self._help[key]
        if text_format is Format.OPENMETRICS:
            help_text = help_text.replace('"', '\\"')
        elif family_type == "counter":
            name += "_total"
        return f"# HELP {name} {help_text}\n# TYPE {name} {family_type}\n"

    def _add_exits(self, sender: Sender, counts: Mapping[str, int]) -> None:
        workers = self._numbers.setdefault(
            _OF_ALL_WORKERS, _NumberedWorkers(sender, sender.joined_at, {}, {})
        )
        self._help[name := f"counter {_EXITS}"] = _EXITS_HELP
        family = workers.families.setdefault(name, {})
        for text, key in _exit_series(sender.labels, counts):
            known = family.get(key) or self._new_series()
            family[key] = known.carried(_added(known.earlier, text))._replace(seen_at=sender.at)


def _parse(block: str, text_format: Format) -> _FamilyText:
    if not (head := _HEAD.match(block := f"{block}\n")):
        return _FamilyText()
    name, help_text, family_type = head.groups()
    if text_format is Format.OPENMETRICS:
        help_text = help_text.replace('\\"', '"')
    elif family_type == "counter":
        name = name.removesuffix("_total")
    series = _SERIES[family_type].findall(block, head.end())
    return _FamilyText(f"{family_type} {name}", help_text, series)


def _exit_series(labels: Mapping[str, str], counts: Mapping[str, int]) -> list[tuple[str, str]]:
    constant = {name: labels[name] for name in sorted(labels) if name != "cause"}
    cells: Cells = {(cause,): count for cause, count in counts.items()}
    family = Family("", _EXITS, "counter", _EXITS_HELP, constant, ("cause",), 0, cells)
    return _SERIES["counter"].findall(Encoder(Format.TEXT).encode([family]).decode())


def _carry_over(workers: _NumberedWorkers) -> None:
    for family in workers.families.values():
        for key, each in family.items():
            if each.own:
                family[key] = each.carried(each.total())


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
