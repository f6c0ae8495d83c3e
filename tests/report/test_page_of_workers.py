"""The status page behind `serve`, in a real Chromium."""

import re
import signal

import pytest
from playwright.sync_api import expect
from reading import legend, says, says_problem
from support import TFMETRICS, by_the_clock, free_port, scrape, status_of, wait_until

pytestmark = [pytest.mark.xdist_group("browser"), pytest.mark.slow]

WORKER = """
    import select, sys, tfmetrics
    tfmetrics.start(directory="run", labels={"run": "a"})
    print("ready")
    seconds = float(sys.argv[1])
    for _ in tfmetrics.steps(range(10**6)):
        tfmetrics.record_values(loss=seconds)
        if select.select([0], [], [], seconds)[0]:
            break
    assert not sys.stdin.read().strip()
"""


@pytest.fixture
def serve(page, serve):
    url = serve().url
    page.goto(url.removesuffix("metrics"))
    expect(page.locator("#verdict")).to_contain_text("No worker has joined")
    return url


@pytest.fixture
def workers(python):
    def start(seconds):
        (child := python(WORKER, seconds)).says("ready")
        return child

    return lambda *steps: [start(seconds) for seconds in steps]


def test_a_worker_that_is_killed_freezes_or_fails_stays_listed(page, serve, workers):
    killed, frozen, failing, _ = workers(0.11, 0.12, 0.13, 0.14)
    expect(page.locator("#processes tbody tr").last).to_contain_text(
        re.compile(r"^process 3.*0\.14$")
    )
    killed.process.kill()
    frozen.process.send_signal(signal.SIGSTOP)
    failing.tell("fail")
    failing.wait()
    states = [
        re.compile(rf"{each} \(data [\d.]+ s old\)") for each in ("killed", "no answer", "failed")
    ]
    expect(page.locator("#processes .state")).to_contain_text(states)
    expect(page).to_have_title("Problem · tfmetrics")
    expect(page.locator("#verdict")).to_contain_text("Process 0 was killed or crashed")
    expect(page.locator("#processes td:nth-child(3)")).to_contain_text(["\N{EN DASH}"] * 3)
    page.get_by_role("button", name="process 0", exact=True).click()
    expect(page.locator("#run")).to_contain_text(f"pid {killed.process.pid}")
    expect(legend(page, "Loss")).to_have_text("0.11")
    page.get_by_role("button", name="process 2", exact=True).click()
    expect(legend(page, "Loss")).to_have_text("0.13")
    expect(page.locator("#verdict")).to_contain_text(
        "Process 2 failed. The program raised AssertionError"
    )


@by_the_clock
def test_a_straggler_is_found_and_the_run_is_kept_when_the_last_worker_ends(page, serve, workers):
    children = workers(1 / 70, 0.5, 1 / 70)
    straggler = page.locator(".finding", has_text="straggler")
    expect(straggler).to_contain_text(re.compile(r"Process 1 \D*(2|1\.9\d?|2\.\d+) steps/s"))
    key = "tfmetrics_finding_active{kind=straggler,process=1,run=a,severity=warning,subject=1}"
    assert scrape(serve)[key] == 1
    page.fill("#search", "model/steps")
    expect(page.locator(".metric")).to_contain_text(re.compile(r'phase="train" \d{3}'))
    for child in children:
        child.succeeds()
    expect(page).to_have_title("Finished · tfmetrics")
    expect(page.locator("#processes .state")).to_contain_text(["finished"] * 3)
    expect(page.locator("#run")).to_contain_text("train steps")
    expect(straggler).to_be_visible()


@by_the_clock
def test_replacing_a_straggler_fixes_it(page, serve, workers):
    _, slow = workers(1 / 70, 0.5)
    says_problem(page, "straggler")
    slow.succeeds()
    workers(1 / 70)
    expect(page).to_have_title("Healthy · tfmetrics")
    expect(page.locator("#processes .state")).to_have_text(["healthy"] * 2)


