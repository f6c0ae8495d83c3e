"""Reads the web configuration file that Prometheus exporters use, and reloads it on change."""

import os
import re
import ssl
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from tfmetrics._runtime._faults import warn_once
from tfmetrics._types._errors import ConfigError
from tfmetrics.exporter.http import _tls
from tfmetrics.exporter.http._settings import Section, parse
from tfmetrics.exporter.options._spelling import seconds_in

_SECTIONS = ["tls_server_config", "http_server_config", "basic_auth_users", "rate_limit"]
_BCRYPT = re.compile(r"\$2[aby]\$(0[4-9]|1[0-8])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}")
_HEADERS = {  # with their allowed values; an empty tuple allows any
    "Content-Security-Policy": (),
    "Strict-Transport-Security": (),
    "X-Content-Type-Options": ("nosniff",),
    "X-Frame-Options": ("deny", "sameorigin"),
    "X-XSS-Protection": (),
}

_Stamps: TypeAlias = dict[Path, tuple[int, ...]]  # inode, size and times, to detect a change


class RateLimit(NamedTuple):
    """A token bucket."""

    seconds: float  # between two new tokens
    burst: int


@dataclass(frozen=True)
class WebConfig:
    """One validated version of the web configuration file."""

    path: str | None = None
    stamps: _Stamps = field(default_factory=dict)  # of the file, and of those that it names
    tls: ssl.SSLContext | None = None
    client_names: frozenset[str] | None = None
    users: Mapping[bytes, bytes] = field(default_factory=dict, repr=False)  # name: bcrypt hash
    headers: Mapping[bytes, bytes] = field(default_factory=dict)
    rate_limit: RateLimit | None = None
    barriers: frozenset[str] = frozenset()  # the settings that keep clients out

    def admits(self, certificate: Mapping[str, Any] | None) -> bool:
        return self.client_names is None or bool(self.client_names & _tls.names_in(certificate))


def load(path: str | None) -> WebConfig:
    return WebConfig() if path is None else _load(path, {})


class LiveConfig:
    """The latest valid version of the file."""

    def __init__(self, config: WebConfig) -> None:
        self.config = config
        self._stamps = config.stamps

    def refreshed(self) -> WebConfig:
        old = self.config
        if old.path is None or all(_stamp(file) == was for file, was in self._stamps.items()):
            return old
        self._stamps = {}
        try:
            new = _load(old.path, self._stamps)
            # A half-written file must not remove the port's protection.
            if bool(new.tls) != bool(old.tls):
                raise ConfigError(
                    f"web_config={old.path!r}: turning TLS on or off requires a restart"
                )
            if gone := " and ".join(sorted(old.barriers - new.barriers)):
                raise ConfigError(f"web_config={old.path!r}: removing {gone} requires a restart")
            self.config = new
        except (ConfigError, OSError) as error:
            warn_once(str(error), f"{error}; keeping the previous settings")
        return self.config


def _load(path: str, stamps: _Stamps) -> WebConfig:
    """Loads the file. Each file is stamped first, so that a broken one is not read again."""
    stamps[Path(path)], folder = _stamp(Path(path)), Path(path).parent
    try:
        sections = Section(parse(path), _SECTIONS)
        tls = sections.section("tls_server_config", _tls.KEYS)
        stamps.update({file: _stamp(file) for file in _tls.files(tls, folder).values()})
        http = sections.section("http_server_config", ["http2", "headers"])
        http.flag("http2", True)  # only checked: every client can fall back to HTTP/1.1
        limit = sections.section("rate_limit", ["interval", "burst"])
        context, users = _tls.context(tls, folder), _users(sections.section("basic_auth_users"))
        barriers = {
            "passwords": users,
            "client certificates": context and context.verify_mode == ssl.CERT_REQUIRED,
            "a client CA": "client_ca_file" in tls or "client_ca" in tls,
            "client_allowed_sans": "client_allowed_sans" in tls,
        }
        config = WebConfig(
            path,
            stamps,
            context,
            _tls.allowed_names(tls),
            users,
            _headers(http.section("headers", _HEADERS)),
            _rate_limit(limit),
            frozenset(name for name, is_set in barriers.items() if is_set),
        )
        if not (config.tls or config.users or http.nodes or limit.nodes):  # perhaps a failed copy
            raise ConfigError("it sets neither TLS nor passwords; for an open port, leave it out")
    except ConfigError as error:
        raise ConfigError(f"web_config={path!r}: {error}") from None
    return config


def _stamp(file: Path) -> tuple[int, ...]:
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return ()
    if not stat.S_ISREG(status.st_mode):  # a pipe can be read only once
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _users(users: Section) -> dict[bytes, bytes]:
    for name in users.nodes:
        if ":" in name:
            users.fail(name, "a user name cannot contain a colon")
        if not _BCRYPT.fullmatch(users.text(name)):
            message = "expected a bcrypt hash of cost 4 to 18, as `htpasswd -nBC 10 NAME` prints"
            users.fail(name, message)
    return {name.encode(errors="replace"): users.text(name).encode() for name in users.nodes}


def _headers(headers: Section) -> dict[bytes, bytes]:
    # A long policy may be folded over several lines.
    values = {name: " ".join(headers.text(name).split()) for name in _HEADERS if name in headers}
    for name, value in values.items():
        if _HEADERS[name] and value.lower() not in _HEADERS[name]:
            headers.fail(name, f"{name} must be {' or '.join(_HEADERS[name])}")
        if not (value.isascii() and value.isprintable()):
            headers.fail(name, f"{name} must be plain ASCII")
    return {name.lower().encode(): value.encode() for name, value in values.items()}


def _rate_limit(limit: Section) -> RateLimit | None:
    interval, burst = limit.text("interval"), limit.text("burst")
    seconds = 0 if interval in ("", "0") else seconds_in(interval)
    if seconds is None:
        limit.fail("interval", "interval must have a unit, as in 100ms, 1s or 1m30s")
    if not re.fullmatch(r"[0-9]{0,18}", burst):
        limit.fail("burst", "burst must be a whole number")
    if seconds and not int(burst or 0):
        warn_once("rate_limit", "web_config: rate_limit has no burst, so every request is refused")
    return RateLimit(seconds, int(burst or 0)) if seconds else None
