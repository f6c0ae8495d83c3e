"""This process's rank in a distributed job, read from the launcher's environment variables."""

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
_LONGEST = 64  # the rank becomes part of a file name


def rank() -> str:
    """The rank, such as "worker-1" from TF_CONFIG or "3" from a launcher, or "" if there is none.

    It is not cached, because many scripts set TF_CONFIG themselves.
    """
    numbers = (os.environ.get(name, "").strip() for name in VARIABLES)
    found = _task() or next(filter(None, numbers), "")
    return re.sub(r"[^A-Za-z0-9_-]", "_", found[:_LONGEST])


def metrics() -> list[Metric]:
    cells: Cells = {(own,): 1} if (own := rank()) else {}
    description = "Always 1. The label is this process's rank in a distributed job."
    return [Metric("/tfmetrics/worker_info", description, "gauge", "int", ("rank",), cells)]


def _task() -> str:
    # Ignore an invalid TF_CONFIG. TensorFlow reports it if the job needs it.
    with ignoring(KeyError, TypeError, ValueError, RecursionError):
        task = json.loads(os.environ["TF_CONFIG"])["task"]
        return f"{task['type']}-{task.get('index', 0)}"
    return ""
