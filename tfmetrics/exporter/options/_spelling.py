"""Parses the lists and durations in environment variables and flags."""

import re

_QUOTED = r"""(?:"[^"\n]*"|'[^'\n]*')"""
_NAME = r"[a-zA-Z_][a-zA-Z0-9_]*"

_SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1}
_SECONDS_IN |= {"min": 60, "m": 60, "h": 3600, "d": 86400}
_PART = rf"(\d+(?:\.\d*)?|\.\d+)\s*({'|'.join(_SECONDS_IN)})\s*"


def paths(text: str) -> list[str]:
    """Splits a list of paths. A path may contain spaces, so a space splits only before / or *."""
    items = []
    for item in _quoted_items(text, r"[^,\n]+"):
        if (bare := unquoted(item)) != item:
            items.append(bare)
        else:
            items += map(unquoted, re.split(r"\s+(?=[/*\"'])" if "/" in item else r"\s+", item))
    return list(filter(None, items))


def names(text: str) -> list[str]:
    """Splits a list of names. A name may contain spaces, and commas within parentheses."""
    return list(filter(None, map(unquoted, _quoted_items(text, r"(?:\([^()\n]*\)|[^,\n])+"))))


def pairs(text: str) -> list[str]:
    """Splits a list of name=value pairs. The value or the whole pair may be quoted."""
    ends = rf"""(?=\s*(?:[,\n]|$)|(?<![=\s])\s+["']?{_NAME}=)"""
    found = []
    for item in _quoted_items(text, rf"{_NAME}\s*=\s*{_QUOTED}{ends}|[^,\n]+?{ends}"):
        name, equals, value = unquoted(item).partition("=")
        found.append(name + equals + unquoted(value.strip()))
    return found


def pairs_in_flag(text: str) -> list[str]:
    """Splits a flag only if it clearly lists several pairs, as the shell has removed its quotes."""
    if re.search(rf",\s*{_NAME}\s*=", text) and all("=" in each for each in pairs(text)):
        return pairs(text)
    return [text]


def unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text


def _quoted_items(text: str, unquoted_item: str) -> list[str]:
    if re.fullmatch(rf"\[\s*(?:{_QUOTED}[\s,]*)*\]", text):  # as Python and JSON write a list
        text = text[1:-1]
    item = rf"{_QUOTED}(?![^\s,])|(?=[^\s,])(?:{unquoted_item})"
    return [found.strip() for found in re.findall(item, text)]


def seconds_in(text: str) -> float | None:
    """Reads a duration as Prometheus writes it, such as 500ms or 1m30s. None for other text."""
    if not re.fullmatch(f"(?:{_PART})+", text.strip()):
        return None
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in re.findall(_PART, text))
