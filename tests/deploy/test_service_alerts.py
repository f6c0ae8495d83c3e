"""The rules that judge a whole service, under `promtool test rules`."""

import itertools

import pytest
from deployed import HEARTBEAT, IS_LAST, assert_gives, calls, process, requests, series_of

pytestmark = pytest.mark.prometheus

FIRING = 'ALERTS{alertstate="firing"}'
MINUTES = 120


def objective(of, seconds, labels=""):
    name = f"tfmetrics:{of}_p99_objective:seconds{{{labels}}}"
    return [{"series": name, "values": f"{seconds}x{MINUTES}"}]


def fired(by):
    return f"count by (alertname, {by}) (max_over_time({FIRING}[{MINUTES}m]))"


def alerts(name, *labels):
    return {f'alertname="TensorFlow{name}",{each}': 1 for each in labels}


# Each case has the objective, the workers' {latency: share}, and whether the alert fires.
LATENCIES = {
    "over": (0.05, [{0.001: 0.98, 0.06: 0.02}], True),
    "over_a_bucket_limit": (0.0512, [{0.001: 0.98, 0.052: 0.02}], True),
    "slightly_over": (0.06, [{0.062: 1}], True),
    "slightly_under": (0.06, [{0.0599: 1}], False),
    "at_a_bucket_limit": (0.0512, [{0.0512: 1}], False),
    "under_though_the_estimate_is_over": (0.052, [{0.0515: 1}], False),
    "under_in_a_wide_bucket": (0.0005, [{0.00045: 1}], False),
    "over_the_last_limit": (100, [{200: 1}], True),
    "few_are_slow": (0.05, [{0.001: 0.995, 9: 0.005}], False),
    "few_of_all_workers_are_slow": (0.05, [{0.001: 0.985, 9: 0.015}, {0.001: 1}], False),
    "all_workers_are_slow": (0.05, [{0.078: 1}, {0.078: 1}], True),
}


def test_an_objective_alerts_once_for_all_workers_and_only_when_it_is_surely_missed(tmp_path):
    processes = []
    for case, (seconds, workers, _) in LATENCIES.items():
        processes += [objective("call", seconds, f'model="{case}"')]
        processes += [objective("request", seconds, f'run="{case}"')]
        for number, latencies in enumerate(workers):
            served = calls(1000, latencies, callee=f'model="{case}"') | requests(1000, latencies)
            processes += [process(f'run="{case}",instance="{case}{number}"', served)]
    slow = [f'run="{case}"' for case, (*_, fires) in LATENCIES.items() if fires]
    expected = alerts("CallsSlow", *slow) | alerts("RequestsSlow", *slow)
    assert_gives(tmp_path, processes, {fired("run"): expected})


def test_a_slow_version_is_named_and_a_model_without_an_objective_is_not_judged(tmp_path):
    served = calls(10_000, {0.056: 1}) | calls(50, {0.078: 1}, callee='model="ranker",version="4"')
    served |= calls(50, {9: 1}, callee='model="another"')
    processes = [process(f'instance="a",process="{n}"', served) for n in "12"]
    processes += [objective("call", 0.06, 'model="ranker"')]
    expected = alerts("CallsSlow", 'instance="a",version="4"')
    assert_gives(tmp_path, processes, {fired("instance, version"): expected})


def test_a_worker_of_an_older_release_with_fewer_buckets_causes_no_alert(tmp_path):
    newer = calls(1000, {0.056: 1})
    older = {name: each for name, each in newer.items() if "le=" not in name}
    for limit in [*(0.0001 * 2**power for power in range(21)), "+Inf"]:
        [name] = [each for each in newer if f'le="{limit}"' in each]
        older[name] = newer[name]
    processes = [process('run="a",instance="a"', newer), process('run="a",instance="b"', older)]
    processes += [objective("call", 0.06, 'model="ranker"')]
    assert_gives(tmp_path, processes, {fired("run"): {}})


def test_the_most_specific_objective_of_a_route_applies(tmp_path):
    served = {}
    for route in ("/rank", "/health"):
        served |= requests(600, {0.1: 1}, route=route)
    processes = [process(f'run="{run}",instance="{run}"', served) for run in "abc"]
    processes += [
        objective("request", 0.05),
        objective("request", 1, 'run="a"'),
        objective("request", 1, 'run="b"'),
        objective("request", 0.05, 'route="/rank"'),
        objective("request", 1, 'run="b",route="/rank"'),
    ]
    slow = ['run="a",route="/rank"', 'run="c",route="/rank"', 'run="c",route="/health"']
    assert_gives(tmp_path, processes, {fired("run, route"): alerts("RequestsSlow", *slow)})


def counter(*periods):
    """A counter's value in each minute. A period is (minutes, increase per minute)."""
    increases = [each for minutes, each in periods for _ in range(minutes)]
    totals = list(itertools.accumulate(increases, initial=0))
    return totals + totals[-1:] * (MINUTES + 1 - len(totals))


