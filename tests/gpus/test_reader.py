"""The real nvidia-ml-py, in real processes, over a stand-in for the driver's libraries."""

import json
import os
import sys
import textwrap

import pytest
from support import ROOT, TFMETRICS, http, promtool_remarks, scrape, status_of, wait_until

from tfmetrics.reader._devices import TensorFlowGpus
from tfmetrics.reader.gpus import _choice
from tfmetrics.reader.gpus._choice import CudaDevice

KINDS = ["GPU", "GPU", "MIG"]
UUIDS = [f"{kind}-a{n}000000-0000-0000-0000-000000000000" for n, kind in enumerate(KINDS)]
PROLOGUE = """
import ctypes, os, sys, time
import tfmetrics
from tfmetrics.reader.gpus import _poller
_poller.PERIOD_SECONDS, _poller._COST_SHARE, _poller.PATIENCE_SECONDS = 0.05, 1, 1

def take(*devices):
    cuda = ctypes.CDLL("libcuda.so.1")
    cuda.cuInit(0)
    for device in devices:
        cuda.cuDevicePrimaryCtxRetain(None, device)

def until(name):
    while not os.path.exists(name):
        time.sleep(0.02)
"""


@pytest.fixture
def job(launch, driver, tmp_path):
    def start(code, **env):
        (tmp_path / "job.py").write_text(PROLOGUE + textwrap.dedent(code))
        return launch(*TFMETRICS, "run", "--port=0", "job.py", env={**driver.env, **env})

    return start


def gpu_series(url):
    found = scrape(url).items()
    return {key.removeprefix("tfmetrics_gpu_"): value for key, value in found if "_gpu_" in key}


def of(number, device, **labels):
    pairs = sorted({"gpu": number, "uuid": UUIDS[device], **labels}.items())
    return f"{{{','.join(f'{name}={value}' for name, value in pairs)}}}"


def test_each_gpu_has_its_own_figures_under_cudas_number_for_it(job, driver, tmp_path):
    driver.set(1, utilization=90, milliwatts=250_500, celsius=81, reasons=0x20 | 0x4)
    running = job("take(0, 1); until('end')")
    wait_until(lambda: gpu_series(running.url))
    driver.set(1, corrected=9, millijoules=9_500_000)
    wait_until(lambda: gpu_series(running.url)[f"energy_joules_total{of(0, 1)}"])
    wait_until(lambda: gpu_series(running.url)[f"errors_total{of(0, 1, kind='ecc_corrected')}"])
    found = gpu_series(running.url)
    assert {key: value for key, value in found.items() if "gpu=0" in key} == {
        f"utilization_ratio{of(0, 1)}": 0.9,
        f"memory_used_bytes{of(0, 1)}": 2**30,
        f"memory_total_bytes{of(0, 1)}": 2**34,
        f"power_watts{of(0, 1)}": 250.5,
        f"energy_joules_total{of(0, 1)}": 500,
        f"temperature_celsius{of(0, 1)}": 81,
        f"throttled{of(0, 1, reason='thermal')}": 1,
        f"throttled{of(0, 1, reason='power_cap')}": 1,
        f"throttled{of(0, 1, reason='power_brake')}": 0,
        f"throttled{of(0, 1, reason='hardware')}": 0,
        f"errors_total{of(0, 1, kind='ecc_corrected')}": 2,
        f"errors_total{of(0, 1, kind='ecc_uncorrected')}": 0,
        f"errors_total{of(0, 1, kind='xid')}": 0,
        f"errors_total{of(0, 1, kind='lost')}": 0,
    }
    assert found[f"utilization_ratio{of(1, 0)}"] == 0
    assert promtool_remarks(http.get(running.url).content) == ""
    assert status_of(running.url)["findings"] == []
    (tmp_path / "end").touch()
    assert "GPU 0 (Stand-in): busy for 90% of the run, used 0.139 Wh." in running.succeeds().stderr


def test_a_mig_instance_has_only_what_it_supports_and_other_gpus_are_not_the_jobs(job):
    running = job("take(2); until('end')", CUDA_ORDER="02")
    assert wait_until(lambda: gpu_series(running.url)) == {
        f"memory_used_bytes{of(0, 2)}": 2**20,
        f"memory_total_bytes{of(0, 2)}": 2**32,
        f"errors_total{of(0, 2, kind='lost')}": 0,
    }
    [total] = status_of(running.url)["gpus"]
    assert (total["utilization"], total["energy_joules"]) == (None, None)


EACH_CALL_BROKEN = """
import json, pynvml, re
from tfmetrics.reader.gpus import _nvml

def reading():
    found = _nvml.Device(sys.argv[1]).read()._asdict()
    errors = found.pop("errors")
    return {**found, **errors}

def lost():
    return sorted(key for key, value in whole.items() if reading().get(key) != value)

def without_c_function(name):
    if name.startswith(broken):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)
    return find(name)

_nvml.initialise()
whole, find, losses = reading(), pynvml._nvmlGetFunctionPointer, {}
for broken in set(re.findall(r'"(nvml\\w+)"', open(_nvml.__file__).read())):
    function = vars(pynvml).pop(broken)
    losses[broken] = lost()
    setattr(pynvml, broken, function)
    pynvml._nvmlGetFunctionPointer = without_c_function
    assert lost() == losses[broken], broken
    pynvml._nvmlGetFunctionPointer = find
print(json.dumps({name: each for name, each in losses.items() if each}))
"""


