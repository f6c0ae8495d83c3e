"""Every option, declared once. Its flag, variable, check and row in the docs follow from here."""

import enum
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, TypedDict, get_type_hints

from tfmetrics.exporter.options import _kinds

DEFAULT_PORT = 10606

_Path: TypeAlias = str | os.PathLike[str] | None
_Texts: TypeAlias = str | Iterable[str] | None


class Registry(enum.Enum):
    GLOBAL = enum.auto()  # stands for prometheus_client's, which is imported only if it is used


@dataclass(frozen=True)
class Option:
    kind: _kinds.OptionType
    flag: str  # with its placeholder, if it takes a value; "" if it has none
    help: str
    default: Any = None
    commands: tuple[str, ...] = ("run",)  # that have the flag
    output: str = ""  # the module in exporter.outputs that it turns on
    replaces_port: bool = False  # with this output, no port opens unless one is given
    sets_label: str = ""  # which this output puts on every series

    @property
    def has_variable(self) -> bool:
        return self.kind is not _kinds.REGISTRY


def _switch(flag: str, help: str) -> Option:
    return Option(_kinds.SWITCH, flag, help, default=False)


class CollectorOptions(TypedDict, total=False):
    include: Annotated[
        _Texts,
        Option(
            _kinds.GLOBS,
            "--include GLOB",
            "Export only the metrics whose path matches one of these patterns.",
        ),
    ]
    exclude: Annotated[
        _Texts,
        Option(_kinds.GLOBS, "--exclude GLOB", "Leave these paths out, even if they are included."),
    ]
    max_cells: Annotated[
        int | None,
        Option(
            _kinds.CAP,
            "--max-cells N",
            "Export at most this many cells of a metric. None, or 0 as text, lifts the cap.",
            default=1000,
        ),
    ]
    drop_labels: Annotated[
        Mapping[str, Iterable[str]] | None,
        Option(
            _kinds.LABELS_BY_PATH,
            "--drop-label PATH:LABEL",
            "Sum these labels away. In Python, write {path: [label, ...]}.",
        ),
    ]
    keep_labels: Annotated[
        Mapping[str, Iterable[str]] | None,
        Option(
            _kinds.LABELS_BY_PATH,
            "--keep-label PATH:LABEL",
            "Export these labels, which are otherwise summed away because they have no bound.",
        ),
    ]
    mute: Annotated[
        _Texts,
        Option(
            _kinds.NAMES,
            "--mute KIND[:SUBJECT]",
            "Accept these findings. They count as info on this page, and in the whole process "
            "while a server that was given them runs.",
            commands=("run", "demo", "serve"),
        ),
    ]
    labels: Annotated[
        Mapping[str, str] | None,
        Option(
            _kinds.LABELS,
            "--label NAME=VALUE",
            "Add these labels to every series of TensorFlow and of tfmetrics.",
        ),
    ]
    passive: Annotated[
        bool,
        _switch(
            "--passive",
            "Patch nothing and sample no stacks, in the whole process. Only TensorFlow's registry "
            "and what the program records itself are exported.",
        ),
    ]


class PageOptions(CollectorOptions, total=False):
    registry: Annotated[
        Any,
        Option(
            _kinds.REGISTRY,
            "",
            "Serve this prometheus_client registry too: by default the global one, None for none.",
            default=Registry.GLOBAL,
        ),
    ]


