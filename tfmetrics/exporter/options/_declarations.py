"""Declares every option. Its flag, variable, validation and row in the docs derive from here."""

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
    """The default of `registry`, which avoids importing prometheus_client until it is needed."""

    GLOBAL = enum.auto()


class OptionGroup(enum.Enum):
    """The headings in --help, in order."""

    MONITORING = "what to monitor"
    HTTP = "HTTP server (/metrics and the status page)"
    OUTPUTS = "reports and other outputs"
    PROCESSES = "several processes"
    METRICS = "metrics and labels"


@dataclass(frozen=True)
class Option:
    """The declaration of one option."""

    group: OptionGroup
    kind: _kinds.OptionType
    flag: str  # with its placeholder, if it takes a value; "" if it has none
    help: str
    default: Any = None
    commands: tuple[str, ...] = ("run",)  # the commands that accept the flag
    output: str = ""  # the module in exporter.outputs that it turns on
    replaces_port: bool = False  # with this output, no port opens unless one is given
    sets_label: str = ""  # a label that this output adds to every series

    @property
    def has_variable(self) -> bool:
        return self.kind is not _kinds.REGISTRY

    @property
    def off_flag(self) -> str:
        """The flag that turns off a switch that is on by default, or ""."""
        return f"--no-{self.flag.removeprefix('--')}" if self.default is True else ""


def _switch(group: OptionGroup, flag: str, help: str) -> Option:
    return Option(group, _kinds.SWITCH, flag, help, default=False)


class CollectorOptions(TypedDict, total=False):
    """The options of `Collector`, which every other function takes too."""

    include: Annotated[
        _Texts,
        Option(
            OptionGroup.METRICS,
            _kinds.GLOBS,
            "--include GLOB",
            "Export only the metrics whose path or name matches one of these patterns.",
        ),
    ]
    exclude: Annotated[
        _Texts,
        Option(
            OptionGroup.METRICS,
            _kinds.GLOBS,
            "--exclude GLOB",
            "Do not export the metrics that match these patterns, even if they are included.",
        ),
    ]
    max_cells: Annotated[
        int | None,
        Option(
            OptionGroup.METRICS,
            _kinds.CAP,
            "--max-cells N",
            "Export at most this many label combinations (cells) per metric. 0 means no limit.",
            default=1000,
        ),
    ]
    drop_labels: Annotated[
        Mapping[str, Iterable[str]] | None,
        Option(
            OptionGroup.METRICS,
            _kinds.LABELS_BY_PATH,
            "--drop-label PATH:LABEL",
            "Remove this label from the metric, and sum the series that differ only in it.",
        ),
    ]
    keep_labels: Annotated[
        Mapping[str, Iterable[str]] | None,
        Option(
            OptionGroup.METRICS,
            _kinds.LABELS_BY_PATH,
            "--keep-label PATH:LABEL",
            "Keep a high-cardinality label that is removed by default.",
        ),
    ]
    mute: Annotated[
        _Texts,
        Option(
            OptionGroup.MONITORING,
            _kinds.NAMES,
            "--mute KIND[:SUBJECT]",
            "Lower these findings to the severity info, so that they do not count as problems.",
            commands=("run", "demo", "serve"),
        ),
    ]
    labels: Annotated[
        Mapping[str, str] | None,
        Option(
            OptionGroup.METRICS,
            _kinds.LABELS,
            "--label NAME=VALUE",
            "Add this label to every series of TensorFlow and tfmetrics.",
        ),
    ]
    passive: Annotated[
        bool,
        _switch(
            OptionGroup.MONITORING,
            "--passive",
            "Do not patch TensorFlow or sample stacks in this process. Only TensorFlow's own "
            "metrics and those that your program records are exported.",
        ),
    ]


class PageOptions(CollectorOptions, total=False):
    """The options of `render`, `router` and `create_app`."""

    registry: Annotated[
        Any,
        Option(
            OptionGroup.METRICS,
            _kinds.REGISTRY,
            "",
            "A prometheus_client registry to export too, or None. Default: the global registry.",
            default=Registry.GLOBAL,
        ),
    ]