def test_a_function_that_is_missing_costs_only_its_own_figure(launch, driver):
    code = PROLOGUE + EACH_CALL_BROKEN
    ended = launch(sys.executable, "-c", code, UUIDS[1], env=driver.env).succeeds()
    assert json.loads(ended.stdout) == {
        "nvmlDeviceGetName": ["name"],
        "nvmlDeviceGetUtilizationRates": ["utilization"],
        "nvmlDeviceGetMemoryInfo": ["memory_total", "memory_used"],
        "nvmlDeviceGetPowerUsage": ["watts"],
        "nvmlDeviceGetTotalEnergyConsumption": ["joules"],
        "nvmlDeviceGetTemperature": ["celsius"],
        "nvmlDeviceGetCurrentClocksThrottleReasons": ["throttles"],
        "nvmlDeviceGetTotalEccErrors": ["ecc_corrected", "ecc_uncorrected"],
        "nvmlEventSetCreate": ["xid"],
        "nvmlDeviceRegisterEvents": ["xid"],
        "nvmlEventSetWait_v2": ["xid"],
    }


def test_a_newer_driver_with_a_garbled_name_and_other_functions_has_every_series(job, driver):
    driver.set(0, garbled=1)
    running = job("""
        import pynvml
        pynvml.nvmlDeviceGetTemperatureV = vars(pynvml).pop("nvmlDeviceGetTemperature")
        reasons = vars(pynvml).pop("nvmlDeviceGetCurrentClocksThrottleReasons")
        pynvml.nvmlDeviceGetCurrentClocksEventReasons = reasons
        take(1)
        until("end")
    """)
    found = wait_until(lambda: gpu_series(running.url))
    assert (len(found), found[f"temperature_celsius{of(0, 1)}"]) == (14, 40)
    assert status_of(running.url)["gpus"][0]["name"] == "of unknown model"


def test_faults_are_findings_and_a_lost_gpu_keeps_no_other_figure(job, driver):
    def faults():
        found = status_of(running.url)["findings"]
        return {each["subject"]: (each["severity"], each["summary"]) for each in found}

    running = job("take(0, 1); until('end')")
    wait_until(lambda: gpu_series(running.url))
    driver.set(0, xid=31)  # a program's bad address
    wait_until(lambda: not (driver.state / "0.xid").exists())
    driver.set(0, xid=74)
    [(subject, (severity, summary))] = wait_until(faults).items()
    assert (subject, severity) == ("GPU 1", "warning")
    assert "1 error during this run, most recently Xid 74" in summary
    driver.set(0, uncorrected=2)
    driver.set(1, lost=1)
    wait_until(lambda: [severity for severity, _ in faults().values()] == ["critical"] * 2)
    assert "no longer responds" in faults()["GPU 0"][1] and UUIDS[1] in faults()["GPU 0"][1]
    wait_until(lambda: f"utilization_ratio{of(0, 1)}" not in gpu_series(running.url))
    left = {key: value for key, value in gpu_series(running.url).items() if "gpu=0" in key}
    assert {key.partition("{")[0] for key in left} == {"errors_total", "energy_joules_total"}
    assert left[f"errors_total{of(0, 1, kind='lost')}"] == 1


def test_a_call_that_hangs_costs_only_these_series_and_delays_no_fork_or_exit(
    job, driver, tmp_path
):
    running = job("""
        take(1)
        until("fork")
        if not os.fork():
            os._exit(0)
        os.wait()
        sys.exit(7)
    """)
    wait_until(lambda: gpu_series(running.url))
    driver.set(0, hangs=1)
    wait_until(lambda: not gpu_series(running.url))
    assert any("time_seconds" in key for key in scrape(running.url))
    assert "driver does not answer" in status_of(running.url)["blind_spots"][0]
    (driver.state / "0.hangs").unlink()
    wait_until(lambda: gpu_series(running.url))
    assert status_of(running.url)["blind_spots"] == []
    (driver.state / "0.is_hanging").unlink()
    driver.set(0, hangs=1)
    wait_until(lambda: driver.has_seen("is_hanging"))
    (tmp_path / "fork").touch()
    assert running.wait() == 7


def test_a_forked_child_has_none_of_its_parents_gpus_until_it_takes_its_own(job):
    running = job("""
        def uuids():
            return [each.uuid for each in tfmetrics.status().gpus]

        take(1)
        while not uuids():
            time.sleep(0.02)
        if not os.fork():
            print(uuids())
            take(0)
            while not any(each.utilization == 0 for each in tfmetrics.status().gpus):
                time.sleep(0.02)
            print(uuids()[-1], flush=True)
            os._exit(0)
        os.wait()
    """)
    assert running.succeeds().stdout.split() == ["[]", UUIDS[0]]