class StartOptions(PageOptions, total=False):
    directory: Annotated[
        _Path,
        Option(
            _kinds.PATH,
            "--directory DIR",
            "Meet `tfmetrics serve` in this directory.",
            commands=("run", "serve"),
            output="_socket",
            replaces_port=True,
            sets_label="process",
        ),
    ]
    report: Annotated[
        _Path,
        Option(
            _kinds.REPORT_FILE,
            "--report FILE",
            "Keep a report of the run in this .html or .json file.",
            commands=("run", "demo"),
            output="_report",
        ),
    ]
    textfile: Annotated[
        _Path,
        Option(
            _kinds.PROM_FILE,
            "--textfile FILE",
            "Write this .prom file for node_exporter.",
            output="_textfile",
            replaces_port=True,
            sets_label="textfile",
        ),
    ]
    push: Annotated[
        str | None,
        Option(
            _kinds.GATEWAY,
            "--push URL",
            "Push to this Pushgateway.",
            output="_push",
            replaces_port=True,
        ),
    ]
    push_job: Annotated[
        str,
        Option(_kinds.NAME, "--push-job NAME", "Push as this job.", default="tensorflow"),
    ]
    push_group: Annotated[
        Mapping[str, str] | None,
        Option(
            _kinds.GROUP,
            "--push-group NAME=VALUE",
            "Add these labels to the pushed group, or replace its instance and rank.",
        ),
    ]
    otlp: Annotated[
        str | None,
        Option(
            _kinds.ENDPOINT,
            "--otlp URL",
            "Send to this OTLP/HTTP endpoint. It needs the extra `tfmetrics[otlp]`.",
            output="_otlp",
            replaces_port=True,
        ),
    ]
    interval: Annotated[
        float,
        Option(
            _kinds.INTERVAL,
            "--interval SECONDS",
            "Push, send or write this often, from 0.01 to 86400 seconds.",
            default=15,
            commands=("run", "demo"),
        ),
    ]
    web_config: Annotated[
        _Path,
        Option(
            _kinds.PATH,
            "--web-config FILE",
            "Guard the port with the TLS settings and passwords of this file.",
            commands=("run", "serve"),
        ),
    ]
    profile: Annotated[
        bool,
        _switch(
            "--profile",
            "Divide compute by layer and op, with TensorFlow's profiler: once the job has "
            "settled, and again when it slows.",
        ),
    ]
    catch_sigterm: Annotated[
        bool,
        _switch(
            "--catch-sigterm",
            "On SIGTERM, deliver once more before the process dies. This installs a Python signal "
            "handler, unless the program has its own.",
        ),
    ]


class _Address(TypedDict, total=False):
    """`start` takes these by position too."""

    port: Annotated[
        int,
        Option(
            _kinds.PORT,
            "--port PORT",
            f"Listen on this port, by default {DEFAULT_PORT}. 0 picks a free one.",
            commands=("run", "demo", "serve"),
            output="_port",
        ),
    ]
    host: Annotated[
        str,
        Option(
            _kinds.HOST,
            "--host HOST",
            "Listen on this address: 0.0.0.0 for all of IPv4, or :: for IPv6 too.",
            default="127.0.0.1",
            commands=("run", "demo", "serve"),
        ),
    ]


def _declared(group: type) -> dict[str, Option]:
    hints = get_type_hints(group, include_extras=True)
    return {name: hint.__metadata__[0] for name, hint in hints.items()}


FOR_COLLECTOR = _declared(CollectorOptions)
FOR_PAGE = _declared(PageOptions)
FOR_START = _declared(_Address) | _declared(StartOptions)
# For `run` and autostart. A program that calls `start` does the same in its own code.
_FOR_LAUNCH = {
    "keras": _switch("--keras", "Read the loss of fit, and count all Keras's steps."),
    "children": _switch(
        "--children", "Watch the processes that the program forks or starts too, all on one port."
    ),
}
_ONLY_VARIABLES = {
    "disable": _switch(
        "", "Turn everything off: `run` only runs the program, and `start` opens nothing."
    ),
    "debug": _switch(
        "", "Log the faults of tfmetrics with their tracebacks, and list what it installs."
    ),
}
DECLARED = FOR_START | _FOR_LAUNCH | _ONLY_VARIABLES


def for_command(command: str) -> dict[str, Option]:
    return {
        name: option
        for name, option in DECLARED.items()
        if option.flag and command in option.commands
    }
