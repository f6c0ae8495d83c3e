"""Keeps the modules that `run` imports before the program starts from shadowing its own.

A program may have a secrets.py or a yaml.py in a folder that it adds to its path later. So our
dependencies are removed from sys.modules, and each is restored only if an import resolves to the
same file. None is executed twice, which would break native modules.
"""

import sys
from collections.abc import Callable, Iterable
from importlib.machinery import ModuleSpec, PathFinder
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

# Python or our threads look these up in sys.modules, so they and their dependencies stay there.
# TensorFlow needs them too, so a program that shadowed one would also fail without tfmetrics.
_STAYING = {
    "asyncio",
    "concurrent",
    "email",
    "encodings",
    "logging",
    "threading",
    "typing",
}

# pytest loads the package of each plugin by itself, so it would make a second copy of this one.
_PYTEST_PLUGIN = "anyio"

_Package: TypeAlias = dict[str, ModuleType]  # a top-level module and its submodules, by name


def set_aside(imported: set[str], first_on_path: str) -> None:
    """Removes our dependencies from sys.modules. Python will put `first_on_path` on its path."""
    packages = _packages({name for name in imported - {"tfmetrics"} if sys.modules[name]})
    staying = _with_dependencies({*_STAYING, _PYTEST_PLUGIN} & packages.keys(), packages)
    if _PYTEST_PLUGIN in packages:  # or pytest warns that it is imported already
        plugin = sys.modules[_PYTEST_PLUGIN]
        plugin.__doc__ = f"{plugin.__doc__ or ''}\nPYTEST_DONT_REWRITE"
    is_path_safe = getattr(sys.flags, "safe_path", False)  # under python -P
    later_path = sys.path if is_path_safe else [first_on_path, *sys.path]
    aside = {}
    for name, package in packages.items():
        if _is_found(package[name], PathFinder.find_spec(name)):
            is_hiding = not _is_found(package[name], PathFinder.find_spec(name, later_path))
            if name not in staying or is_hiding:
                _remove(package)
                aside[name] = package
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(aside))


class _Finder:
    """Restores a package that was set aside, when an import resolves to its file."""

    def __init__(self, aside: dict[str, _Package]) -> None:
        self._aside = aside

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        package = self._aside.get(name)
        if package is None or name in sys.modules:
            return None
        spec = PathFinder.find_spec(name)
        if spec is None or not _is_found(package[name], spec):
            return None
        spec.loader = _ReusingLoader(spec.loader, package[name], lambda: self._put_back(name))  # type: ignore[assignment]  # a proxy
        return spec

    def _put_back(self, name: str) -> None:
        package = self._aside.pop(name, {})
        sys.modules.update(package)
        for used in _used_by(package) & self._aside.keys():  # as its own imports would have
            __import__(used)


class _ReusingLoader:
    """Returns a module that has already been executed."""

    def __init__(self, loader: Any, module: ModuleType, put_back: Callable[[], None]) -> None:
        self._loader, self._module, self._put_back = loader, module, put_back
        self._spec = module.__spec__

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._module

    def exec_module(self, module: ModuleType) -> None:
        module.__spec__ = self._spec
        self._put_back()


def _packages(imported: set[str]) -> dict[str, _Package]:
    packages: dict[str, _Package] = {name: {} for name in imported if "." not in name}
    for name in imported:
        if (top := _top(name)) in packages:
            packages[top][name] = sys.modules[name]
    return packages


def _with_dependencies(names: Iterable[str], packages: dict[str, _Package]) -> set[str]:
    found, waiting = set(), set(names)
    while waiting:
        found.add(name := waiting.pop())
        waiting |= (_used_by(packages[name]) & packages.keys()) - found
    return found


def _used_by(package: _Package) -> set[str]:
    """The top-level packages from which `package` has imported a module, class or function."""
    used = set()
    for module in package.values():
        for value in list(vars(module).values()):
            if issubclass(type(value), ModuleType):
                used.add(_top(value.__name__))
            elif issubclass(type(value), type | FunctionType):
                used.add(_top(str(value.__module__)))
    return used


def _is_found(module: ModuleType, spec: ModuleSpec | None) -> bool:
    file = vars(module).get("__file__")
    return file is not None and spec is not None and spec.origin == file


def _remove(package: _Package) -> None:
    for name in package:
        del sys.modules[name]


def _top(name: str) -> str:
    return name.partition(".")[0]
