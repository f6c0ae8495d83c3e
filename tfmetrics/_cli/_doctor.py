"""`tfmetrics doctor`: checks the environment, and says how to fix what is wrong."""

import platform
import socket
import sys
from collections.abc import Callable

import tfmetrics
from tfmetrics import _wiring
from tfmetrics._cli._launch import AUTOSTART
from tfmetrics._session import current
from tfmetrics._types._errors import Error, UnsupportedError
from tfmetrics.exporter.options import _options
from tfmetrics.exporter.options._declarations import DECLARED, FOR_START
from tfmetrics.reader import _registry


def examine() -> bool:
    """Prints the checks. Returns False if TensorFlow cannot be read or a variable is invalid."""
    print(f"tfmetrics {tfmetrics.__version__}, Python {platform.python_version()}", end=" ")
    print(f"({sys.executable}), {platform.system()} {platform.machine()}", flush=True)
    configured = _report("variables", _variables)
    if readable := _report("registry", _registry_state):
        _report("traces", _trace_state, "note")
    if configured:
        _report("port", _port, "note")
    print(f"To monitor a program without changing its command, set PYTHONPATH={AUTOSTART}")
    return configured and readable


def _report(subject: str, check: Callable[[], str], on_failure: str = "FAIL") -> bool:
    try:
        print(f"ok    {subject}: {check()}", flush=True)
    except (Error, OSError) as error:
        print(f"{on_failure:<5} {subject}: {error}", flush=True)
        return False
    return True


def _variables() -> str:
    _options.resolve({}, FOR_START)
    for name in DECLARED.keys() - FOR_START.keys():
        _options.from_environment(name)
    return "all TFMETRICS_* variables are valid"


def _registry_state() -> str:
    count = len(_wiring.snapshot())
    return f"read {count} metrics from TensorFlow {_registry.tensorflow_version()}"


def _trace_state() -> str:
    if missing := current().probes.missing():
        raise UnsupportedError(f"this TensorFlow or Keras lacks {', '.join(missing)}")
    return "calls and traces of tf.function are counted"


def _port() -> str:
    options = _options.resolve({}, FOR_START)
    if (port := options.port) is None:
        return "not needed, because the TFMETRICS_* variables select another output"
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        socket.create_server((options.host, port), family=family).close()
    except OSError as error:
        raise OSError(f"{error.strerror}; choose another port with --port") from None
    return f"{port} is free on {options.host}"
