"""The readings of the heap and of child processes, in real processes."""

import ctypes.util
import json
import textwrap

import pytest

from tfmetrics._types._memory import MemoryContents, MemoryReading, MemoryUse

MIB = 2**20
PRELUDE = """
import ctypes, json, os, subprocess, sys, threading, time
from tfmetrics._runtime._descriptors import KernelFiles
from tfmetrics.reader import _memory, _pacing
_pacing.ReadingPace.is_due = lambda self, is_growing=False: True
reader, libc, MIB = _memory.MemoryReader(KernelFiles()), ctypes.CDLL(None), 2**20
libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]

def read():
    reader.update()
    print(json.dumps({**reader.latest.contents._asdict(), "children": reader.latest.children}))

def filled(size):
    return ctypes.memset(libc.malloc(size), 1, size)
"""


@pytest.fixture
def readings(python):
    def run(code, **env):
        job = python(PRELUDE + textwrap.dedent(code), env=env)
        assert (job.wait(), job.stderr) == (0, "")
        return [json.loads(line) for line in job.stdout.splitlines()]

    return run


def test_the_heap_in_use_and_free_and_what_a_trim_has_returned(readings):
    start, full, freed, trimmed = readings("""
        read()
        chunks = [filled(MIB // 16) for _ in range(2000)]
        read()
        for chunk in chunks[:-1]:
            libc.free(chunk)
        read()
        libc.malloc_trim(0)
        read()
    """)
    assert full["heap_in_use"] - start["heap_in_use"] == pytest.approx(125 * MIB, rel=0.02)
    assert freed["heap_in_use"] - start["heap_in_use"] < 2 * MIB
    assert freed["heap_free"] == pytest.approx(125 * MIB, rel=0.05)
    assert trimmed["heap_free"] < 6 * MIB


@pytest.mark.parametrize("size", [48, 2048], ids=["fast bins", "other bins"])
def test_a_threads_arena_with_many_free_chunks_is_not_locked(readings, size):
    (fragmented,) = readings(f"""
        def fragment():
            chunks = [libc.malloc({size}) for _ in range(4 * _memory.MAX_FREE_CHUNKS)]
            for index in range(0, len(chunks), 2):
                libc.free(chunks[index])
            ready.set()
            threading.Event().wait()
        ready = threading.Event()
        threading.Thread(target=fragment, daemon=True).start()
        ready.wait()
        read()
    """)
    assert (fragmented["obstacle"], fragmented["heap_in_use"]) == ("fragmented", None)


def test_threads_that_change_the_free_lists_meanwhile_do_no_harm(readings):
    found = readings("""
        def churn():
            while True:
                for chunk in [libc.malloc(40 * n) for n in range(1, 2000, 7)][::-1]:
                    libc.free(chunk)
                libc.malloc_trim(0)
        for _ in range(3):
            threading.Thread(target=churn, daemon=True).start()
        for _ in range(100):
            read()
    """)
    assert sum(each["heap_in_use"] is not None for each in found) > 50


def test_another_allocator_gives_no_heap_figures(readings):
    if not (library := ctypes.util.find_library("jemalloc")):
        pytest.skip("needs jemalloc")
    (found,) = readings("read()", LD_PRELOAD=library)
    assert (found["obstacle"], found["heap_in_use"], found["heap_free"]) == (
        "allocator",
        None,
        None,
    )


def test_a_forked_child_counts_with_its_own_and_its_copied_pages_only(readings):
    alone, forked, grown, copied, ended = readings("""
        inherited, (orders, order), (answers, answer) = filled(200 * MIB), os.pipe(), os.pipe()
        def start():  # not from the main thread, as Keras does it
            if os.fork() == 0:
                for work in (int, lambda: filled(50 * MIB), lambda: ctypes.memset(inherited, 2, 70 * MIB)):
                    os.read(orders, 1), work(), os.write(answer, b".")
                os.read(orders, 1), os._exit(7)
            threading.Event().wait()
        read()
        import warnings; warnings.simplefilter("ignore")
        threading.Thread(target=start, daemon=True).start()
        for _ in range(3):
            os.write(order, b"."), os.read(answers, 1), read()
        os.write(order, b"."), os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT), read()
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
    """)  # noqa: E501
    assert alone["children"] == ended["children"] == 0
    assert forked["children"] < 15 * MIB
    assert grown["children"] - forked["children"] == pytest.approx(50 * MIB, rel=0.1)
    assert copied["children"] - grown["children"] == pytest.approx(70 * MIB, rel=0.1)


def test_a_program_that_a_child_has_started_counts(readings):
    (found,) = readings("""
        code = "kept = b'x' * 60 * 2**20; print(flush=True); input()"
        command = ["sh", "-c", '"$0" -c "$1"; true', sys.executable, code]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
            shell.stdout.readline()
            read()
            shell.communicate(b"\\n")
    """)
    assert 60 * MIB < found["children"] < 80 * MIB


def test_the_heap_that_is_shown_never_exceeds_the_resident_memory():
    untouched = MemoryContents(0, 0, 0, 0, 0, heap_in_use=5000, heap_free=100)
    assert MemoryUse.of(1000, MemoryReading(300, 7, untouched)) == MemoryUse(1000, 600, 100, 7)
