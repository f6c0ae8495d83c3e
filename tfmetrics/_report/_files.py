"""Builds the status page as one HTML document, and reads and writes report files."""

import base64
import functools
import hashlib
import json
import re
from pathlib import Path

from tfmetrics._report import _wording
from tfmetrics._types._errors import ConfigError
from tfmetrics._types._status import FORMAT, Json

MOST_BYTES = 32 * 2**20

REPORT_BEGINS = '<script id="report" type="application/json">'

_FOLDER = Path(__file__).with_name("page")  # importlib.resources would import modules in our thread
_FILES = {
    "style": ["uplot/uPlot.min.css", "page.css"],
    "script": [
        "uplot/uPlot.iife.min.js",
        "text.js",
        "chart_list.js",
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


def encode(report: Json, path: str) -> bytes:
    text = json.dumps(report, allow_nan=False, separators=(",", ":"))
    return (text + "\n" if path.lower().endswith(".json") else page(text)).encode()


def read(path: str) -> Json:
    """Reads a JSON or HTML report. The content decides which, not the file name."""
    try:
        with open(path, "rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MOST_BYTES:
        raise ConfigError(f"{path} is not a report: it is larger than {MOST_BYTES // 2**20} MiB")
    embedded = re.search(re.escape(REPORT_BEGINS).encode() + b"([^<]*)</script>", content)
    try:
        report = json.loads(embedded[1] if embedded else content)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not a report: it contains no valid JSON ({error})") from None
    if (
        not isinstance(report, dict)
        or type(number := report.get("format")) is not int
        or number < 1
    ):
        raise ConfigError(
            f"{path} is not a report: it has no format number. Write a report with --report."
        )
    if number > FORMAT:
        raise ConfigError(
            f"{path} has format {number}, but this version reads only up to format {FORMAT}. "
            "Upgrade tfmetrics."
        )
    return report


def page(report: str = "null") -> str:
    """Returns the page with the JSON `report` embedded. Without one, the page polls its server."""
    before, after = _template()[0].split(REPORT_BEGINS)
    return before + REPORT_BEGINS + report.replace("<", "\\u003c") + after


def security_policy() -> str:
    return _template()[1]


@functools.cache
def _template() -> tuple[str, str]:
    """Returns the HTML, and a Content-Security-Policy that allows only its own script and style."""

    def read(name: str) -> str:
        return (_FOLDER / name).read_text("utf-8")

    words = {
        "states": _wording.STATES,
        "serviceStates": _wording.SERVICE_STATES,
        "endings": _wording.ENDINGS,
        "notTheCause": _wording.NOT_THE_CAUSE,
        "noProblem": _wording.NO_PROBLEM,
        "noSteps": _wording.NO_STEPS,
        "partlyMeasured": _wording.PARTLY_MEASURED,
        "partlyMeasuredMeaning": _wording.PARTLY_MEASURED_MEANING,
        "colours": _wording.COLOURS,
        "requestParts": _wording.REQUEST_PARTS,
        "requestColours": _wording.REQUEST_COLOURS,
        "memoryKinds": _wording.MEMORY_KINDS,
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
