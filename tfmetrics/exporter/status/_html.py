"""The status page as one document, so that it works under any prefix, and from a file."""

import base64
import functools
import hashlib
import json
from pathlib import Path

from tfmetrics._model import _wording

REPORT_BEGINS = '<script id="report" type="application/json">'

_FILES = {
    "style": ["uplot/uPlot.min.css", "page.css"],
    "script": [
        "uplot/uPlot.iife.min.js",
        "text.js",
        "charts.js",
        "search.js",
        "metrics.js",
        "service.js",
        "verdict.js",
        "run.js",
        "inside.js",
        "page.js",
    ],
}


def page(report: str = "null") -> str:
    """`report` is JSON. Without one, the page asks the server that it came from."""
    before, after = _template()[0].split(REPORT_BEGINS)
    return before + REPORT_BEGINS + report.replace("<", "\\u003c") + after


def security_policy() -> str:
    return _template()[1]


@functools.cache
def _template() -> tuple[str, str]:
    def read(name: str) -> str:
        return (Path(__file__).parent / name).read_text("utf-8")  # importlib.resources would import

    words = {
        "states": _wording.STATES,
        "serviceStates": _wording.SERVICE_STATES,
        "endings": _wording.ENDINGS,
        "notTheCause": _wording.NOT_THE_CAUSE,
        "noSteps": _wording.NO_STEPS,
        "partlyMeasured": _wording.PARTLY_MEASURED,
        "nothingSeen": _wording.NOTHING_SEEN,
        "colours": _wording.COLOURS,
    }
    heads = {
        "style": "",
        "script": f'"use strict";\n/* uPlot:\n{read("uplot/LICENSE")}*/\n'
        f"const WORDS = {json.dumps(words)};\n",
    }
    html, policy = read("page.html"), "default-src 'none'; connect-src 'self'; img-src data:"
    for tag, names in _FILES.items():
        text = heads[tag] + "\n".join(map(read, names))
        html = html.replace(f"<{tag}></{tag}>", f"<{tag}>{text}</{tag}>")
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        policy += f"; {tag}-src 'sha256-{digest}'"
    return html, policy
