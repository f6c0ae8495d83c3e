"""Inspects the program's objects and attaches data to them, without running any of their code."""

import functools
import weakref
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


def fields(owner: object) -> dict[str, Any]:
    """The object's instance attributes, bypassing properties and __getattr__. May be empty."""
    try:
        found: dict[str, Any] = object.__getattribute__(owner, "__dict__")
    except AttributeError:
        return {}
    return found


def is_a(value: object, *names: str) -> bool:
    """Whether the value is an instance of a TensorFlow or Keras class with one of these names."""
    return any(each.__name__ in names and is_frameworks(each) for each in type(value).__mro__)


def is_frameworks(kind: type) -> bool:
    """Whether the class is defined by TensorFlow or Keras."""
    return kind.__module__.startswith(("tensorflow.", "keras.", "tf_keras."))


class ByIdentity(Generic[_Value]):
    """A weak mapping keyed by object identity.

    Unlike WeakKeyDictionary, it never calls the key's __hash__ or __eq__, and runs no Python code
    when the key is freed.
    """

    def __init__(self) -> None:
        self.by_id: dict[int, _Value] = {}
        self._references: dict[int, list[weakref.ref[Any]]] = {}

    def get(self, owner: object) -> _Value | None:
        return self.by_id.get(id(owner))

    def set(self, owner: object, value: _Value) -> _Value:
        key = id(owner)
        if key not in self._references:
            self._references[key] = [
                weakref.ref(owner, functools.partial(table.pop, key))
                for table in (self.by_id, self._references)
            ]
        self.by_id[key] = value
        return value
