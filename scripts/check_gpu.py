"""Compares the GPU reader with nvidia-smi, at rest and under a real load.

It needs an NVIDIA GPU and tfmetrics, but no TensorFlow. It loads CUDA's first device, which
CUDA_VISIBLE_DEVICES can choose, and exits with 1 if a figure differs.
"""

import argparse
import ctypes
import statistics
import subprocess
import sys
import threading
import time

import tfmetrics
from tfmetrics._session import current

MIB = 2**20
# Our family, nvidia-smi's field, its unit, and how far the means may differ.
FIGURES = [
    ("utilization_ratio", "utilization.gpu", 0.01, 0.1),
    ("memory_used_bytes", "memory.used", MIB, 16 * MIB),
    ("memory_total_bytes", "memory.total", MIB, MIB),
    ("power_watts", "power.draw", 1, 20),
    ("temperature_celsius", "temperature.gpu", 1, 3),
]
SPIN = b"""
.version 7.0
.target sm_50
.address_size 64
.visible .entry spin() {
  .reg .u64 end, now;
  .reg .pred is_early;
  mov.u64 end, %clock64;
  add.u64 end, end, 20000000;
again:
  mov.u64 now, %clock64;
  setp.lt.u64 is_early, now, end;
  @is_early bra again;
  ret;
}
"""


class Load:
    def __init__(self) -> None:
        self._cuda = ctypes.CDLL("libcuda.so.1")
        device, memory = ctypes.c_int(), ctypes.c_uint64()
        self._context, module, self._kernel = (ctypes.c_void_p() for _ in range(3))
        self._call("cuInit", 0)
        self._call("cuDeviceGet", ctypes.byref(device), 0)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(self._context), device)
        self._call("cuCtxSetCurrent", self._context)
        self._call("cuMemAlloc_v2", ctypes.byref(memory), ctypes.c_size_t(1024 * MIB))
        self._call("cuModuleLoadData", ctypes.byref(module), SPIN)
        self._call("cuModuleGetFunction", ctypes.byref(self._kernel), module, b"spin")

    def run(self, done: threading.Event) -> None:
        self._call("cuCtxSetCurrent", self._context)
        while not done.is_set():
            self._call("cuLaunchKernel", self._kernel, 128, 1, 1, 256, 1, 1, 0, None, None, None)
            self._call("cuCtxSynchronize")

    def _call(self, name: str, *arguments: object) -> None:
        if error := getattr(self._cuda, name)(*arguments):
            sys.exit(f"{name} failed with CUDA error {error}")


def ours() -> tuple[str, dict[str, float]]:
    """The UUID of the one GPU in use, and its figures."""
    plain = [
        each for each in current().watcher().sources()["gpus"]() or () if len(each.label_names) == 2
    ]
    cells = {each.name.rpartition("/")[2]: cell for each in plain for cell in each.cells.items()}
    uuid = next((key[1] for key, _ in cells.values()), "")
    return uuid, {name: value for name, (_, value) in cells.items()}


def theirs(uuid: str) -> dict[str, float]:
    fields = ",".join(field for _, field, _, _ in FIGURES)
    command = [
        "nvidia-smi",
        f"--id={uuid}",
        f"--query-gpu={fields}",
        "--format=csv,noheader,nounits",
    ]
    values = subprocess.check_output(command, text=True).split(",")
    return {
        name: float(value) * unit
        for (name, _, unit, _), value in zip(FIGURES, values, strict=True)
        if "[" not in value  # as in [N/A]
    }


def agree(title: str, seconds: float) -> bool:
    time.sleep(seconds / 2)  # for the power and the temperature to settle
    began, readings, references = time.monotonic(), [], []
    while time.monotonic() < began + seconds:
        uuid, figures = ours()
        readings.append(figures)
        references.append(theirs(uuid))
        time.sleep(seconds / 20)
    rows = [
        (name, _mean(name, readings), _mean(name, references), margin)
        for name, _, _, margin in FIGURES
    ]
    first, last = (readings[at].get("energy_joules") for at in (0, -1))
    if first is not None and last is not None and (watts := _mean("power_watts", references)):
        drawn = (last - first) / (time.monotonic() - began)
        rows.append(("energy_joules a second", drawn, watts, 0.25 * watts))
    print(f"{title:22}{'tfmetrics':>20}{'nvidia-smi':>20}")
    verdicts = []
    for name, one, other, margin in rows:
        verdicts.append(
            one is other if one is None or other is None else abs(one - other) <= margin
        )
        shown = "".join(
            f"{'none' if each is None else f'{each:,.2f}':>20}" for each in (one, other)
        )
        print(f"{name:22}{shown}  {'agrees' if verdicts[-1] else 'DIFFERS'}")
    return all(verdicts)


def _mean(name: str, readings: list[dict[str, float]]) -> float | None:
    known = [each[name] for each in readings if name in each]
    return statistics.mean(known) if known else None


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="of each comparison")
    seconds = parser.parse_args().seconds
    load, done, deadline = Load(), threading.Event(), time.monotonic() + 30
    tfmetrics.findings()  # starts the reader
    while not ours()[0]:
        if time.monotonic() > deadline:
            sys.exit("the reader has found no GPU")
        time.sleep(0.1)
    at_rest = agree("At rest", seconds)
    (loading := threading.Thread(target=load.run, args=[done], daemon=True)).start()
    under_load = agree("Under load", seconds) and loading.is_alive()
    done.set()
    print(*tfmetrics.status().gpus, sep="\n")
    return at_rest and under_load


if __name__ == "__main__":
    sys.exit(not main())
