"""How the file is read, at the start and after it has changed."""

import os
import threading

import bcrypt
import pytest
import requests
from support import http
from web_files import CA, HASH, LOGIN, TLS, TLS12, USERS, VERIFY, certify

import tfmetrics
from tfmetrics.exporter.http import _web_config


def test_a_renewed_certificate_is_used_once_its_key_is_there(serve, visit, tmp_path, caplog):
    server = serve(TLS)
    (tmp_path / "old.crt").write_bytes((tmp_path / "server.crt").read_bytes())
    certify(tmp_path, "new")
    (tmp_path / "server.crt").write_bytes((tmp_path / "new.crt").read_bytes())
    assert visit(server, trusts="old") and not visit(server, trusts="new")
    os.replace(tmp_path / "new.key", tmp_path / "server.key")
    assert visit(server, trusts="new") and not visit(server, trusts="old")
    [logged] = caplog.messages
    assert "its key; keeping the previous settings" in logged


def test_a_changed_authority_and_version_hold_for_the_next_client(serve, visit, config):
    server = serve(TLS + VERIFY + CA)
    config(TLS + VERIFY + "  client_ca_file: stranger.crt\n  min_version: TLS13")
    assert visit(server, "stranger")
    assert not visit(server, "client") and not visit(server, "stranger", TLS12)


@pytest.mark.parametrize(
    ("written", "gone"),
    [
        (TLS, "a client CA and client certificates and client_allowed_sans"),
        (TLS + VERIFY, "a client CA and client_allowed_sans"),
        (TLS + VERIFY + CA, "client_allowed_sans"),
    ],
)
def test_a_file_that_is_half_written_lets_no_more_clients_in(
    serve, visit, config, caplog, written, gone
):
    server = serve(TLS + VERIFY + CA + "  client_allowed_sans: [other]")
    config(written)
    assert not visit(server, "client") and not visit(server)
    assert f"removing {gone} requires a restart" in caplog.text


def test_a_changed_password_ends_the_old_one_on_an_open_connection_too(serve, config):
    server = serve(USERS)
    with requests.Session() as session:
        session.trust_env = False
        assert session.get(server.url, auth=LOGIN).ok
        config(USERS.replace(HASH, bcrypt.hashpw(b"new", bcrypt.gensalt(4)).decode()))
        assert session.get(server.url, auth=LOGIN).status_code == 401
        assert session.get(server.url, auth=("alice", "new")).ok


@pytest.mark.parametrize("broken", [None, "", "{", TLS, USERS, (TLS + USERS)[:-9]])
def test_a_broken_file_leaves_the_old_one_in_force(serve, config, tmp_path, caplog, broken):
    def statuses():
        verify = str(tmp_path / "server.crt")
        logins = [None, LOGIN, (b"bob", LOGIN[1])]
        return [http.get(server.url, auth=each, verify=verify).status_code for each in logins]

    server = serve(TLS + USERS)
    (tmp_path / "web.yml").unlink() if broken is None else config(broken)
    assert statuses() == [401, 200, 401]
    config(TLS + USERS.replace("alice", "bob"))
    assert statuses() == [401, 401, 200]
    [logged] = caplog.messages
    assert logged.endswith("keeping the previous settings")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TLS + USERS, "utf-8-sig"),
        ((TLS + USERS).replace("\n", "\r\n"), "utf-16"),
        ((TLS + USERS).replace("\n", "  # é\n\n"), "utf-8"),
        ("---\n" + TLS + "  client_ca_file:\n" + USERS.replace(HASH, f"'{HASH}'").strip(), "utf-8"),
    ],
)
def test_the_file_is_read_as_people_save_it(config, text, encoding):
    loaded = _web_config.load(config(text, encoding))
    assert loaded.tls is not None
    assert loaded.users == {b"alice": HASH.encode()}


def test_user_names_stay_text(config):
    loaded = _web_config.load(config(f"basic_auth_users:\n  no: {HASH}\n  007: {HASH}"))
    assert list(loaded.users) == [b"no", b"007"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("http_server_config:\n  http3: true", "line 2: 'http3' is not supported"),
        ("http_server_config:\n  http2: maybe", "line 2: http2 must be true or false"),
        ("http_server_config:\n  headers: {Server: x}", "'Server' is not supported"),
        ("http_server_config:\n  headers: {X-Frame-Options: x}", "must be deny or sameorigin"),
        ("http_server_config:\n  headers: {X-XSS-Protection: é}", "must be plain ASCII"),
        ("rate_limit: {interval: 5, burst: 1}", "interval must have a unit"),
        ("rate_limit: {interval: 1s, burst: -1}", "burst must be a whole number"),
        (
            TLS + "  curve_preferences: [X25519MLKEM768]",
            "cannot restrict TLS to these curve_preferences",
        ),
        (TLS + "  cipher_suites:\n  - hunter2", "line 5: each of cipher_suites must be one of"),
        (TLS + "  curve_preferences: X25519", "line 4: curve_preferences must be a list"),
        (TLS + "  min_version: TLS13\n  max_version: TLS12", "line 5: max_version is below"),
        (TLS + "  max_version: TLS11", "max_version must be one of TLS12, TLS13"),
        (TLS + "  client_auth_type: Always", "must be one of"),
        (TLS + "  client_auth_type: RequireAnyClientCert", "as RequireAnyClientCert would; add"),
        (TLS + "  client_allowed_sans: [a]", "client_allowed_sans needs client_auth_type"),
        (TLS + VERIFY + "  client_ca: hunter2", "client_ca holds no PEM certificate"),
        (TLS.replace("key_file: server.key", "key: hunter2"), "cert_file and key are not a PEM"),
        (TLS.replace("key_file: server.key", "key: " + "x" * 70_000), "key is too long"),
        (USERS.replace("$04$", "$19$"), "of cost 4 to 18"),
        (TLS + "  client_ca_file: client.crt", "needs a client_auth_type"),
        (TLS.replace("server.key", "client.key"), "not a PEM certificate and its key"),
        (TLS.replace("server.key", "server.locked"), "encrypted"),
        (TLS.replace("server.key", "hunter2"), "line 3: cannot read key_file"),
        ("tls_server_config:\n  cert_file: server.crt", "needs key_file"),
        (USERS + USERS, "line 3: this key appears twice"),
        ("basic_auth_users:\n  alice: hunter2", "line 2: expected a bcrypt hash"),
        ("basic_auth_users:\n  alice:hunter2", "line 2: expected lines of `key: value`"),
        ("basic_auth_users:\n  alice: *hunter2", "line 2 is not valid YAML"),
        ("basic_auth_users:\n\talice: hunter2", "line 2 is not valid YAML: it has a tab"),
        ("basic_auth_users:\nalice: hunter2", "line 2: 'alice' is not supported"),
        (USERS + "  bob:\xa0hunter2\n", "no-break space"),
        ("# nothing\n", "neither TLS nor passwords"),
        ("#" * 2**21, "over 1048576 bytes"),
    ],
    ids=lambda each: each[-30:],
)
def test_a_wrong_file_names_the_cause_and_no_password(config, text, message):
    with pytest.raises(tfmetrics.ConfigError, match=message) as caught:
        tfmetrics.start(0, web_config=config(text))
    assert "hunter2" not in str(caught.value).partition("web.yml")[2]


def test_a_pipe_is_read_only_once(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=(USERS,)).start()
    with tfmetrics.start(0, web_config=str(pipe)) as server:
        pipe.touch()
        assert http.get(server.url, auth=LOGIN, timeout=30).ok
