"""This process's place in a distributed job, as its launcher tells it."""

import json
import os
import re

from tfmetrics._runtime._faults import ignoring
from tfmetrics._types._snapshot import Cells, Metric

# The innermost launcher comes first: every process of an mpirun has the SLURM_PROCID of its script.
VARIABLES = (
    "HOROVOD_RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "SLURM_PROCID",
    "JOB_COMPLETION_INDEX",
)
_LONGEST = 64  # it becomes part of a file's name


def rank() -> str:
    """Such as "worker-1" from TF_CONFIG, or "3" from a launcher; "" for a job of one. It is read
    each time, since many scripts set TF_CONFIG themselves."""
    numbers = (os.environ.get(name, "").strip() for name in VARIABLES)
    found = _task() or next(filter(None, numbers), "")
    return re.sub(r"[^A-Za-z0-9_-]", "_", found[:_LONGEST])


def metrics() -> list[Metric]:
    cells: Cells = {(own,): 1} if (own := rank()) else {}
    description = "1, with this process's rank in a distributed job."
    return [Metric("/tfmetrics/worker_info", description, "gauge", "int", ("rank",), cells)]


def _task() -> str:
    # TensorFlow will complain, if it needs TF_CONFIG.
    with ignoring(KeyError, TypeError, ValueError, RecursionError):
        task = json.loads(os.environ["TF_CONFIG"])["task"]
        return f"{task['type']}-{task.get('index', 0)}"
    return ""
