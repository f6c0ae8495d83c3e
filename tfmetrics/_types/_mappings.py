"""Read-only mappings, and mappings of bounded size."""

from typing import Any, NoReturn, TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

_MAX_ENTRIES = 100


class FrozenDict(dict[_Key, _Value]):
    """A read-only dict. Unlike MappingProxyType, it can be pickled and written as JSON."""

    __slots__ = ()

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("this mapping is read-only; use dict(...) to make a mutable copy")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


class Frozen:
    """A base class for frozen dataclasses that makes their dict fields read-only too."""

    __slots__ = ()

    def __post_init__(self) -> None:
        for name in self.__dataclass_fields__:  # type: ignore[attr-defined]  # a subclass has them
            if type(value := getattr(self, name)) is dict:
                object.__setattr__(self, name, FrozenDict(value))


def put_latest(table: dict[_Key, _Value], key: _Key, value: _Value) -> None:
    """Sets the entry, and drops the oldest one if the table is full."""
    table.pop(key, None)
    table[key] = value
    if len(table) > _MAX_ENTRIES:
        del table[next(iter(table))]
