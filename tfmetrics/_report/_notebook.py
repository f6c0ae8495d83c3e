"""A Status and a Snapshot as HTML without scripts, which every notebook can show and keep."""

import html
from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

from tfmetrics._report import _summary
from tfmetrics._report._wording import COLOURS, PARTLY_MEASURED, STATES, shares
from tfmetrics._types._findings import Finding
from tfmetrics._types._profile import Profile

if TYPE_CHECKING:
    from tfmetrics._types._snapshot import Metric, Snapshot, Value
    from tfmetrics._types._status import Status

_MOST_CELLS = _MOST_PARTS = 10
_LONGEST_TEXT = 200
_LEFT = 'style="text-align:left;vertical-align:top"'
_TONES = {"critical": "#d9483f", "warning": "#e8792b", "info": "#8d99a8"}


def of_status(status: "Status", figures: Iterable[str]) -> str:
    title, _ = STATES[status.state]
    if status.state == "healthy" and status.blind_spots:
        title = PARTLY_MEASURED
    blind_spots = "".join(f"<p><b>Blind spot:</b> {_text(s)}</p>" for s in status.blind_spots)
    parts = shares(status.time).items()
    bar = (f'<div style="flex:{share:.4f};background:{COLOURS[n]}"></div>' for n, share in parts)
    key = (f'<span style="color:{COLOURS[n]}">■</span> {n} {share:.0%}' for n, share in parts)
    cards = (_card(each, each in status.past_findings) for each in status.all_findings())
    return _whole(
        f"<h3>{title}</h3>{_paragraphs([status.headline(), *figures])}{''.join(cards)}{blind_spots}"
        f'<div style="display:flex;height:20px;max-width:720px">{"".join(bar)}</div>'
        f"<p>{' &nbsp; '.join(key)}</p>{_paragraphs(_summary.sentences(status.lines, status.time))}"
        f"{_tables_of(status.profile) if status.profile else ''}"
    )


def of_profile(profile: Profile, blind_spot: str) -> str:
    return _whole(_tables_of(profile) + (f"<p>{_text(blind_spot)}</p>" if blind_spot else ""))


def of_snapshot(snapshot: "Snapshot") -> str:
    used = sorted((each for each in snapshot.values() if each.cells), key=lambda each: each.name)
    return _whole(
        f"<p>{len(used)} of {len(snapshot)} metrics have cells.</p>"
        f'<div style="max-height:480px;overflow:auto"><table><tr><th {_LEFT}>Path</th>'
        f"<th {_LEFT}>Cells</th></tr>{''.join(map(_row, used))}</table></div>"
    )


def _whole(content: str) -> str:
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'  # a $ is not a formula


def _paragraphs(sentences: Iterable[str]) -> str:
    return "".join(f"<p>{_text(each)}</p>" for each in sentences)


def _tables_of(profile: Profile) -> str:
    def table(titles: tuple[str, ...], rows: Iterable[tuple[str, tuple[float, ...]]]) -> str:
        head = "".join(f"<th {_LEFT}>{title}</th>" for title in titles)
        body = "".join(
            f"<tr><td {_LEFT}><code>{_text(name)}</code></td>"
            f"{''.join(f'<td>{each:.0%}</td>' for each in figures)}</tr>"
            for name, figures in islice(rows, _MOST_PARTS)
        )
        return f"<table><tr>{head}</tr>{body}</table>" if body else ""

    layers = (
        (each.name, (each.share, each.forward, each.backward)[: 3 if each.has_passes else 1])
        for each in profile.layers
    )
    ops = ((each.name, (each.share,)) for each in profile.ops)
    return table(("Layer", "Share", "Forward", "Backward"), layers) + table(("Op", "Share"), ops)


def _card(finding: Finding, has_cleared: bool) -> str:
    note = ", has cleared" if has_cleared else ""
    place = f"<br><code>{_text(f'{finding.location}: {finding.code}')}</code>"
    return (
        f'<p style="border-left:4px solid {_TONES[finding.severity]};padding-left:8px">'
        f"<b>{finding.kind}</b> ({finding.severity}{note}): "
        f"{_text(finding.summary)}{place if finding.location else ''}<br>"
        f"{_text(finding.advice)}</p>"
    )


def _row(metric: "Metric") -> str:
    lines = [
        _text(f"{_labels(metric.label_names, key)} {_value(value)}")
        for key, value in islice(metric.cells.items(), _MOST_CELLS)
    ]
    if more := len(metric.cells) - len(lines):
        lines.append(f"and {more:,} more")
    return (
        f"<tr><td {_LEFT}><code>{_text(metric.name)}</code><br><small>"
        f"{_text(metric.description)}</small></td><td {_LEFT}>{'<br>'.join(lines)}</td></tr>"
    )


def _labels(names: Iterable[str], values: Iterable[str]) -> str:
    pairs = zip(names, values, strict=True)
    return " ".join(f'{name}="{value[:_LONGEST_TEXT]}"' for name, value in pairs)


def _value(value: "Value") -> str:
    if not hasattr(value, "num"):
        return str(value)[:_LONGEST_TEXT]
    return f"count {value.num:.0f}" + (f", mean {value.sum / value.num:.4g}" if value.num else "")


def _text(text: str) -> str:
    return html.escape(text.encode(errors="backslashreplace").decode())
