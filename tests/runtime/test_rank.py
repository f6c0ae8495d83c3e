import pytest
from support import page_of, series

from tfmetrics._runtime import _rank

WORKER = '{"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": 1}}'


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        ({}, ""),
        ({"TF_CONFIG": WORKER, "SLURM_PROCID": "7"}, "worker-1"),
        ({"TF_CONFIG": '{"task": {"type": "chief"}}'}, "chief-0"),
        ({"SLURM_PROCID": "7"}, "7"),
        ({"SLURM_PROCID": "0", "OMPI_COMM_WORLD_RANK": "2"}, "2"),
        ({"SLURM_PROCID": "0", "PMI_RANK": "3"}, "3"),
        ({"PMIX_RANK": "4"}, "4"),
        ({"JOB_COMPLETION_INDEX": "1", "HOROVOD_RANK": "5"}, "5"),
        ({"JOB_COMPLETION_INDEX": "6", "PMI_RANK": " "}, "6"),
        ({"PMI_RANK": '../"\udcff' + "9" * 999}, "_____" + "9" * 59),
        *(
            ({"TF_CONFIG": odd, "SLURM_PROCID": "7"}, "7")
            for odd in ("", "{}", "[]", "null", '{"task": "x"}', '{"task": {}}', "[" * 10**5)
        ),
    ],
    ids=lambda each: str(each)[:40],
)
def test_the_rank_is_that_of_the_innermost_launcher(monkeypatch, variables, rank):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    page = series(page_of(_rank.metrics()).render())
    shown = {key: value for key, value in page.items() if "worker_info" in key}
    assert shown == ({f"tfmetrics_worker_info{{rank={rank}}}": 1} if rank else {})