ROUNDS = """
rounds, read = [], _poller.Poller._read
_poller.Poller._read = lambda self: rounds.append(1) or read(self)
while len(rounds) < 3:
    time.sleep(0.02)
"""


def test_neither_cuda_nor_nvml_is_started_for_a_job_that_has_not_chosen_its_devices(job, driver):
    job(f"ctypes.CDLL('libcuda.so.1')\n{ROUNDS}").succeeds()
    assert not driver.has_seen("cuInit") and not driver.has_seen("nvmlInit")


def test_a_library_without_a_driver_gives_no_series_and_no_message(job, driver):
    driver.set(0, unloaded=1)
    running = job("take(0); until('end')")
    wait_until(lambda: driver.has_seen("nvmlInit"))
    assert not any(key.startswith("tfmetrics_gpu") for key in scrape(running.url))
    assert status_of(running.url)["blind_spots"] == []
    assert running.stderr.count("tfmetrics:") == 1  # where it serves


def test_without_the_library_nothing_is_imported_or_exported(python):
    code = """
        import sys, tfmetrics
        print(b"gpu" in tfmetrics.render(), "pynvml" in sys.modules)
    """
    ended = python(code).succeeds()
    assert (ended.stdout, ended.stderr) == ("False False\n", "")


def test_a_tensorflow_for_cpus_beside_a_gpu_that_it_was_given_gets_the_reason(job, driver):
    running = job(
        """
        from tfmetrics._diagnosis.checks import gpu_unused
        gpu_unused.SECONDS = 6
        import tensorflow as tf
        tf.config.threading.set_intra_op_parallelism_threads(1)  # raises once it is initialised
        for _ in tfmetrics.steps(range(10**6)):
            tf.ones([2]) + 1
            time.sleep(0.05)
        """,
        CUDA_VISIBLE_DEVICES="1",
    )
    [finding] = wait_until(
        lambda: [e for e in status_of(running.url)["findings"] if e["kind"] == "gpu_unused"], 120
    )
    assert "with 1 idle GPU" in finding["summary"] and "and-cuda" in finding["advice"]
    assert not driver.has_seen("cuInit")


def test_the_script_that_compares_with_nvidia_smi_reports_a_difference(launch, driver, tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 0, 1024, 16384, [N/A], 60\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    (driver.state / "1.milliwatts").unlink()
    env = {**driver.env, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    script = launch(sys.executable, ROOT / "scripts/check_gpu.py", "--seconds=0.2", env=env)
    assert script.wait() == 1
    verdicts = [line.split()[-1] for line in script.stdout.splitlines()[1:6]]
    assert verdicts == ["agrees"] * 4 + ["DIFFERS"]


LISTING = [("GPU-aa1", "A"), ("GPU-aa2", "A"), ("GPU-bb3", "A")]


@pytest.mark.parametrize(
    ("visible", "given"),
    [
        (None, ["GPU-aa1", "GPU-aa2", "GPU-bb3"]),
        ("", []),
        ("-1", []),
        ("NoDevFiles", []),
        ("2, 0", ["GPU-bb3", "GPU-aa1"]),
        ("1,7,0", ["GPU-aa2"]),
        ("GPU-bb,GPU-aa", ["GPU-bb3"]),
        ("MIG-cc", ["MIG-cc"]),
    ],
)
def test_the_gpus_that_a_job_was_given_are_those_that_cuda_would_show(visible, given):
    environment = {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}
    assert _choice.given(LISTING, environment) == given


def test_a_number_among_different_models_names_a_gpu_only_in_the_order_of_the_buses():
    listing, environment = [*LISTING, ("GPU-cc4", "B")], {"CUDA_VISIBLE_DEVICES": "0"}
    assert _choice.given(listing, environment) == []
    assert _choice.given(listing, {**environment, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}) == ["GPU-aa1"]


def test_tensorflows_own_choice_decides_and_a_gpu_that_it_hides_is_no_obstacle():
    cuda = [CudaDevice("a", True), CudaDevice("b", True), CudaDevice("c", False)]
    assert _choice.own(cuda, TensorFlowGpus(True, 3, {1: 0, 2: 2})) == {"b": 0, "c": 2}
    assert _choice.obstacle(cuda, TensorFlowGpus(True, 3, {})) == ""
    assert _choice.obstacle(cuda, TensorFlowGpus(True, 0, {})) == "libraries"
    assert _choice.obstacle([], TensorFlowGpus(True, 0, {})) == "cuda"


def test_where_tensorflow_skips_a_weak_card_its_positions_are_not_cudas():
    weak, strong = CudaDevice("weak", False), CudaDevice("strong", True)
    tensorflow = TensorFlowGpus(True, 1, {0: 0})
    assert _choice.own([weak, strong], tensorflow) == {"strong": 0}
    assert _choice.own([weak._replace(is_in_use=True), strong], tensorflow) == {}


def test_gpus_without_names_are_not_taken_for_one_model():
    assert _choice.given([("GPU-a", None), ("GPU-b", None)], {"CUDA_VISIBLE_DEVICES": "0"}) == []
