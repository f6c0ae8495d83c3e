"""Tables that keep only their latest entries, so that a long run takes bounded memory."""

from typing import TypeVar

_MOST_ENTRIES = 100

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def put_latest(table: dict[_Key, _Value], key: _Key, value: _Value) -> None:
    """The oldest entry makes way."""
    table.pop(key, None)
    table[key] = value
    if len(table) > _MOST_ENTRIES:
        del table[next(iter(table))]
