"""Looks into the host's objects, and notes things about them, without running any of their code."""

import functools
import weakref
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


def fields(owner: object) -> dict[str, Any]:
    """Its own attributes, past any property or __getattr__. Empty if it has none."""
    try:
        found: dict[str, Any] = object.__getattribute__(owner, "__dict__")
    except AttributeError:
        return {}
    return found


def is_a(value: object, *names: str) -> bool:
    """Whether TensorFlow or Keras has a class of such a name among its bases."""
    return any(each.__name__ in names and is_frameworks(each) for each in type(value).__mro__)


def is_frameworks(kind: type) -> bool:
    return kind.__module__.startswith(("tensorflow.", "keras.", "tf_keras."))


class ByIdentity(Generic[_Value]):
    """An entry lasts as long as its object. Unlike a WeakKeyDictionary, this never calls that
    object's __hash__ or __eq__, and no Python of ours runs when the object is freed."""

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