class StartOptions(PageOptions, total=False):
    """The keyword options of `start`."""

    directory: Annotated[
        _Path,
        Option(
            OptionGroup.PROCESSES,
            _kinds.PATH,
            "--directory DIR",
            "Directory shared by `tfmetrics serve` and its workers.",
            commands=("run", "serve"),
            output="_socket",
            replaces_port=True,
            sets_label="process",
        ),
    ]
    report: Annotated[
        _Path,
        Option(
            OptionGroup.OUTPUTS,
            _kinds.REPORT_FILE,
            "--report FILE",
            "Write a report of the run to this .html or .json file.",
            commands=("run", "demo"),
            output="_report",
        ),
    ]
    textfile: Annotated[
        _Path,
        Option(
            OptionGroup.OUTPUTS,
            _kinds.PROM_FILE,
            "--textfile FILE",
            "Write the metrics to this .prom file, for node_exporter's textfile collector.",
            output="_textfile",
            replaces_port=True,
            sets_label="textfile",
        ),
    ]
    push: Annotated[
        str | None,
        Option(
            OptionGroup.OUTPUTS,
            _kinds.GATEWAY,
            "--push URL",
            "Push the metrics to this Pushgateway.",
            output="_push",
            replaces_port=True,
        ),
    ]
    push_job: Annotated[
        str,
        Option(
            OptionGroup.OUTPUTS,
            _kinds.NAME,
            "--push-job NAME",
            "The job label of the pushed metrics.",
            default="tensorflow",
        ),
    ]
    push_group: Annotated[
        Mapping[str, str] | None,
        Option(
            OptionGroup.OUTPUTS,
            _kinds.GROUP,
            "--push-group NAME=VALUE",
            "Add this label to the Pushgateway grouping key, or override instance or rank.",
        ),
    ]
    otlp: Annotated[
        str | None,
        Option(
            OptionGroup.OUTPUTS,
            _kinds.ENDPOINT,
            "--otlp URL",
            "Send the metrics to this OTLP/HTTP endpoint. Requires `tfmetrics[otlp]`.",
            output="_otlp",
            replaces_port=True,
        ),
    ]
    interval: Annotated[
        float,
        Option(
            OptionGroup.OUTPUTS,
            _kinds.INTERVAL,
            "--interval SECONDS",
            "Seconds between two updates of a report or another output, from 0.01 to 86400.",
            default=15,
            commands=("run", "demo"),
        ),
    ]
    web_config: Annotated[
        _Path,
        Option(
            OptionGroup.HTTP,
            _kinds.PATH,
            "--web-config FILE",
            "Enable TLS and basic authentication from this Prometheus web configuration file.",
            commands=("run", "serve"),
        ),
    ]
    keras: Annotated[
        bool,
        Option(
            OptionGroup.MONITORING,
            _kinds.SWITCH,
            "--keras",
            "Record Keras's loss and metrics, and count the steps of evaluate and predict.",
            default=True,
        ),
    ]
    profile: Annotated[
        bool,
        _switch(
            OptionGroup.MONITORING,
            "--profile",
            "Break compute time down by layer and op with TensorFlow's profiler. It runs after "
            "warm-up, and again if the job slows down.",
        ),
    ]
    trace_memory: Annotated[
        bool,
        _switch(
            OptionGroup.MONITORING,
            "--trace-memory",
            "Find the lines whose allocations are kept. It traces for a few seconds at a time, "
            "and only while memory grows.",
        ),
    ]
    catch_sigterm: Annotated[
        bool,
        _switch(
            OptionGroup.OUTPUTS,
            "--catch-sigterm",
            "On SIGTERM, update the outputs once more before exiting. This installs a Python "
            "signal handler, unless your program has its own.",
        ),
    ]


class _Address(TypedDict, total=False):
    """The options that `start` also takes by position."""

    port: Annotated[
        int,
        Option(
            OptionGroup.HTTP,
            _kinds.PORT,
            "--port PORT",
            f"The port to listen on. 0 picks a free port. Default: {DEFAULT_PORT}.",
            commands=("run", "demo", "serve"),
            output="_port",
        ),
    ]
    host: Annotated[
        str,
        Option(
            OptionGroup.HTTP,
            _kinds.HOST,
            "--host HOST",
            "The address to listen on. Use 0.0.0.0 for all IPv4 interfaces, or :: to add IPv6.",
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
    "children": _switch(
        OptionGroup.PROCESSES,
        "--children",
        "Also monitor your program's child processes, and serve them all on one port.",
    ),
}
_ONLY_VARIABLES = {
    "disable": _switch(
        OptionGroup.MONITORING,
        "",
        "Turn tfmetrics off: `run` only runs your program, and `start` opens nothing.",
    ),
    "debug": _switch(
        OptionGroup.MONITORING,
        "",
        "Log tfmetrics's internal errors with tracebacks, and list what it installs.",
    ),
}
DECLARED = FOR_START | _FOR_LAUNCH | _ONLY_VARIABLES


def for_command(command: str) -> dict[str, Option]:
    return {
        name: option
        for name, option in DECLARED.items()
        if option.flag and command in option.commands
    }
