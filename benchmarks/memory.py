"""What the readings of memory cost with a fragmented heap of 8 GiB, and what trace_memory costs.

It needs 9 GiB of free memory.
"""

import ctypes
import random
import statistics
import subprocess
import sys
import time

from benchmarks import measure
from tfmetrics import _native
from tfmetrics._instrumentation._allocations import Allocations
from tfmetrics._runtime._descriptors import KernelFiles
from tfmetrics.reader import _memory

HEAP_BYTES, PERIOD_SECONDS = 8 * 2**30, 2
SECONDS = 200  # longer than the pause after the costliest reading

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]


def readings(free_chunks: int) -> None:
    """Frees every other chunk in a random order, so that no free chunks merge."""
    libc.mallopt(-3, 32 * measure.MIB)  # M_MMAP_THRESHOLD, which keeps large chunks in the heap
    size = HEAP_BYTES // (2 * free_chunks)
    freed = [libc.malloc(size) for _ in range(2 * free_chunks)][::2]
    random.Random(0).shuffle(freed)
    for address in freed:
        libc.free(address)
    assert _native.can_read_heap()
    case = f"{free_chunks:,} free chunks"
    unguarded, guarded = _native.heap(0), _native.heap(_memory.MAX_FREE_CHUNKS)
    assert unguarded
    detail = f"mallinfo2 alone {unguarded[2] * 1000:.1f} ms" + ("" if guarded else "; not read")
    measure.report(f"{case}: ms under a lock", guarded[2] * 1000 if guarded else 0, detail, most=5)

    reader, costs = _memory.MemoryReader(KernelFiles()), []
    for _ in range(SECONDS // PERIOD_SECONDS):
        began = time.thread_time()
        reader.update()
        costs.append(time.thread_time() - began)
        time.sleep(PERIOD_SECONDS)
    # Whole cycles only, and not the first readings, which count as growth.
    costs = costs[_memory._GROWING_SECONDS // PERIOD_SECONDS :]
    costly = [index for index, cost in enumerate(costs) if cost > max(costs) / 3]
    cycles = costs[costly[0] : costly[-1]] or costs  # a pause may outlast the run
    share = 100 * statistics.mean(cycles) / PERIOD_SECONDS
    measure.report(f"{case}: % of a core", share, f"at most {max(costs) * 1000:.0f} ms", most=0.05)


def tracing() -> None:
    from benchmarks.job import Job

    for width in (32, 1024):
        job, ratios = Job(width), []
        for _ in range(5):
            plain = job.step_rate(300)
            trace = Allocations()
            ratios.append(plain / job.step_rate(300))
            trace.stop()
        title = f"step time during a trace / without, with steps of {1000 / plain:.1f} ms"
        measure.report(title, statistics.median(ratios), "")


if sys.argv[1:] == ["tracing"]:
    tracing()
elif sys.argv[1:]:
    readings(int(sys.argv[1]))
else:
    for case in (1000, _memory.MAX_FREE_CHUNKS - 1000, 250_000, "tracing"):
        subprocess.run([sys.executable, "-m", "benchmarks.memory", str(case)], check=True)
