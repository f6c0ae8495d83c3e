"""Notices that the program is about to replace itself with `os.exec*`, which runs no exit hook."""

import os
import pathlib
from collections.abc import Callable
from typing import Any, TypeAlias

from tfmetrics._runtime._faults import debug, log_fault

# It gets the path, arguments and environment of the new program, and returns variables to add.
BeforeExec: TypeAlias = Callable[[str, list[str], dict[str, str]], dict[str, str]]

_NAMES = ("execv", "execve")  # the other exec functions call these
_PLAIN = (str, bytes, pathlib.PosixPath)  # converting any other type could run the program's code


class ExecHook:
    """Wraps `os.execv` and `os.execve`. A forked child's calls pass through unchanged."""

    def __init__(self) -> None:
        self._patches: dict[str, tuple[object, object]] = {}  # the original and its wrapper

    def install(self, before_exec: BeforeExec) -> None:
        pid, execve = os.getpid(), os.execve

        def wrap(original: Callable[..., Any]) -> Callable[..., Any]:
            def wrapper(*arguments: Any, **keywords: Any) -> Any:
                is_ours = self._patches and os.getpid() == pid and not keywords
                if is_ours and (environment := _environment(before_exec, *arguments)):
                    return execve(arguments[0], arguments[1], environment)
                return original(*arguments, **keywords)

            wrapper.__module__, wrapper.__doc__ = "os", original.__doc__
            wrapper.__name__ = wrapper.__qualname__ = original.__name__
            return wrapper

        for name in _NAMES:
            original = getattr(os, name)
            self._patches[name] = original, wrap(original)
            setattr(os, name, self._patches[name][1])
        debug("patched os.execv and os.execve")

    def remove(self) -> None:
        """A wrapper that other code has wrapped in turn stays, and passes every call on."""
        while self._patches:
            name, (original, wrapper) = self._patches.popitem()
            if getattr(os, name) is wrapper:
                setattr(os, name, original)


def _environment(
    before_exec: BeforeExec, path: Any = None, argv: Any = None, given: Any = None, *_: object
) -> dict[str, str] | None:
    """The environment for the new program, or None to leave the call as it is."""
    try:
        variables = os.environ if given is None else given
        if type(argv) not in (list, tuple) or type(variables) not in (dict, type(os.environ)):
            return None
        if any(type(each) not in _PLAIN for each in [path, *argv, *variables, *variables.values()]):
            return None
        decoded = {os.fsdecode(name): os.fsdecode(value) for name, value in variables.items()}
        added = before_exec(os.fsdecode(path), list(map(os.fsdecode, argv)), decoded)
        return decoded | added if added else None
    except Exception as error:
        log_fault("exec", "cannot follow the program through os.exec", error)
        return None
