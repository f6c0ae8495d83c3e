"""Starts tfmetrics in each process that imports TensorFlow, if this folder is on PYTHONPATH.

The options come from the TFMETRICS_* variables, or from `tfmetrics run`. Every Python process of a
container may run this file, whatever its version. So it stays small, imports tfmetrics only when
needed, and never raises.
"""

import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.dirname(_FOLDER)
_FIRST_PID = os.getpid()
_LIBRARIES = ("tensorflow", "keras", "tf_keras")
_LITE_LIBRARIES = ("ai_edge_litert", "tflite_runtime")  # these need no TensorFlow
_ON = ("1", "on", "true", "yes")
_SourceFileLoader = type(globals()["__loader__"])  # without importing importlib


def _load(name: str, file: str) -> object:
    """Loads a module by its file, because the package may not be on this interpreter's path."""
    module = type(sys)(name)
    module.__file__ = os.path.join(_PACKAGE, file)
    _SourceFileLoader(name, module.__file__).exec_module(module)
    return module


def _start(is_before_program: bool = False) -> None:
    modules_before = set(sys.modules)
    try:
        import importlib.util

        if "tfmetrics" not in sys.modules and not importlib.util.find_spec("tfmetrics"):
            sys.modules["tfmetrics"] = package = _load("tfmetrics", "__init__.py")  # type: ignore[assignment]  # a module
            package.__path__ = [_PACKAGE]  # type: ignore[attr-defined]  # a module
        from tfmetrics._cli import _launch

        if is_before_program:
            _launch.start_before_program(modules_before)
        else:
            _launch.start_after_import()
    except Exception as error:
        faults = sys.modules.get("tfmetrics._runtime._faults")
        if faults:
            faults.log_fault("start", "not started", error)
            return
        try:  # unbuffered, because a failed flush at exit would make the exit status 120
            if sys.__stderr__:  # if stderr was closed, descriptor 2 may be the program's own file
                os.write(2, ("tfmetrics: not started: %s\n" % error).encode(errors="replace"))  # noqa: UP031 - any Python
        except OSError:
            return


def _start_in_worker() -> None:
    """Starts here or, in multiprocessing's forkserver, in the children that do the work."""
    is_forkserver = "from multiprocessing.forkserver import main" in " ".join(sys.orig_argv)
    if is_forkserver and os.getpid() == _FIRST_PID:
        sys.modules["multiprocessing.util"].register_after_fork(_start, _start_in_child)
    else:
        _start()


def _start_in_child(_: object) -> None:
    if os.getppid() == _FIRST_PID:  # and not in what that child forks
        _start()


def _start_after_imports() -> None:
    """Waits for the outermost import to end, because TensorFlow and Keras import each other."""
    imports = vars(_load("tfmetrics_imports", "_runtime/_imports.py"))
    has_started = False

    def on_import(finished: str) -> None:
        nonlocal has_started
        others = [name for name in _LIBRARIES if name != finished and sys.modules.get(name)]
        is_used = "tensorflow" in sys.modules or finished in _LITE_LIBRARIES
        if is_used and all(map(imports["imported"], others)) and not has_started:
            has_started = True
            _start_in_worker()

    for name in _LIBRARIES + _LITE_LIBRARIES:
        imports["after_import"](name, on_import)


def _install() -> None:
    if os.environ.get("TFMETRICS_DISABLE", "").strip(" \t\r\n'\"").lower() in _ON:
        return
    is_plain_run = "_TFMETRICS_RUN" in os.environ
    if is_plain_run or os.environ.get("_TFMETRICS_EARLY") in ("all", str(_FIRST_PID)):
        _start(is_before_program=True)
    if not is_plain_run and sys.version_info >= (3, 10):
        _start_after_imports()


def _chain() -> None:
    """Runs the sitecustomize module that this one shadows."""
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(_FOLDER)]
try:
    _chain()  # site reports any error in that file, as usual
finally:
    _install()
