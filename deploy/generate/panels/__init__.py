"""The panels of the graph dashboards, with one module for each dashboard."""

from dataclasses import dataclass

_WHO = "{{namespace}} {{run}} {{instance}} {{rank}} {{process}} {{textfile}}"


@dataclass(frozen=True)
class Panel:
    """A time series panel. Its description is `shows`, followed by "Normal:" and `normal`."""

    title: str
    unit: str
    shows: str
    normal: str
    queries: dict[str, str]  # keyed by the last part of the legend
    wide: bool = False
    stacked: bool = False

    def legend(self, ending: str) -> str:
        return f"{_WHO} {ending}".strip()
