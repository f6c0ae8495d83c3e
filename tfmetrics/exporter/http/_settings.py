"""Reads a YAML file of settings, and names the line of each mistake.

No message quotes a value from the file, because it could be a misplaced password.
"""

import functools
import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NoReturn

from tfmetrics._runtime._imports import load_module
from tfmetrics._types._errors import ConfigError

if TYPE_CHECKING:
    from yaml import Node

MAX_BYTES = 1024 * 1024

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@functools.cache
def _yaml() -> Any:
    """Not imported until a file is given, since the job may have a yaml.py of its own."""
    return load_module("yaml")


def parse(path: str) -> "Node | None":
    """Returns YAML nodes, which keep line numbers and duplicate keys, and convert no value."""
    yaml = _yaml()
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ConfigError(f"the file is over {MAX_BYTES} bytes")
        root: Node | None = yaml.compose(content, yaml.BaseLoader)
        return root
    except OSError as error:
        raise ConfigError(error.strerror) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        tab = ": it has a tab instead of spaces" if "'\\t'" in (error.problem or "") else ""
        pasted = ": the file has a no-break space" if "\xa0".encode() in content else ""
        raise ConfigError(f"line {line} is not valid YAML{tab or pasted}") from None
    except (yaml.YAMLError, RecursionError):
        raise ConfigError("the file is not YAML in UTF-8") from None


class Section:
    """A YAML mapping with typed accessors. A key with a blank value counts as missing."""

    def __init__(self, node: "Node | None", known: Collection[str] | None = None) -> None:
        self.nodes: dict[str, Node] = {}
        if node is None or _is_blank(node):
            return
        if not isinstance(node, _yaml().MappingNode):
            _fail(node, "expected lines of `key: value`, with a space after the colon")
        for key, value in node.value:
            name = _text(key)
            if known is not None and name not in known:
                shown = repr(name) if re.fullmatch(r"[\w-]+", name) else "this key"
                _fail(key, f"{shown} is not supported here; use one of {', '.join(known)}")
            if name in self.nodes:
                _fail(key, "this key appears twice")
            self.nodes[name] = value

    def __contains__(self, key: str) -> bool:
        return key in self.nodes and not _is_blank(self.nodes[key])

    def fail(self, key: str, message: str) -> NoReturn:
        _fail(self.nodes[key], message)

    def section(self, key: str, known: Collection[str] | None = None) -> "Section":
        return Section(self.nodes.get(key), known)

    def text(self, key: str) -> str:
        return _text(self.nodes[key]) if key in self else ""

    def choice(self, key: str, choices: Collection[str], default: str) -> str:
        if key in self and self.text(key) not in choices:
            self.fail(key, f"{key} must be one of {', '.join(choices)}")
        return self.text(key) or default

    def flag(self, key: str, default: bool) -> bool:
        if key in self and self.text(key).lower() not in _FLAGS:
            self.fail(key, f"{key} must be true or false")
        return _FLAGS.get(self.text(key).lower(), default)

    def texts(self, key: str, choices: Collection[str] | None = None) -> list[str]:
        if key not in self:
            return []
        if not isinstance(self.nodes[key], _yaml().SequenceNode):
            self.fail(key, f"{key} must be a list, with `- ` before each item")
        for item in self.nodes[key].value:
            if choices is not None and _text(item) not in choices:
                _fail(item, f"each of {key} must be one of {', '.join(choices)}")
        return [_text(item) for item in self.nodes[key].value]


def _is_blank(node: "Node") -> bool:
    return isinstance(node, _yaml().ScalarNode) and _text(node) in ("", "~", "null")


def _text(node: "Node") -> str:
    if not isinstance(node, _yaml().ScalarNode):
        _fail(node, "expected a single value")
    return str(node.value).strip()


def _fail(node: "Node", message: str) -> NoReturn:
    raise ConfigError(f"line {node.start_mark.line + 1}: {message}")
