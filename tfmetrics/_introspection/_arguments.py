"""Shows an exception's arguments as repr() would, without running any of the program's code."""

import itertools
import pathlib
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from tfmetrics._runtime import _secrets

_MAX_DEPTH = 3
_MAX_ITEMS = 20
_MAX_TEXT = 5000  # characters of one string
_MAX_INT_BITS = 1000  # repr() refuses a very long number
_TEMPLATES: dict[Any, str] = {tuple: "(%s)", list: "[%s]", set: "{%s}", frozenset: "{%s}"}


def class_field(kind: type, name: str) -> Any:
    """Reads an attribute such as __name__ or __mro__, bypassing the metaclass."""
    return vars(type)[name].__get__(kind)


def shown(value: Any, depth: int = _MAX_DEPTH) -> str:
    """An object that only its own code can describe appears as its class, such as <Config>."""
    kind = type(value)
    name = class_field(kind, "__name__")
    if value is None or kind is bool:
        return repr(value)
    if issubclass(kind, str):
        return repr(str.__getitem__(value, slice(_MAX_TEXT)))
    if issubclass(kind, bytes):
        return repr(bytes.__getitem__(value, slice(_MAX_TEXT)))
    if issubclass(kind, int) and int.bit_length(value) <= _MAX_INT_BITS:
        return int.__repr__(value)
    if issubclass(kind, float):
        return float.__repr__(value)
    if kind is pathlib.PosixPath:
        return repr(str(value))
    if depth == 0:
        return f"<{name}>"
    if issubclass(kind, dict):
        return "{" + _joined(_entries(dict.items(value), depth - 1)) + "}"
    for base, template in _TEMPLATES.items():
        if issubclass(kind, base):
            return template % _joined(_items(base.__iter__(value), depth - 1))
    if issubclass(kind, BaseException):
        return f"{name}{arguments(value, depth - 1)}"
    return _of_numpy(value) or f"<{name}>"


def arguments(error: BaseException, depth: int = _MAX_DEPTH) -> str:
    """The error's arguments, in parentheses.

    A class with its own __str__ may leave some out on purpose, so its containers are not opened.
    """
    values = vars(BaseException)["args"].__get__(error)
    return f"({_joined(_items(values, 0 if has_own_str(error) else depth))})"


def has_own_str(error: BaseException) -> bool:
    bases = class_field(type(error), "__mro__")
    methods = (class_field(each, "__dict__").get("__str__") for each in bases)
    return type(next(each for each in methods if each is not None)) is not type(object.__str__)


def _items(values: Iterable[object], depth: int) -> Iterator[str]:
    """Hides what follows a name such as "--token", as in a command or a pair."""
    for previous, value in itertools.pairwise(itertools.chain([None], values)):
        yield _secrets.HIDDEN if _names_a_secret(previous) else shown(value, depth)


def _entries(pairs: Iterable[tuple[object, object]], depth: int) -> Iterator[str]:
    return (": ".join(_items(pair, depth)) for pair in pairs)


def _names_a_secret(value: object) -> bool:
    return type(value) is str and " " not in value and _secrets.names_a_secret(value[:_MAX_TEXT])


def _joined(items: Iterator[str]) -> str:
    first = list(itertools.islice(items, _MAX_ITEMS + 1))
    return ", ".join(first if len(first) <= _MAX_ITEMS else [*first[:_MAX_ITEMS], "..."])


def _of_numpy(value: Any) -> str | None:
    numpy = sys.modules.get("numpy")
    if numpy is None or not hasattr(numpy, "ndarray"):  # its import may have failed halfway
        return None
    if type(value) is numpy.ndarray:
        return f"<array of shape {value.shape}>"
    if issubclass(type(value), (numpy.number, numpy.bool_)):
        return repr(numpy.generic.item(value))
    return None