def test_a_restarted_worker_reads_as_replaced(page, serve, workers):
    _, killed = workers(0.1, 0.11)
    expect(page.locator("#processes tbody tr").last).to_contain_text(re.compile(r"0\.11$"))
    killed.process.kill()
    expect(states(page).last).to_contain_text("killed")
    (new,) = workers(0.11)
    replaced = f"replaced by pid {new.process.pid}"
    expect(page.locator("#verdict")).to_contain_text(f"was killed or crashed, and was {replaced}.")
    expect(states(page).nth(1)).to_contain_text(f"killed ({replaced}")


def states(page):
    return page.locator("#processes .state")


def test_a_worker_that_is_starting_is_no_problem_and_hides_no_steps(page, serve, workers, python):
    workers(0.1, 0.1)
    says(page, "Healthy")
    # As loading a large library does, this holds the GIL.
    third = python(
        """
        import ctypes, tfmetrics
        tfmetrics.start(directory="run")
        ctypes.PyDLL(None).read(0, ctypes.create_string_buffer(1), 1)
        input()
        """
    )
    verdict = page.locator("#verdict")
    for sentence in (
        "Process 2 is starting, and may not respond",
        "Process 2 has made no step yet",
    ):
        expect(verdict).to_contain_text(sentence)
        assert page.locator("h1").text_content() == "Healthy"
        assert "Waiting for the first step" not in verdict.text_content()
        assert page.locator(".bad:is(#verdict, .state)").count() == 0
        third.tell()


def test_a_worker_that_ends_with_a_nan_loss_stays_a_problem(page, serve, workers, python):
    workers(0.1)
    code = "import tfmetrics; tfmetrics.start(directory='run'); input()"
    spoiled = python(f"{code}; tfmetrics.record_step(loss=float('nan'))")
    expect(states(page)).to_have_count(2)
    spoiled.tell()
    spoiled.succeeds()
    expect(states(page).last).to_contain_text(re.compile(r"finished with .*\(loss_not_finite\)"))
    workers(0.1)
    expect(states(page)).to_have_count(3)
    says_problem(page, "loss_not_finite")
    expect(page.locator("#findings")).to_contain_text(f"process 1 (pid {spoiled.process.pid})")
    expect(page.locator("#processes tbody tr").nth(1)).to_contain_text(re.compile("not finite$"))


@pytest.fixture
def restart_serve(page, launch):
    """Ends the `serve` that runs, if any, and starts one on the same port."""
    port, started = free_port(), []

    def restart(meanwhile=lambda: None):
        if started:
            started[-1].process.kill()
            started[-1].wait()
            says(page, "Connection lost")
        meanwhile()
        started.append(launch(*TFMETRICS, "serve", "--directory=run", f"--port={port}"))
        return started[-1].url

    return restart


def test_deaths_keep_their_metrics_outlast_serve_and_end_with_a_fresh_run(
    page, restart_serve, workers, tmp_path
):
    url = restart_serve()
    survivor, killed, failing, unseen = workers(0.1, 0.11, 0.12, 0.13)
    wait_until(
        lambda: [bool(p.get("metrics_seconds")) for p in status_of(url)["processes"]] == [1] * 4
    )
    killed.process.kill()
    failing.tell("fail")
    failing.wait()
    page.goto(url.removesuffix("metrics"))
    expect(states(page)).to_contain_text(["", "killed", "failed", ""])

    restart_serve(meanwhile=lambda: (unseen.process.kill(), unseen.wait()))
    says(page, "Problem")
    expect(states(page)).to_contain_text(["", "killed", "failed", "killed"])
    page.fill("#search", "tfmetrics_model_value loss")
    for name, loss in {"1": "0.11", "2": "0.12"}.items():
        page.get_by_role("button", name=f"process {name}", exact=True).click()
        expect(page.locator(".metric b").first).to_have_text(loss)

    survivor.succeeds()
    workers(0.1)
    expect(page.locator("#verdict")).to_contain_text("An earlier run failed")
    assert page.locator(".bad:is(#verdict, .state)").count() == 0
    assert not [key for key in scrape(url) if "process_killed" in key]


def test_workers_that_were_interrupted_have_not_finished(page, serve, workers):
    (child,) = workers(0.1)
    expect(page.locator("#run")).to_contain_text("train step")
    child.process.send_signal(signal.SIGINT)
    says(page, "Interrupted")
    expect(page.locator("#verdict")).to_contain_text(
        "Process 0 ended. The program was interrupted by Ctrl-C"
    )
