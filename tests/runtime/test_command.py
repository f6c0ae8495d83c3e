"""The command is shown without anything that could be a secret."""

import shlex
import sys

import pytest
from support import TFMETRICS, http, status_of

from tfmetrics._runtime._secrets import command

SECRETS = [
    "--wandb-key hunter2",
    "+wandb.api_key=hunter2",
    "--env=HF_TOKEN=hunter2",
    "'https://host/data?token=hunter2'",
    "https://me:hunter2@host",
    "-H 'Authorization: Bearer hunter2'",
    """--config '{"key": "hunter2"}'""",
    "--login hunter2",
    "-phunter2",
    "--token --hunter2",
    "hunter2==",
]


def test_no_secret_reaches_the_report_or_the_page_and_the_job_gets_them_all(launch, tmp_path):
    (tmp_path / "job.py").write_text("import sys; print(sys.argv[1:]); sys.argv.clear(); input()")
    arguments = [*shlex.split(" ".join(SECRETS)), "--max_tokens", "512"]
    job = launch(*TFMETRICS, "run", "--port=0", "--report=run.html", "job.py", *arguments)
    job.says("max_tokens")
    assert status_of(job.url)["run"]["command"].endswith(" --max_tokens 512")
    shown = [http.get(job.url.replace("metrics", "api/status?detail=0")).text]
    job.tell()
    shown += [job.succeeds().stderr, (tmp_path / "run.html").read_text()]
    assert "hunter2" not in "".join(shown)
    assert job.stdout == f"{arguments}\n"


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("python -u -X dev 'my job.py' --lr 3e-4 -n -5 --sizes=64,128 amp=True --fast", None),
        ("python -Wignore -um pkg.train +trainer.epochs=3 --max_tokens 512", None),
        ("python -mtrain --data gs://bucket/x", "python -mtrain --data ***"),
        ("python job.py --pin 1234 --password=1234", "python job.py --pin *** --password=***"),
        ("python job.py 4111111111111111 name=a", "python job.py *** name=***"),
        ("python -c 'login(1)' 5", "python -c *** 5"),
        ("python -uclogin(1)", "python ***"),
        ("python - hunter2", "python - ***"),
        ("python", None),
    ],
)  # fmt: skip
def test_the_program_its_flags_and_numbers_are_shown(monkeypatch, given, shown):
    monkeypatch.setattr(sys, "orig_argv", shlex.split(given))
    assert command() == (shown or given)
