"""No secret of the job's is shown or stored."""

import pytest
from support import TFMETRICS, http, wait_until

import tfmetrics
from tfmetrics._runtime._secrets import hide_in_message, hide_in_source

JOB = """
import os, sys, time, prometheus_client

def connect(*arguments, **options):
    sys.stdin.readline()

class Store:
    def collect(self):
        raise OSError(f"Authorization: Bearer {os.environ['OTHER']}")
    def describe(self):
        return []

prometheus_client.REGISTRY.register(Store())
connect("postgres://bob:hunter2@db/x", api_key=f"{1}hunter2"); input()  # the password is hunter2
raise OSError(f"{os.environ['DB_PASSWORD']} fails at https://host/x?signature={os.environ['OTHER']}")
"""


def test_none_reaches_the_page_the_report_or_the_summary(launch, tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    env = {"DB_PASSWORD": "my hunter2", "OTHER": "hunter2", "TFMETRICS_DEBUG": "1"}
    job = launch(*TFMETRICS, "run", "--port=0", "--report=run.html", "job.py", env=env)
    job.tell()
    url = job.url.replace("metrics", "api/status?detail=0")
    wait_until(lambda: 'connect(\\"***\\", api_key=\\"***\\"); input()"' in http.get(url).text)
    shown = [http.get(url).text]
    job.tell()
    ours = [line for line in job.ends_with(1).stderr.splitlines() if line.startswith("tfmetrics:")]
    shown += [*ours, (tmp_path / "run.html").read_text()]
    assert "hunter2" not in "".join(shown)
    assert "*** fails at https://host/x?***" in "".join(ours)
    assert "collector Store is down" in "".join(ours)


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("f('a', \"b\", rb'c', 1)  # d", ['f("***", "***", "***", 1)']),
        ("f('it\\'s', f'{x[\"k\"]:>{n}} b')", ['f("***", "***")']),
        ('f("""a\nb\nc""", x)\ny = 1', ['f("***"', "", ", x)", "y = 1"]),
        ("x = ('a'\n     'b')", ['x = ("***"', '"***")']),
        ("x = 'a\\\nb'", ['x = "***"', ""]),
        ("x = 1\ny = '''a\nb", ["x = 1", "y =", ""]),
    ],
)
def test_source_lines_lose_their_strings_and_comments(source, shown):
    assert hide_in_source(source.splitlines(keepends=True)) == shown


def test_a_string_without_an_end_is_not_shown():
    assert "hunter2" not in "".join(hide_in_source(["x = 'hunter2\n", "y = 1\n"]))


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("no route to redis://:p@ss/w@host:6379/0", "no route to redis://***@host:6379/0"),
        ("403 for 'https://host/a.tar?sig=x&b=y' now", "403 for 'https://host/a.tar?***' now"),
        ("exceeded with url: /v1?key=x (Caused by", "exceeded with url: /v1?*** (Caused by"),
        ("{'Authorization': 'Token x y', 'Accept': 'a'}", "{'Authorization': ***, 'Accept': 'a'}"),
        ("sent Proxy-Authorization: Basic eDp5\nmore", "sent Proxy-Authorization: ***\nmore"),
        ("Bearer eyJh.b-c is expired", "Bearer *** is expired"),
        ('{"X-Api-Key": "x"}', '{"X-Api-Key": ***}'),
        ("host=db password=x user=me", "host=db password=*** user=me"),
        ("KeyError: 'from-the-environment'", "KeyError: '***'"),
        ("Basic ops fail for shape (?, 3) in /job:a/task:0, max_tokens=512 true 1", None),
        ("No such file or directory: '/work/dir/a.txt'", None),
    ],
)  # fmt: skip
def test_messages_lose_their_secrets_and_nothing_else(monkeypatch, message, shown):
    variables = {"hfToken": "from-the-environment", "USE_AUTH": "true", "API_KEY": "1"}
    for name, value in (variables | {"PWD": "/work/dir"}).items():
        monkeypatch.setenv(name, value)
    assert hide_in_message(message) == (shown or message)


@pytest.mark.parametrize("option", ["push", "otlp", "psuh"])
@pytest.mark.parametrize(
    "url",
    [
        "https://host/?token=hunter2",
        "https://host/#hunter2",
        "hunter2@host:port",
        "https://me:hunter2?@host",
        "https://host/?user=me@here&token=hunter2",
        "https://me:hunter2 /x@host",
        b"https://me:hunter2@host",
    ],
)
def test_a_rejected_url_is_not_repeated(option, url):
    with pytest.raises(tfmetrics.ConfigError, match=f"^{option}=") as caught:
        tfmetrics.start(**{option: url})
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("flag", ["--push", "--pusher"])
def test_nor_is_it_on_the_command_line(launch, flag):
    failed = launch(*TFMETRICS, "run", f"{flag}=https://host/?token=hunter2", "job.py").ends_with(2)
    assert "host/?***" in failed.stderr and "hunter2" not in failed.stderr
