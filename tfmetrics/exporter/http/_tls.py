"""Turns `tls_server_config`, which is written in Go's terms, into an OpenSSL context."""

import contextlib
import ipaddress
import os
import ssl
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

from tfmetrics._runtime import _fork
from tfmetrics._runtime._faults import warn_once
from tfmetrics._types._errors import ConfigError
from tfmetrics.exporter.http._settings import Section

_PEMS = ["cert", "key", "client_ca"]  # each is given inline, or with _file added
KEYS = [
    *(f"{name}{ending}" for name in _PEMS for ending in ("_file", "")),
    *("client_auth_type", "client_allowed_sans", "min_version", "max_version"),
    *("cipher_suites", "prefer_server_cipher_suites", "curve_preferences"),
]

_UNVERIFIED = ("RequireAnyClientCert", "RequireClientCert")
_CLIENT_AUTH = {
    "NoClientCert": ssl.CERT_NONE,
    "RequestClientCert": ssl.CERT_NONE,  # accepts every client, with any certificate
    "VerifyClientCertIfGiven": ssl.CERT_OPTIONAL,
    "RequireAndVerifyClientCert": ssl.CERT_REQUIRED,
    **dict.fromkeys(_UNVERIFIED, ssl.CERT_REQUIRED),
}
_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_RETIRED_VERSIONS = ["TLS10", "TLS11"]

_BULK_CIPHERS = {
    "AES_128_GCM_SHA256": "AES128-GCM-SHA256",
    "AES_256_GCM_SHA384": "AES256-GCM-SHA384",
    "AES_128_CBC_SHA": "AES128-SHA",
    "AES_256_CBC_SHA": "AES256-SHA",
    "CHACHA20_POLY1305_SHA256": "CHACHA20-POLY1305",
}
_KEY_EXCHANGES = {"ECDHE_ECDSA": "ECDHE-ECDSA-", "ECDHE_RSA": "ECDHE-RSA-", "RSA": ""}
_TLS12_SUITES = {
    f"TLS_{exchange}_WITH_{cipher}": prefix + name
    for exchange, prefix in _KEY_EXCHANGES.items()
    for cipher, name in _BULK_CIPHERS.items()
    if prefix or name.startswith("AES")
}
# Go accepts these in the list, but like Python it always offers all three.
_TLS13_SUITES = ["TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"]
# The most widely supported curves come first.
_CURVES = {
    "CurveP256": "prime256v1",
    "CurveP384": "secp384r1",
    "CurveP521": "secp521r1",
    "X25519": "X25519",
}
_POST_QUANTUM = ["X25519MLKEM768", "SecP256r1MLKEM768", "SecP384r1MLKEM1024"]


def files(settings: Section, folder: Path) -> dict[str, Path]:
    return {
        name: folder / os.path.expanduser(settings.text(f"{name}_file"))
        for name in _PEMS
        if f"{name}_file" in settings
    }


def context(settings: Section, folder: Path) -> ssl.SSLContext | None:
    if not any(key in settings for key in settings.nodes):
        return None
    paths = files(settings, folder)
    for name, path in paths.items():
        try:
            path.open().close()
        except (OSError, ValueError) as error:
            key = f"{name}_file"
            settings.fail(key, f"cannot read {key}: {getattr(error, 'strerror', error)}")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    _set_versions_and_ciphers(tls, settings)
    _set_curve(tls, settings)
    _load_certificate(tls, settings, paths)
    _set_client_auth(tls, settings, paths)
    return tls


def allowed_names(settings: Section) -> frozenset[str] | None:
    """The allowed subject alternative names, or None if every name is allowed."""
    if "client_allowed_sans" not in settings:
        return None
    return frozenset(map(_normalised, settings.texts("client_allowed_sans")))


def names_in(certificate: Mapping[str, Any] | None) -> set[str]:
    names = (certificate or {}).get("subjectAltName", ())
    return {
        _normalised(name) for kind, name in names if kind in ("DNS", "IP Address", "email", "URI")
    }


def _normalised(name: str) -> str:
    try:
        return str(ipaddress.ip_address(name))  # IPv6 has many spellings
    except ValueError:
        return name


