"""CPU and memory limits, read from fake cgroup trees, and the wait for a core."""

import contextlib
import os

import pytest
from support import by_the_clock, page_of, series

from tfmetrics._runtime._descriptors import KernelFiles
from tfmetrics._types._observations import Usage
from tfmetrics.reader import _machine
from tfmetrics.reader._cgroups import Cgroups

MIB = 2**20
V1 = "5:memory:/slurm/job/step\n3:cpuset:/other\n2:cpu,cpuacct:/slurm/job/step\n0::/\n"
V2 = "0::/slurm/job/step\n"
CACHE = f"{{0}}active_file {26 * MIB}\n{{0}}inactive_file {2 * MIB}\n"
TREES = {
    "v1": (V1, {
        "memory/slurm/job/step/memory.limit_in_bytes": 9223372036854771712,
        "memory/slurm/job/memory.limit_in_bytes": 32 * MIB,
        "memory/slurm/job/memory.usage_in_bytes": 32 * MIB,
        "memory/slurm/job/memory.stat": "active_file 0\n" + CACHE.format("total_"),
        "cpu/slurm/job/step/cpu.cfs_quota_us": -1,
        "cpu/slurm/job/step/cpu.cfs_period_us": 100_000,
        "cpu/slurm/job/cpu.cfs_quota_us": 25_000,
        "cpu/slurm/job/cpu.cfs_period_us": 50_000,
        "cpu/slurm/job/cpu.stat": "nr_throttled 9\nthrottled_time 7500000000\n",
    }),
    "v2": (V2, {
        "slurm/job/step/memory.max": "max",
        "slurm/job/memory.max": 32 * MIB,
        "slurm/job/memory.current": 32 * MIB,
        "slurm/job/memory.stat": CACHE.format(""),
        "slurm/job/step/cpu.max": "max 100000",
        "slurm/job/cpu.max": "25000 50000",
        "slurm/job/cpu.stat": "nr_throttled 9\nthrottled_usec 7500000\n",
        "slurm/cpu.max": "400000 100000",
        "slurm/cpu.stat": "throttled_usec 0\n",
    }),
}  # fmt: skip


@pytest.fixture
def cgroups(tmp_path):
    def write(membership, files):
        for name, content in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        return _machine.UsageReader(opened, Cgroups(opened, tmp_path, tmp_path / "membership"))

    with contextlib.closing(KernelFiles()) as opened:
        yield write


@pytest.mark.parametrize("version", TREES)
@pytest.mark.parametrize("is_container", [False, True])
def test_an_ancestors_limits_hold_and_the_page_cache_is_free(cgroups, version, is_container):
    membership, files = TREES[version]
    if is_container:  # it sees its own cgroup as the root, under the host's name for it
        files = {name.replace("slurm/job/", ""): content for name, content in files.items()}
    usage = cgroups(membership, files).read()
    assert (usage.limit, usage.limit_bytes, usage.free_bytes) == ("container", 32 * MIB, 28 * MIB)
    assert (usage.cores, usage.throttled_seconds) == (0.5, 7.5)


@pytest.mark.parametrize(
    "files",
    [{}, {"cpu.max": "max 100000", "memory.max": "max"}, {"cpu.max": "1 0", "memory.max": ""}],
    ids=["no files", "no limits", "nonsense"],
)
def test_without_a_cgroups_limit_the_machines_hold(cgroups, files):
    usage = cgroups(V2, files).read()
    whole = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert (usage.limit, usage.cores) == ("machine", len(os.sched_getaffinity(0)))
    assert usage.free_bytes < usage.limit_bytes <= whole
    assert usage.throttled_seconds == 0


def test_a_limit_that_is_changed_or_lifted_is_followed(cgroups, tmp_path):
    tree = cgroups(*TREES["v2"])
    assert tree.read().cores == 0.5
    (tmp_path / "slurm/job/cpu.max").write_text("75000 100000\n")
    (tmp_path / "slurm/job/memory.max").write_text("max\n")
    usage = tree.read()
    assert (usage.cores, usage.limit) == (0.75, "machine")


def test_the_affinity_and_ulimit_are_limits_too(python):
    code = """
        import os, resource, tfmetrics
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        print(tfmetrics.render().decode())
        """
    page = series(python(code, env={"MALLOC_ARENA_MAX": "1"}).succeeds().stdout)
    assert page["tfmetrics_memory_limit_bytes"] == 2**30
    assert 0 < page["tfmetrics_cpu_limit_cores"] <= 1


def test_a_wait_that_the_kernel_does_not_tell_is_left_out():
    page = series(page_of(_machine.metrics(Usage(cores=2.0))).render())
    assert "tfmetrics_cpu_wait_seconds_total" not in page
    assert page["tfmetrics_cpu_throttled_seconds_total"] == 0


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="the kernel does not tell")
@by_the_clock
def test_the_wait_is_what_a_busy_thread_did_not_run_and_outlasts_it_but_not_a_fork(python):
    code = """
        import os, subprocess, sys, threading, time
        from tfmetrics._session import current
        usage = lambda: current().watcher()._usage.read()
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        spin = "import os\\nparent = os.getppid()\\nwhile os.getppid() == parent: pass"
        subprocess.Popen([sys.executable, "-c", spin])

        def work():
            began, before = time.monotonic(), usage().wait_seconds
            while time.thread_time() < 1:
                pass
            print(time.monotonic() - began - 1, usage().wait_seconds - before)

        (thread := threading.Thread(target=work)).start()
        thread.join()
        print(usage().wait_seconds)
        if os.fork() == 0:
            print(usage().wait_seconds or 0)
            os._exit(0)
        os.wait()
        """
    missed, waited, later, in_child = map(float, python(code).succeeds().stdout.split())
    assert waited == pytest.approx(missed, rel=0.25)
    assert in_child < waited <= later
