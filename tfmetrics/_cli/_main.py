"""The command line."""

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

_DESCRIPTION = "TensorFlow's internal metrics (streamz) for Prometheus, Grafana and tests."


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)  # a new flag must break no abbreviation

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
    commands = parser.add_subparsers(required=True, metavar="{run,demo,compare,serve,list,doctor}")

    def command(name: str, action: object, summary: str) -> _Parser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(command=action)
        for dest, option in _declarations.for_command(name).items():
            flag, _, placeholder = option.flag.partition(" ")
            text = option.help + " It can be repeated." * option.kind.is_list
            text += f" The default is {option.default}." if option.default else ""
            if placeholder:
                sub.add_argument(flag, dest=dest, action="append", metavar=placeholder, help=text)
            else:
                sub.add_argument(flag, dest=dest, action="append_const", const="true", help=text)
        return sub

    run = command("run", _run, "run a program unchanged, serving its metrics")
    run.usage = "tfmetrics run [options] (script.py | -m module) [args ...]"
    run.add_argument("-m", dest="module", action="store_true", help="the program is a module")
    run.add_argument("program", nargs=argparse.REMAINDER, help="the program, and its arguments")

    demo = command("demo", _demo, "train or call a small model, serving its metrics")
    demo.add_argument("--seconds", type=_seconds, default=math.inf, help="default: until Ctrl-C")
    demo.add_argument(
        "--scenario", choices=["healthy", "slow-input", "retracing", "service"], default="healthy"
    )

    compare = command("compare", _compare, "what changed between the reports of two runs")
    compare.add_argument("old", metavar="OLD", help="a report, as .html or .json")
    compare.add_argument("new", metavar="NEW", help="another")
    compare.add_argument(
        "--fail-over",
        type=_percent,
        metavar="PERCENT",
        help="exit with status 1 if a step, or a service's call, takes over this much longer",
    )
    compare.add_argument("--json", action="store_true", help="print JSON rather than text")

    command("serve", _serve, "one /metrics for all the processes of a host")
    listing = command("list", _list, "each metric's path, exported name, type and labels")
    listing.add_argument("--json", action="store_true", help="print JSON rather than a table")
    command("doctor", _doctor, "can this environment be read, and if not, why")
    return parser


def _seconds(text: str) -> float:
    return _amount(text, "a number of seconds", math.inf)


def _percent(text: str) -> float:
    return _amount(text.strip().removesuffix("%"), "a percentage such as 10", sys.float_info.max)


def _amount(text: str, expected: str, most: float) -> float:
    try:
        if 0 <= (amount := float(text)) <= most:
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
        raise ConfigError("run needs a script, or -m and a module")
    _launch.run(_given(arguments), ["-m", *program] if arguments.module else program)


def _demo(arguments: argparse.Namespace) -> None:
    from tfmetrics._cli import _demo

    _demo.run(_given(arguments), arguments.scenario, arguments.seconds)


def _compare(arguments: argparse.Namespace) -> int:
    from tfmetrics._report._compare import Comparison, SavedRun

    comparison = Comparison(SavedRun.read(arguments.old), SavedRun.read(arguments.new))
    limit = arguments.fail_over
    has_failed = limit is not None and comparison.is_slower_by_over(limit)
    if arguments.json:
        print(json.dumps({**comparison.as_json(), "failed": has_failed}, indent=2))
    else:
        work = "calls" if comparison.calls else "steps"
        verdict = [f"\nFailed: {work} are over {limit:g}% slower."] if has_failed else []
        text = "\n".join([*comparison.lines(), *verdict])
        print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))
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
