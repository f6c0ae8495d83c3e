"""Renders a Status or a Snapshot as HTML without scripts, which any notebook can display."""

import html
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from tfmetrics._report import _summary
from tfmetrics._report._summary import Json
from tfmetrics._report._wording import (
    COLOURS,
    NO_PROBLEM,
    PARTLY_MEASURED,
    PARTLY_MEASURED_MEANING,
    STATES,
    ending_title,
)
from tfmetrics._types._formatting import duration

if TYPE_CHECKING:
    from tfmetrics._types._snapshot import Metric, Snapshot, Value

_MAX_CELLS = 10
_MAX_PROFILE_ROWS = 10
_MAX_TEXT_LENGTH = 200
_LEFT = 'style="text-align:left;vertical-align:top"'
_SEVERITY_COLOURS = {"critical": "#d9483f", "warning": "#e8792b", "info": "#8d99a8"}


def of_status(status: Json) -> str:
    """`status` is the result of `Status.as_json()`."""
    figures = [*_summary.opening(status), *_summary.call_lines(status), *_summary.gpu_lines(status)]
    parts = [
        f"<h3>{_text(_title(status))}</h3>",
        _paragraphs(figures),
        _paragraphs(_remarks(status)),
        _breakdown(status),
        _profile_tables(status["profile"]) if status["profile"] else "",
        *(_finding_card(each, status) for each in _summary.ranked_findings(status)),
        *(f"<p><b>Blind spot:</b> {_text(each)}</p>" for each in status["blind_spots"]),
    ]
    return _container("".join(parts))


def of_comparison(text: str, per_step: Mapping[str, Mapping[str, float]]) -> str:
    """`per_step` has the seconds of each activity, by the name of the run. It may be empty."""
    longest = max((sum(each.values()) for each in per_step.values()), default=0.0)
    shown = dict.fromkeys(name for time in per_step.values() for name in _summary.shares(time))
    bars = (
        f"<div>{name}: {duration(sum(time.values()))} per step</div>{_bar(time, shown, longest)}"
        for name, time in per_step.items()
    )
    legend = f"<p>{' &nbsp; '.join(map(_key, shown))}</p>" if shown else ""
    style = "font-family:monospace;white-space:pre-wrap"  # JupyterLab's pre has the text's font
    return _container(f'{"".join(bars)}{legend}<pre style="{style}">{_text(text)}</pre>')


def of_profile(profile: Json, blind_spot: str) -> str:
    return _container(_profile_tables(profile) + _paragraphs(filter(None, [blind_spot])))


def of_snapshot(snapshot: "Snapshot") -> str:
    used = sorted((each for each in snapshot.values() if each.cells), key=lambda each: each.name)
    return _container(
        f"<p>{len(used)} of {len(snapshot)} metrics have values.</p>"
        f'<div style="max-height:480px;overflow:auto"><table><tr><th {_LEFT}>Path</th>'
        f"<th {_LEFT}>Values</th></tr>{''.join(map(_row, used))}</table></div>"
    )


def _container(content: str) -> str:
    # These classes stop the notebook from reading a $ as the start of a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def _paragraphs(sentences: Iterable[str]) -> str:
    return "".join(f"<p>{_text(each)}</p>" for each in sentences)


def _title(status: Json) -> str:
    if ending := status["ending"]:
        problem = _main_problem(status) if ending["outcome"] == "success" else None
        return problem or ending_title(ending["how"], ending["outcome"])
    if status["state"] == "healthy" and status["blind_spots"]:
        return PARTLY_MEASURED
    active = _summary.ranked_findings({**status, "past_findings": []})
    if status["state"] == "problem" and active:
        return _summary.finding_name(active[0])
    return STATES[status["state"]][0]


def _main_problem(status: Json) -> str | None:
    serious = (each for each in _summary.ranked_findings(status) if each["severity"] != "info")
    return next(map(_summary.finding_name, serious), None)