def pod(labels, start=0, end=MINUTES + 1, **counters):
    """The series of a server that is scraped from the minute `start` until the minute `end`."""
    names = {
        "ranks": 'tfmetrics_requests_total{route="/rank",status="200"}',
        "checks": 'tfmetrics_requests_total{route="/healthz",status="200"}',
        "calls": 'tfmetrics_calls_total{model="ranker",status="ok"}',
        "tasks": 'tfmetrics_calls_total{model="with_objective",status="ok"}',
        "heartbeat": HEARTBEAT,
        "is_last": IS_LAST,
    }
    values = {"up": [1] * (MINUTES + 1), HEARTBEAT: counter((MINUTES, 1))}
    for name, each in counters.items():
        values[names.get(name, f'tfmetrics_worker_exits_total{{cause="{name}"}}')] = each
    texts = {
        name: " ".join(["_"] * start + [*map(str, each[: end - start]), "stale"])
        for name, each in values.items()
    }
    return series_of(labels, texts)


def serving(*periods):
    return {"ranks": counter(*periods), "calls": counter(*periods)}


def services(cases):
    """Each case is a run, given as the arguments of its pods."""
    return [
        pod(f'run="{case}",instance="{case}{number}"', **each)
        for case, pods in cases.items()
        for number, each in enumerate(pods)
    ]


BUSY, STOPS = serving((MINUTES, 600)), serving((40, 600))
LOST = {
    "stops": [STOPS, STOPS],
    "trickles": [serving((40, 600), (80, 6))],
    "has_only_health_checks_left": [serving((40, 12)) | {"checks": counter((MINUTES, 12))}],
    "has_new_pods_that_get_nothing": [BUSY | {"end": 40}, {"start": 39}],
    "takes_tasks_and_has_an_objective": [{"tasks": counter((40, 600))}],
}
NOT_LOST = {
    "busy": [BUSY],
    "halves": [serving((40, 600), (80, 300))],
    "moves_to_another_worker": [STOPS, BUSY],
    "pauses": [serving((40, 600), (3, 0), (77, 600))],
    "is_rarely_used": [serving((40, 2))],
    "has_bursts": [serving(*[(10, 600), (20, 0)] * 4)],
    "had_a_smoke_test": [serving((10, 600))],
    "shuts_down": [serving((39, 600)) | {"end": 41}],
    "rolls_out": [BUSY | {"end": 41}, BUSY | {"start": 39}],
    "is_recreated": [BUSY | {"end": 40}, serving((2, 0), (80, 600)) | {"start": 41}],
    "now_batches_its_calls": [BUSY | {"calls": counter((40, 600), (80, 20))}],
    "is_a_batch_job": [{"calls": counter((40, 600))}],
    "has_ended_in_a_gateway": [
        STOPS | {"heartbeat": counter((40, 1)), "is_last": counter((39, 0), (1, 1))}
    ],
}


def test_only_a_running_service_that_had_steady_traffic_can_lose_it(tmp_path):
    processes = [*services(LOST | NOT_LOST), objective("call", 1, 'model="with_objective"')]
    # Without a run label, the workers behind one port are a service.
    for instance, workers in {"stops": [STOPS, STOPS], "moves": [STOPS, BUSY]}.items():
        processes += [pod(f'instance="{instance}",process="{n}"', **workers[n]) for n in (0, 1)]
    expected = alerts("TrafficLost", 'instance="stops"', *(f'run="{case}"' for case in LOST))
    assert_gives(tmp_path, processes, {fired("run, instance"): expected}, at=f"{MINUTES}m")


@pytest.mark.parametrize(("minute", "firing"), [(45, 1), (95, 1), (110, 0)])
def test_lost_traffic_alerts_after_five_minutes_and_for_about_an_hour(tmp_path, minute, firing):
    expected = {f"count({FIRING}) or vector(0)": {"": firing}}
    assert_gives(tmp_path, services({"stops": [STOPS]}), expected, at=f"{minute}m")


def at_minutes(*minutes, workers=1):
    return [workers * sum(each <= now for each in minutes) for now in range(MINUTES + 1)]


DYING = {
    "is_killed": [{"killed": at_minutes(10, 15, 20)}],
    "fails_or_is_killed": [{"failed": at_minutes(10, 20), "killed": at_minutes(15)}],
    "in_each_pod": [{"killed": at_minutes(minute)} for minute in (10, 15, 20)],
}
NOT_DYING = {
    "recycles": [{"finished": counter((MINUTES, 6)), "killed": at_minutes()}],
    "twice": [{"killed": at_minutes(10, 11)}],
    "together": [{"killed": at_minutes(10, workers=8)}],
    "rarely": [{"killed": at_minutes(10, 30, 50, 70)}],
    "twice_and_restarts": [{"killed": at_minutes(10, 11)[:13] + [0] * 100}],
    "at_each_shutdown_of_a_rollout": [
        {"killed": at_minutes(10 + number // 4), "end": 12 + number // 4} for number in range(20)
    ],
}


def test_workers_that_keep_dying_alert_once_for_their_service(tmp_path):
    expected = {
        fired("run"): alerts("WorkersDying", *(f'run="{case}"' for case in DYING)),
        FIRING: {},
    }
    assert_gives(tmp_path, services(DYING | NOT_DYING), expected, at="90m")
