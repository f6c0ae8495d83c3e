"""Passwords, headers and the rate limit."""

import bcrypt
import pytest
from support import TFMETRICS, http, wait_until
from web_files import LOGIN, PASSWORD, TLS, USERS

import tfmetrics
from tfmetrics.exporter.http import _web_config


@pytest.mark.slow
def test_prometheus_scrapes_over_tls_with_the_password_and_not_without(config, prometheus, launch):
    serve = launch(
        *TFMETRICS, "serve", "--directory=run", "--port=0", "--web-config", config(TLS + USERS)
    )
    with tfmetrics.start(0, web_config=config(TLS + USERS)) as server:
        targets = [{"targets": [url.split("/")[2] for url in (server.url, serve.url)]}]
        secure = {
            "scheme": "https",
            "tls_config": {"ca_file": "server.crt"},
            "static_configs": targets,
        }
        query = prometheus(
            {
                "job_name": "right",
                "basic_auth": {"username": "alice", "password": PASSWORD},
                **secure,
            },
            {"job_name": "wrong", "basic_auth": {"username": "alice", "password": "x"}, **secure},
            {"job_name": "none", **secure},
            {"job_name": "plain", "static_configs": targets},
        )
        wait_until(lambda: len(query("up")) == 8)
        up = {labels["job"]: value for labels, value in query("sum by (job) (up)")}
    assert up == {"right": 2, "wrong": 0, "none": 0, "plain": 0}
    assert serve.stderr == ""


def test_every_route_is_guarded_and_a_known_password_is_hashed_once(config, monkeypatch):
    checks, check = [], bcrypt.checkpw
    monkeypatch.setattr(bcrypt, "checkpw", lambda *pair: checks.append(1) or check(*pair))
    with tfmetrics.start(0, web_config=config(USERS)) as server:
        base = server.url.removesuffix("metrics")
        for route in ("metrics", "healthz", "", "api/status"):
            assert http.get(base + route).status_code == 401
            assert http.get(base + route, auth=LOGIN).status_code == 200
        assert len(checks) == 1
        for login in [("alice", "x"), ("alice", "x" * 200), ("alice", "\0"), (b"bob", LOGIN[1])]:
            assert http.get(server.url, auth=login).status_code == 401
        for header in ["Basic", "Basic !!!", "Basic YQ", "Bearer x"]:
            assert http.get(server.url, headers={"Authorization": header}).status_code == 401


def test_headers_are_on_every_answer_and_the_status_page_keeps_its_policy(serve):
    headers = {
        "Content-Security-Policy": "default-src 'self'",
        "Strict-Transport-Security": "max-age=60; includeSubDomains",
        "X-Content-Type-Options": "nosniff",
        "X-Frame-Options": "deny",
        "X-XSS-Protection": "1",
    }
    lines = "".join(f"    {name}: {value}\n" for name, value in headers.items())
    server = serve(f"{USERS}http_server_config:\n  http2: false\n  headers:\n{lines}")
    for login, status in [(LOGIN, 200), (None, 401)]:
        answer = http.get(server.url, auth=login)
        assert answer.status_code == status
        assert {name: answer.headers[name] for name in headers} == headers
    page = http.get(server.url.removesuffix("metrics"), auth=LOGIN)
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert "default-src 'self'" not in page.headers["Content-Security-Policy"]


def test_rate_limit(serve, config):
    server = serve("rate_limit:\n  interval: 1h\n  burst: 3")
    assert [http.get(server.url).status_code for _ in range(5)] == [200, 200, 200, 429, 429]
    config("rate_limit:\n  interval: 0.2s\n  burst: 1")
    wait_until(lambda: http.get(server.url).ok)
    config("rate_limit:\n  interval: 0")
    assert all(http.get(server.url).ok for _ in range(5))


def test_a_rate_limit_without_a_burst_lets_nobody_in_and_says_so(serve, caplog):
    assert http.get(serve("rate_limit: {interval: 1s, burst: 0}").url).status_code == 429
    assert "every request is refused" in caplog.text


@pytest.mark.parametrize(("text", "seconds"), [("1m30s", 90), ("250ms", 0.25), ("1.5h", 5400)])
def test_an_interval_is_read_as_go_reads_it(config, text, seconds):
    loaded = _web_config.load(config(f"rate_limit: {{interval: {text}, burst: 2}}"))
    assert loaded.rate_limit == (seconds, 2)