def _remarks(status: Json) -> list[str]:
    """What there is to say if no finding is the headline."""
    if not status["ending"]:
        return [status["remark"]] if status["state"] == "healthy" and status["remark"] else []
    if status["ending"]["outcome"] != "success" or _main_problem(status):
        return []
    return [status["remark"] or (PARTLY_MEASURED_MEANING if status["blind_spots"] else NO_PROBLEM)]


def _breakdown(status: Json) -> str:
    time = status["time"]
    bar = _bar(time, _summary.shares(time), sum(time.values()))
    legend = (f"{_key(name)} {share:.0%}" for name, share in _summary.shares(time).items())
    lines = (f"{activity}: {place}" for activity, place in _summary.top_lines(status).items())
    return (
        f"<p><b>Time breakdown ({_summary.period(status)})</b></p>{bar}"
        f"<p>{' &nbsp; '.join(legend)}</p>{_paragraphs(lines)}"
    )


def _bar(time: Mapping[str, float], activities: Iterable[str], full_seconds: float) -> str:
    parts = (
        f'<div style="width:{time[name] / full_seconds:.2%};background:{COLOURS[name]}"></div>'
        for name in activities
    )
    return f'<div style="display:flex;height:20px;max-width:720px">{"".join(parts)}</div>'


def _key(activity: str) -> str:
    return f'<span style="color:{COLOURS[activity]}">■</span> {activity}'


def _profile_tables(profile: Json) -> str:
    layers = _share_table(profile["layers"], "Layer", "Share", "Forward", "Backward")
    return layers + _share_table(profile["ops"], "Op", "Share")


def _share_table(entries: Sequence[Json], *titles: str) -> str:
    rows = []
    for each in entries[:_MAX_PROFILE_ROWS]:
        has_passes = each.get("forward") or each.get("backward")
        keys = ("share", "forward", "backward") if has_passes else ("share",)
        cells = "".join(f"<td>{each[key]:.0%}</td>" for key in keys)
        rows.append(f"<tr><td {_LEFT}><code>{_text(each['name'])}</code></td>{cells}</tr>")
    head = "".join(f"<th {_LEFT}>{title}</th>" for title in titles)
    return f"<table><tr>{head}</tr>{''.join(rows)}</table>" if rows else ""


def _finding_card(finding: Json, status: Json) -> str:
    name, state = _summary.finding_name(finding), _summary.finding_state(finding, status)
    lines = [f"<b>{_text(name)}</b>, {state}", _text(finding["summary"])]
    if finding["location"]:
        lines.append(f"<code>{_text(_summary.place(finding))}</code>")
    lines.append(f"<b>Fix:</b> {_text(finding['advice'])}")
    style = f"border-left:4px solid {_SEVERITY_COLOURS[finding['severity']]};padding-left:8px"
    return f'<p style="{style}">{"<br>".join(lines)}</p>'


def _row(metric: "Metric") -> str:
    lines = [
        _text(f"{_labels(metric.label_names, key)} {_value(value)}")
        for key, value in islice(metric.cells.items(), _MAX_CELLS)
    ]
    if more := len(metric.cells) - len(lines):
        lines.append(f"and {more:,} more")
    return (
        f"<tr><td {_LEFT}><code>{_text(metric.name)}</code><br><small>"
        f"{_text(metric.description)}</small></td><td {_LEFT}>{'<br>'.join(lines)}</td></tr>"
    )


def _labels(names: Iterable[str], values: Iterable[str]) -> str:
    pairs = zip(names, values, strict=True)
    return " ".join(f'{name}="{value[:_MAX_TEXT_LENGTH]}"' for name, value in pairs)


def _value(value: "Value") -> str:
    if not hasattr(value, "num"):
        return str(value)[:_MAX_TEXT_LENGTH]
    return f"count {value.num:.0f}" + (f", mean {value.sum / value.num:.4g}" if value.num else "")


def _text(text: str) -> str:
    return html.escape(text.encode(errors="backslashreplace").decode())
