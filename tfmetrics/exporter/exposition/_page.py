"""Assembles /metrics from the sources, the user's registry and the exporter's own metrics."""

from collections.abc import Mapping
from dataclasses import dataclass

from tfmetrics._runtime import _clock, _fork
from tfmetrics._runtime._threads import Flag
from tfmetrics._types._mappings import FrozenDict
from tfmetrics._types._snapshot import Labels, Metric, Value, ValueType
from tfmetrics.exporter._process import Process, gather
from tfmetrics.exporter.exposition import _client, _collectors, _text
from tfmetrics.exporter.exposition._families import Family
from tfmetrics.exporter.exposition._naming import Names
from tfmetrics.exporter.exposition._text import Format
from tfmetrics.exporter.exposition._translation import Translator
from tfmetrics.exporter.options._options import Options


@dataclass
class Collection:
    """The result of reading all sources once."""

    page: "Page"
    started: float
    families: list[Family]
    unselected: list[Family]
    overflow: dict[str, int]
    up: dict[str, bool]
    appendix: _client.Appendix | None

    def text(self, text_format: Format = Format.TEXT) -> bytes:
        return self.page.encode(self, text_format)

    def own_families(self) -> list[Family]:
        """The non-empty families, except those of the user's registry, which are in `appendix`."""
        return [each for each in self.families + self.page.about_itself(self) if each.cells]


class Page:
    """The content of /metrics for one set of options."""

    def __init__(
        self,
        options: Options,
        process: Process,
        identity: Mapping[str, str] | None = None,
        stored: bool = False,
    ) -> None:
        """`identity` labels every series, also the user's. A `stored` page has no timestamps."""
        self._identity = identity or {}
        self._options = options.replace(labels=FrozenDict({**options.labels, **self._identity}))
        self._process = process
        self._stored = stored
        self._lock = _fork.Lock()
        self.closing = Flag()  # once set, the user's collectors get less time
        if options.registry is not None:
            _collectors.client()
        self._names = Names()
        self._encoders = {each: _text.Encoder(each) for each in Format}
        self._translator = Translator(self._options, self._names)
        self.about_itself(Collection(self, 0, [], [], {}, {}, None))  # claims their names first

    def collect(self) -> Collection:
        with self._lock:
            started = _clock.monotonic()
            appendix = None
            if (registry := self._options.registry) is not None:
                appendix = _client.collect(
                    registry,
                    self._names,
                    self._identity,
                    self._stored,
                    self.closing,
                    self._process.threads,
                )
            snapshot, up = gather(self._process.sources)
            collection = Collection(self, started, [], [], {}, up, appendix)
            for metric, plan in self._translator.plans(snapshot):
                if not plan.selected:
                    collection.unselected.append(plan.template)
                    continue
                family, overflow = plan.family(metric)
                collection.families.append(family)
                if overflow:
                    collection.overflow[metric.name] = overflow
            if up.get("registry"):
                self._translator.report_unmatched(snapshot)
            return collection

    def encode(self, collection: Collection, text_format: Format) -> bytes:
        ours = self._encoders[text_format].parts(collection.families)
        theirs = collection.appendix.encode(text_format) if collection.appendix else b""
        about = self._encoders[text_format].parts(self.about_itself(collection))
        return b"".join([*ours, *about, theirs, text_format.ending])

    def render(self) -> bytes:
        return self.collect().text()

    def about_itself(self, collection: Collection) -> list[Family]:
        """The metrics about the exporter. They ignore `include`, `exclude` and `max_cells`."""
        up = dict(collection.up)
        if collection.appendix:
            up[_client.SOURCE] = collection.appendix.up
        metrics = [
            _gauge(
                "source_up",
                "1 if this source of metrics could be read, otherwise 0.",
                ("source",),
                {(source,): int(is_up) for source, is_up in up.items()},
            ),
            _gauge(
                "scrape_duration_seconds",
                "Time taken to collect and encode these metrics.",
                (),
                {(): _clock.monotonic() - collection.started},
                "double",
            ),
            _gauge(
                "overflow_cells",
                "Number of this metric's label combinations that exceed max_cells.",
                ("metric",),
                {(path,): count for path, count in collection.overflow.items()},
            ),
            _gauge(
                "build_info",
                "The versions of tfmetrics, TensorFlow and Python.",
                ("version", "tensorflow", "python"),
                {self._process.versions(): 1},
            ),
        ]
        return [self._translator.plan(metric).family(metric, capped=False)[0] for metric in metrics]


def _gauge(
    name: str,
    description: str,
    label_names: Labels,
    cells: Mapping[Labels, Value],
    value_type: ValueType = "int",
) -> Metric:
    return Metric(f"/tfmetrics/{name}", description, "gauge", value_type, label_names, cells)
