"""Translates a snapshot into families: selects and names metrics, and limits their cells."""

from fnmatch import fnmatchcase
from operator import attrgetter

from tfmetrics._runtime._faults import warn_once
from tfmetrics._types._mappings import FrozenDict
from tfmetrics._types._snapshot import Metric, Snapshot
from tfmetrics.exporter.exposition import _cells, _naming
from tfmetrics.exporter.exposition._catalogue import CATALOGUE, entry_for
from tfmetrics.exporter.exposition._families import MAX_CACHED_CELLS, Family
from tfmetrics.exporter.options._options import Options


class Translator:
    """Keeps a plan for each metric, so that names never change and exported cells stay exported."""

    def __init__(self, options: Options, names: _naming.Names) -> None:
        self._options = options
        self._names = names
        self._plans: dict[tuple[object, ...], Plan] = {}
        self._checked: set[tuple[str, str]] = set()

    def plan(self, metric: Metric) -> "Plan":
        key = _key(metric)
        if key not in self._plans:
            self._plans[key] = Plan(metric, self._options, self._names)
        return self._plans[key]

    def plans(self, snapshot: Snapshot) -> list[tuple[Metric, "Plan"]]:
        """Every metric's plan, selected or not, so that no name depends on the selection."""
        try:
            return [(metric, self._plans[_key(metric)]) for metric in snapshot.values()]
        except KeyError:
            new = [metric for metric in snapshot.values() if _key(metric) not in self._plans]
        # Of two that appear together, the one that looks like TensorFlow's own gets the name.
        new.sort(
            key=lambda metric: (metric.name not in CATALOGUE, not _naming.is_plain(metric.name))
        )
        for metric in new:
            self.plan(metric)
        return self.plans(snapshot)

    def report_unmatched(self, snapshot: Snapshot) -> None:
        for option, selects in (("include", _includes), ("exclude", _matches)):
            for pattern in getattr(self._options, option):
                if (option, pattern) not in self._checked:
                    self._checked.add((option, pattern))
                    if not any(selects(pattern, plan.template) for plan in self._plans.values()):
                        _warn_unmatched(option, pattern, snapshot)
        for option in ("drop_labels", "keep_labels"):
            for path in getattr(self._options, option).keys() - snapshot.keys():
                _warn_unmatched(option, path, snapshot)


class Plan:
    """How one metric is exported."""

    def __init__(self, metric: Metric, options: Options, names: _naming.Names) -> None:
        path, entry = metric.name, entry_for(metric.name)
        self._latest: tuple[Metric, tuple[Family, int]] | None = None

        self._kept = _kept_labels(metric, options)

        is_string = metric.value_type == "string"
        value_label = _naming.label_names(["value"], options.labels) if is_string else ()
        labels = [metric.label_names[i] for i in self._kept]
        family_type, proposal = _naming.family_type(metric), _naming.propose(metric)
        suffixes = _naming.SUFFIXES.get(family_type, ())
        # A tfmetrics counter without a cell is not being measured, so 0 would be wrong.
        starts_at_zero = family_type == "counter" and not (labels or path.startswith("/tfmetrics/"))
        self.template = Family(
            path=path,
            name=names.claim(path, proposal.stem, proposal.tail, suffixes),
            type=family_type,
            help=_help(entry.description or metric.description, path, proposal.per_second),
            constant_labels=options.labels,
            label_names=_naming.label_names(labels, {*options.labels, *value_label}) + value_label,
            per_second=proposal.per_second,
            cells=FrozenDict({(): 0} if starts_at_zero else {}),
        )
        self.selected = _is_selected(self.template, options)
        sums_rest = family_type in ("counter", "histogram")
        self._cap = options.max_cells and _cells.Cap(options.max_cells, len(labels), sums_rest)

    def family(self, metric: Metric, capped: bool = True) -> tuple[Family, int]:
        """The family, and the number of cells that were past the cap."""
        latest = self._latest
        if latest is None or latest[0] is not metric:
            latest = metric, self._translated(metric, capped)
            self._latest = latest if len(metric.cells) <= MAX_CACHED_CELLS else None
        return latest[1]

    def _translated(self, metric: Metric, capped: bool) -> tuple[Family, int]:
        cells, overflow = metric.cells, 0
        if not cells:
            return self.template, 0
        if metric.value_type == "bool":
            cells = _cells.as_integers(cells)
        if len(self._kept) < len(metric.label_names):
            cells = _cells.summed(cells, self._kept)
        if self._kept:
            if capped and self._cap:
                cells, overflow = self._cap.apply(cells)
            cells = _cells.with_short_labels(cells)
        if metric.value_type == "string":
            cells = {(*key, text[: _cells.LONGEST_TEXT]): 1 for key, text in cells.items()}
        frozen = FrozenDict(cells) if type(cells) is dict else cells
        return Family(*self.template[:-1], frozen), overflow


def _kept_labels(metric: Metric, options: Options) -> list[int]:
    """The positions of the labels that are not summed away."""
    path, names = metric.name, metric.label_names
    # A label may be named as TensorFlow has it, or as it is exported.
    spellings = list(zip(names, _naming.label_names(names, options.labels), strict=True))

    def positions(option: str) -> set[int]:
        asked = set(getattr(options, option).get(path, ()))
        for label in asked.difference(*spellings):
            message = f"{option}: {path} has no label {label!r}, only {list(names)}"
            warn_once(f"{option} {path} {label}", message)
        return {i for i, spelling in enumerate(spellings) if not asked.isdisjoint(spelling)}

    unbounded = {i for i, name in enumerate(names) if name in entry_for(path).sum_away}
    dropped = unbounded - positions("keep_labels") | positions("drop_labels")
    return [i for i in range(len(names)) if i not in dropped]


# A metric can be deleted, and its path defined again as something else.
_key = attrgetter("name", "kind", "value_type", "label_names")


def _is_selected(family: Family, options: Options) -> bool:
    included = any(_includes(pattern, family) for pattern in options.include or ["*"])
    return included and not any(_matches(pattern, family) for pattern in options.exclude)


def _includes(pattern: str, family: Family) -> bool:
    is_named = pattern in (family.path, family.exported_name)
    return is_named or (_matches(pattern, family) and not entry_for(family.path).off)


def _matches(pattern: str, family: Family) -> bool:
    """A pattern that begins with a letter may be written for the exported name."""
    names = [family.name, family.exported_name] if pattern[0].isalpha() else []
    return any(name == pattern or fnmatchcase(name, pattern) for name in [family.path, *names])


def _warn_unmatched(option: str, pattern: str, snapshot: Snapshot) -> None:
    warn_once(
        f"{option} {pattern}",
        lambda: f"{option}: {pattern!r} selects no metric so far{snapshot.nearest(pattern)}",
    )


def _help(description: str, path: str, per_second: int) -> str:
    # TensorFlow's descriptions often name the unit that we have just converted from.
    origin = f"[{path}, exported in seconds]" if per_second > 1 else f"[{path}]"
    return " ".join([*description.split(), origin])
