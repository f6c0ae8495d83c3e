"""Imports modules by name, and runs callbacks when the program imports a module.

autostart/sitecustomize.py loads this file into every Python process, so it imports nothing that the
interpreter has not already loaded.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def load_module(name: str) -> "ModuleType":
    """Imports a module the way an import statement does.

    On Python 3.10, importlib.import_module takes a lock even for a loaded module, and a child that
    is forked at that moment waits for the lock forever.
    """
    __import__(name)
    return sys.modules[name]


def imported(name: str) -> "dict[str, Any]":
    """The globals of a module, or an empty dict if its import has not finished."""
    try:
        # Plain attribute access would make a lazily loaded module import itself.
        namespace: dict[str, Any] = object.__getattribute__(sys.modules[name], "__dict__")
    except (KeyError, AttributeError):
        return {}
    return {} if getattr(namespace.get("__spec__"), "_initializing", False) else namespace


def after_import(name: str, callback: "Callable[[str], object]") -> None:
    """Calls `callback(name)` in the importing thread after the import. It must not raise."""
    _hook.callbacks.setdefault(name, []).append(callback)
    if _hook not in sys.meta_path:
        sys.meta_path.insert(0, _hook)


def cancel_after_import(callback: "Callable[[str], object]") -> None:
    """Removes a callback. Removing the last one also removes the import hook."""
    for name, callbacks in list(_hook.callbacks.items()):
        _hook.callbacks[name] = [each for each in callbacks if each != callback]
        if not _hook.callbacks[name]:
            del _hook.callbacks[name]
    if not _hook.callbacks and _hook in sys.meta_path:
        # Assign a new list. Changing it in place could make another thread's import skip a finder.
        sys.meta_path = [each for each in sys.meta_path if each is not _hook]


class _Hook:
    """A sys.meta_path finder that wraps the loader of each module that has callbacks."""

    def __init__(self) -> None:
        self.callbacks: dict[str, list[Callable[[str], object]]] = {}
        self._asking_others = False

    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> "ModuleSpec | None":
        if (callbacks := self.callbacks.get(name)) is None or self._asking_others:
            return None
        self._asking_others = True  # Python holds its import lock around find_spec
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(
                filter(None, (each.find_spec(name, path, target) for each in finders)), None
            )
        finally:
            self._asking_others = False
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _NotifyingLoader(spec.loader, name, callbacks)  # type: ignore[assignment]  # a proxy
        return spec


class _NotifyingLoader:
    """A loader proxy that runs the callbacks after the module has been executed."""

    def __init__(
        self, loader: "Any", name: str, callbacks: "list[Callable[[str], object]]"
    ) -> None:
        self._loader, self._name, self._callbacks = loader, name, callbacks

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "ModuleType") -> None:
        module.__loader__ = self._loader
        if module.__spec__ is not None:
            module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for callback in self._callbacks:
            callback(self._name)

    # With this file name, Python omits the frame from tracebacks and skips it for warnings.
    exec_module.__code__ = exec_module.__code__.replace(co_filename="<frozen importlib._bootstrap>")


_hook = _Hook()