def _set_versions_and_ciphers(tls: ssl.SSLContext, settings: Section) -> None:
    lowest = settings.choice("min_version", [*_RETIRED_VERSIONS, *_VERSIONS], "TLS12")
    tls.minimum_version = _VERSIONS.get(lowest, ssl.TLSVersion.TLSv1_2)
    tls.maximum_version = _VERSIONS[settings.choice("max_version", _VERSIONS, "TLS13")]
    suites = settings.texts("cipher_suites", [*_TLS12_SUITES, *_TLS13_SUITES])
    if names := [_TLS12_SUITES[suite] for suite in suites if suite in _TLS12_SUITES]:
        try:
            tls.set_ciphers(":".join(names))
        except ssl.SSLError:
            settings.fail("cipher_suites", "this Python's OpenSSL has none of cipher_suites")
    elif suites:
        tls.minimum_version = ssl.TLSVersion.TLSv1_3
    if tls.minimum_version > tls.maximum_version:
        settings.fail("max_version", "max_version is below what min_version or cipher_suites need")
    if not settings.flag("prefer_server_cipher_suites", True):
        tls.options &= ~ssl.OP_CIPHER_SERVER_PREFERENCE


def _set_curve(tls: ssl.SSLContext, settings: Section) -> None:
    """Python can offer one curve, or all that OpenSSL has."""
    listed = settings.texts("curve_preferences", [*_CURVES, *_POST_QUANTUM])
    allowed = [name for curve, name in _CURVES.items() if curve in listed]
    if listed and len(allowed) < len(_CURVES):
        try:
            tls.set_ecdh_curve(allowed[0])
        except (IndexError, ssl.SSLError, ValueError):
            message = "this Python cannot restrict TLS to these curve_preferences; add CurveP256"
            settings.fail("curve_preferences", message)


def _load_certificate(tls: ssl.SSLContext, settings: Section, paths: dict[str, Path]) -> None:
    def no_passphrase() -> NoReturn:  # OpenSSL would ask for one on the job's terminal
        raise ConfigError("the key is encrypted; give a key without a passphrase")

    for name in ("cert", "key"):
        if name not in paths and name not in settings:
            raise ConfigError(f"tls_server_config needs {name}_file or {name}")
    with contextlib.ExitStack() as pipes:
        cert, key = (
            paths.get(name) or pipes.enter_context(_piped(settings, name))
            for name in ("cert", "key")
        )
        try:
            tls.load_cert_chain(cert, key, no_passphrase)
        except OSError:
            given = " and ".join(f"{n}_file" if n in paths else n for n in ("cert", "key"))
            raise ConfigError(f"{given} are not a PEM certificate and its key") from None


@contextlib.contextmanager
def _piped(settings: Section, key: str) -> Iterator[Path]:
    """Yields the path of a pipe, because Python loads keys by path and none may reach a disk."""
    content = settings.text(key).encode(errors="replace") + b"\n"
    with _fork.fork_lock:  # a child with the writing end would keep OpenSSL waiting
        reading, writing = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)
        written = os.write(writing, content)
        os.close(writing)
    try:
        if written < len(content):
            settings.fail(key, f"{key} is too long to be given inline; use {key}_file")
        yield Path(f"/proc/self/fd/{reading}")
    finally:
        os.close(reading)


def _set_client_auth(tls: ssl.SSLContext, settings: Section, paths: dict[str, Path]) -> None:
    policy = settings.choice("client_auth_type", _CLIENT_AUTH, "NoClientCert")
    tls.verify_mode = _CLIENT_AUTH[policy]
    authority = next((key for key in ("client_ca_file", "client_ca") if key in settings), None)
    if authority and policy == "NoClientCert":
        settings.fail(authority, f"{authority} needs a client_auth_type that verifies")
    if "client_allowed_sans" in settings and tls.verify_mode != ssl.CERT_REQUIRED:
        message = "client_allowed_sans needs client_auth_type: RequireAndVerifyClientCert"
        settings.fail("client_allowed_sans", message)
    if policy in _UNVERIFIED:
        reason = f"Python cannot ask for a certificate without verifying it, as {policy} would"
        if not authority:
            settings.fail("client_auth_type", f"{reason}; add client_ca_file")
        warn_once("client_auth_type", f"web_config: {reason}, so it is verified by {authority}")
    try:
        if "client_ca" in paths:
            tls.load_verify_locations(paths["client_ca"])
        elif authority:
            pem = settings.text(authority).encode("ascii", "ignore")  # bundles have comments
            tls.load_verify_locations(cadata=pem.decode())
        elif tls.verify_mode != ssl.CERT_NONE:
            tls.load_default_certs(ssl.Purpose.CLIENT_AUTH)
    except (OSError, ValueError):
        raise ConfigError(f"{authority} holds no PEM certificate") from None
