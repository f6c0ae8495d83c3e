"""The `tfmetrics` command: its parser, its subcommands and its error handling."""

import argparse
import json
import math
import os
import signal
import sys
from typing import Any, NoReturn

import tfmetrics
from tfmetrics._runtime._secrets import hide_in_url
from tfmetrics._types._errors import ConfigError, Error
from tfmetrics.exporter.options import _declarations, _options

_DESCRIPTION = (
    "Exports TensorFlow's internal metrics to Prometheus and to your tests, "
    "and shows where a job's time goes."
)
_RUN_USAGE = """tfmetrics run [options] script.py [args ...]
       tfmetrics run [options] -m module [args ...]
       tfmetrics run [options] python [flags] (script.py | -m module) [args ...]
       tfmetrics run [options] command [args ...]"""


class _Parser(argparse.ArgumentParser):
    """A parser that raises ConfigError, with any password in a URL hidden."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)  # a new flag could break an abbreviation

    def error(self, message: str) -> NoReturn:
        for argument in sys.argv:
            message = message.replace(argument, hide_in_url(argument))
        raise ConfigError(f"{message} (see {self.prog} --help)")


def main() -> int:
    try:
        arguments = _parser().parse_args()
        status = int(arguments.command(arguments) or 0)
        sys.stdout.flush()
        return status
    except Error as error:
        message = getattr(error, "strerror", None) or str(error)
        print("tfmetrics:", " ".join(message.splitlines()), file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 1
    except BrokenPipeError:  # as in `tfmetrics list | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _parser() -> _Parser:
    parser = _Parser(prog="tfmetrics", description=_DESCRIPTION)
    parser.add_argument("--version", action="version", version=f"tfmetrics {tfmetrics.__version__}")
    commands = parser.add_subparsers(required=True, title="commands", metavar="COMMAND")

    def command(name: str, action: object, summary: str, details: str = "") -> _Parser:
        description = f"{summary[0].upper()}{summary[1:]}. {details}"
        sub = commands.add_parser(name, help=summary, description=description)
        sub.set_defaults(command=action)
        _add_options(sub, _declarations.for_command(name))
        return sub

    run = command(
        "run",
        _run,
        "run a Python program and export its metrics",
        "The program needs no changes. When it ends, a summary shows where its time went. "
        "Each option also has an environment variable, such as TFMETRICS_PORT.",
    )
    run.usage = _RUN_USAGE
    run.add_argument("-m", dest="module", action="store_true", help="Run the program as a module.")
    run.add_argument(
        "program",
        nargs=argparse.REMAINDER,
        help="A script, a python command line, or an installed Python command such as gunicorn "
        "or pytest, followed by its arguments.",
    )

    demo = command("demo", _demo, "run a small example job and export its metrics")
    demo.usage = "tfmetrics demo [options]"
    demo.add_argument(
        "--seconds",
        type=_seconds,
        default=math.inf,
        help="Stop after this many seconds. By default, the demo runs until Ctrl-C.",
    )
    demo.add_argument(
        "--scenario",
        choices=["healthy", "slow-input", "retracing", "service"],
        default="healthy",
        help="Train a healthy model (the default), train with a slow input pipeline or with "
        "retracing, or serve a SavedModel.",
    )

    show = command("show", _show, "print the summary of a saved report")
    show.add_argument("path", metavar="REPORT", help="An .html or .json file written by --report.")

    compare = command("compare", _compare, "show what changed between the reports of two runs")
    compare.add_argument("old", metavar="OLD", help="The baseline's report, as .html or .json.")
    compare.add_argument("new", metavar="NEW", help="The report to compare with the baseline.")
    compare.add_argument(
        "--fail-over",
        type=_percent,
        metavar="PERCENT",
        help="Exit with status 1 if steps, or a service's calls, are more than PERCENT slower.",
    )
    compare.add_argument("--json", action="store_true", help="Print JSON instead of text.")

    serve = command(
        "serve",
        _serve,
        "serve the metrics of several worker processes on one port",
        "Start each worker with the same --directory.",
    )
    serve.usage = "tfmetrics serve --directory DIR [options]"
    listing = command("list", _list, "list each metric's path, exported name, type and labels")
    listing.add_argument("--json", action="store_true", help="Print JSON instead of a table.")
    command("doctor", _doctor, "check that tfmetrics works in this environment")
    return parser


def _add_options(parser: _Parser, options: dict[str, _declarations.Option]) -> None:
    """Adds the flags under the headings of their groups. --help omits a group that is empty."""
    groups = {each: parser.add_argument_group(each.value) for each in _declarations.OptionGroup}
    for name, option in options.items():
        flag, _, placeholder = option.flag.partition(" ")
        text = option.help
        if option.kind.is_list:
            text += " Can be repeated."
        if option.default:
            text += f" Default: {'on' if option.off_flag else option.default}."
        add = groups[option.group].add_argument
        if placeholder:
            add(flag, dest=name, action="append", metavar=placeholder, help=text)
        else:
            add(flag, dest=name, action="append_const", const="true", help=text)
        if option.off_flag:
            text = f"Turn {flag} off."
            add(option.off_flag, dest=name, action="append_const", const="false", help=text)


def _seconds(text: str) -> float:
    return _amount(text, "a number of seconds", math.inf)


def _percent(text: str) -> float:
    return _amount(text.strip().removesuffix("%"), "a percentage such as 10", sys.float_info.max)


def _amount(text: str, expected: str, maximum: float) -> float:
    try:
        if 0 <= (amount := float(text)) <= maximum:
            return amount
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected {expected}, not {text!r}")


def _given(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        option: _options.from_flag(option, texts)
        for option in _declarations.DECLARED
        if (texts := getattr(arguments, option, None))
    }


def _run(arguments: argparse.Namespace) -> None:
    from tfmetrics._cli import _launch

    program = arguments.program[1:] if arguments.program[:1] == ["--"] else arguments.program
    if not program:
        raise ConfigError("run needs a script, a Python command, or -m and a module")
    _launch.run(_given(arguments), ["-m", *program] if arguments.module else program)


def _demo(arguments: argparse.Namespace) -> None:
    from tfmetrics._cli import _demo

    _demo.run(_given(arguments), arguments.scenario, arguments.seconds)


def _show(arguments: argparse.Namespace) -> None:
    from tfmetrics._report import _files, _summary

    _print_safely(_summary.of_report(_files.read(arguments.path)))


def _print_safely(text: str) -> None:
    """Escapes the characters that stdout cannot encode, as a report may hold any file name."""
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def _compare(arguments: argparse.Namespace) -> int:
    from tfmetrics._report._compare import Comparison, SavedRun

    comparison = Comparison(SavedRun.read(arguments.old), SavedRun.read(arguments.new))
    limit = arguments.fail_over
    slower = [] if limit is None else comparison.slower_by_over(limit)
    has_failed = bool(slower)
    if arguments.json:
        print(json.dumps({**comparison.as_json(), "failed": has_failed}, indent=2))
    else:
        work = " and ".join(slower)
        verdict = [f"\nFailed: {work} are over {limit:g}% slower."] if has_failed else []
        _print_safely("\n".join([*comparison.lines(), *verdict]))
    return int(has_failed)


def _serve(arguments: argparse.Namespace) -> None:
    from tfmetrics._cli import _serve

    options = _options.resolve(_given(arguments), _declarations.for_command("serve"))
    if options.directory is None:
        raise ConfigError("serve needs --directory, or TFMETRICS_DIRECTORY")
    port = _declarations.DEFAULT_PORT if options.port is None else options.port
    _serve.until_signal(options.replace(port=port))


def _list(arguments: argparse.Namespace) -> None:
    from tfmetrics._cli import _listing

    rows = _listing.rows()
    print(_listing.as_json(rows) if arguments.json else _listing.as_table(rows))


def _doctor(arguments: argparse.Namespace) -> int:
    from tfmetrics._cli import _doctor

    return 0 if _doctor.examine() else 1
