"""Converts between our families and prometheus_client's, in both directions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tfmetrics._runtime._threads import Flag, Threads
from tfmetrics.exporter._process import report_down
from tfmetrics.exporter.exposition import _collectors
from tfmetrics.exporter.exposition._collectors import client
from tfmetrics.exporter.exposition._families import Family
from tfmetrics.exporter.exposition._naming import SUFFIXES, Names
from tfmetrics.exporter.exposition._text import Format

if TYPE_CHECKING:
    from prometheus_client.metrics_core import Metric as ClientFamily

SOURCE = "prometheus_client"


def to_client(family: Family) -> "ClientFamily":
    converted: ClientFamily = client().Metric(family.name, family.help, family.type)
    for key, value in family.cells.items():
        labels = {**family.constant_labels, **dict(zip(family.label_names, key, strict=True))}
        for name, spread, number in family.samples(value):
            spread_labels = {**labels, family.spread_label: spread} if spread else labels
            converted.add_sample(name, spread_labels, float(number))
    return converted


@dataclass
class Appendix:
    """The families collected from the user's registry, which are appended to a response."""

    families: list["ClientFamily"]
    up: bool

    def encode(self, text_format: Format) -> bytes:
        """The text without the format's ending. A family that cannot be encoded is skipped."""
        writer = client().openmetrics.exposition if text_format is Format.OPENMETRICS else client()
        parts = []
        for family in self.families:
            try:
                parts.append(
                    writer.generate_latest(_SingleFamily(family)).removesuffix(text_format.ending)
                )
            except Exception as error:
                self.up = False
                report_down(SOURCE, error)
        return b"".join(parts)


def collect(
    registry: Any,
    names: Names,
    identity: Mapping[str, str],
    stored: bool,
    closing: Flag,
    threads: Threads,
) -> Appendix:
    """Collects the registry's families, renaming clashes and dropping duplicate series.

    `identity` is added to each sample. A response that is `stored` (pushed, or written to a file)
    would be refused if it had timestamps.
    """
    merged: dict[str, ClientFamily] = {}
    seen = set()
    try:
        families, up = _collectors.collect(registry, closing, threads)
        for family in families:
            suffixes = SUFFIXES.get(family.type, ())
            name = names.claim((family.name, family.type), family.name, "", suffixes)
            unit = family.unit if name == family.name else ""
            target = merged.setdefault(
                name, client().Metric(name, family.documentation, family.type, unit)
            )
            for sample in family.samples:
                sample = sample._replace(
                    name=name + sample.name.removeprefix(family.name)
                    if name != family.name
                    else sample.name,
                    labels=_with_identity(sample.labels, identity),
                    timestamp=None if stored else sample.timestamp,
                )
                series = (sample.name, frozenset(sample.labels.items()))
                if series not in seen:
                    seen.add(series)
                    target.samples.append(sample)
    except Exception as error:
        report_down(SOURCE, error)
        return Appendix(list(merged.values()), up=False)
    return Appendix(list(merged.values()), up)


def _with_identity(labels: Mapping[str, str], identity: Mapping[str, str]) -> dict[str, str]:
    kept = {f"exported_{name}" if name in identity else name: text for name, text in labels.items()}
    return {**kept, **identity}


@dataclass
class _SingleFamily:
    """A registry with one family, for prometheus_client's encoder."""

    family: "ClientFamily"

    def collect(self) -> list["ClientFamily"]:
        return [self.family]
