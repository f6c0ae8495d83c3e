import os
import subprocess
from pathlib import Path

import pytest

HEALTHY = {
    "utilization": 0,
    "used": 2**30,
    "total": 2**34,
    "milliwatts": 70_000,
    "millijoules": 9_000_000,
    "celsius": 40,
    "reasons": 0,
    "corrected": 7,
    "uncorrected": 1,  # from before the job
}


class Driver:
    """Two GPUs and a MIG instance, as driver.c reads them from a folder."""

    def __init__(self, libraries, state):
        self.state = state
        self.env = {"LD_LIBRARY_PATH": str(libraries), "GPU_STATE": str(state), "CUDA_ORDER": "10"}
        self.set(0, **HEALTHY)
        self.set(1, **HEALTHY)
        self.set(2, used=2**20, total=2**32)

    def set(self, device, **figures):
        for name, value in figures.items():
            (self.state / "next").write_text(str(value))
            os.replace(self.state / "next", self.state / f"{device}.{name}")

    def has_seen(self, name):
        return (self.state / f"0.{name}").exists()


@pytest.fixture(scope="session")
def _libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    for name in ("libnvidia-ml.so.1", "libcuda.so.1"):
        command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", folder / name]
        subprocess.run([*command, Path(__file__).with_name("driver.c")], check=True)
    return folder


@pytest.fixture
def driver(_libraries, tmp_path_factory, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return Driver(_libraries, tmp_path_factory.mktemp("state"))
