"""`run --children`: each process of the program that has TensorFlow starts as under autostart."""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from typing import Any

from tfmetrics._cli import _last_wait
from tfmetrics._host._faults import describe, say
from tfmetrics._model._errors import ConfigError
from tfmetrics.exporter.options import _options
from tfmetrics.exporter.options._declarations import FOR_START

_VARIABLE = "_TFMETRICS_CHILDREN"


def prepare(given: dict[str, Any], keras: bool) -> dict[str, str]:
    """Opens the port, if one is wanted. Returns variables for the program."""
    options = _options.resolve(given, FOR_START, warn=lambda *_: None)
    variables = {}
    if options.port is not None:
        from tfmetrics._cli._companion import Companion

        is_private = options.directory is None
        if is_private:
            if "process" in options.labels:
                raise ConfigError(f"labels={options.labels!r}: 'process' is set for you here")
            given = {**given, "directory": tempfile.mkdtemp(prefix="tfmetrics-")}
            options = options.replace(directory=given["directory"])
        companion = Companion(options, removes_directory=is_private)
        companion.start()
        variables[_last_wait.VARIABLE] = str(companion.sign)
    settings = {"given": given, "keras": keras, "program": os.getpid()}
    return {**variables, _VARIABLE: json.dumps(settings)}


def handed_down() -> dict[str, Any] | None:
    return json.loads(os.environ[_VARIABLE]) if _VARIABLE in os.environ else None


def repeat_in_forks(start: Callable[[], None]) -> None:
    """Call it after the first start, so that our other handlers have reset the child before."""

    def in_child() -> None:
        forker = sys._getframe().f_back
        if forker and forker.f_globals.get("__name__") == "subprocess":  # it is about to exec
            return
        try:
            start()
        except Exception as error:
            say(f"not started: {describe(error)}")

    os.register_at_fork(after_in_child=in_child)
