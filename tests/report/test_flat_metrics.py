"""`Status.metrics()`, and the trackers that take it."""

import json

import pytest
from statuses import status

from tfmetrics._types._durations import bucket_of
from tfmetrics._types._ending import Ending
from tfmetrics._types._findings import Finding
from tfmetrics._types._status import CallTotal, RequestTotal, Steady

INPUT = Finding("input_bound", "warning", "map", "", "")
RETRACING = Finding("retracing", "critical", "step", "", "")


def service():
    def call(version, count, seconds):
        durations = {bucket_of(seconds): count}
        return CallTotal(
            "a/../b", version, "<lambda>", count, 1, count * seconds, durations=durations
        )

    def request(route):
        return RequestTotal(route, 4, 1, 2.0, 0.5, 0.5, {}, 8.0, 0, 1, {bucket_of(0.5): 4})

    return status(
        workload="inference",
        calls=(call("1", 90, 0.01), call("2", 10, 0.1)),
        requests=(request("/"), request("/items/{id}"), request("/é" + "x" * 300)),
        findings=(INPUT,),
    )


def test_it_has_the_time_and_the_rates_and_leaves_out_what_is_unknown():
    time = {**status().time, "compute": 45, "input": 15}
    metrics = status(time=time, steady=Steady(500, {"compute": 50}, 10, rows=16_000)).metrics()
    expected = {
        "tfmetrics/seconds/input": 15,
        "tfmetrics/share/input": 0.25,
        "tfmetrics/steps/train": 600,
        "tfmetrics/steps_per_second": 10,
        "tfmetrics/samples_per_second": 320,
    }
    assert expected.items() <= metrics.items()
    assert {type(each) for each in metrics.values()} == {float}
    assert "tfmetrics/steps_per_second" not in status().metrics()


def test_a_cleared_finding_is_zero_while_the_job_runs_and_counts_at_its_end():
    def levels(**changes):
        metrics = status(findings=(INPUT,), past_findings=(RETRACING,), **changes).metrics()
        keys = ("severity/input_bound", "severity/retracing", "findings/critical")
        return [metrics[f"tfmetrics/{key}"] for key in keys]

    assert levels() == [2, 0, 0]
    assert levels(ending=Ending("exit", "success")) == [2, 3, 1]


def test_versions_are_added_up_and_routes_get_plain_names():
    metrics = service().metrics()
    assert metrics["tfmetrics/calls/a_b_lambda/count"] == 100
    assert metrics["tfmetrics/calls/a_b_lambda/median_seconds"] == pytest.approx(0.01, rel=0.03)
    assert metrics["tfmetrics/calls/a_b_lambda/p99_seconds"] == pytest.approx(0.1, rel=0.03)
    assert metrics["tfmetrics/requests/root/errors"] == 1
    assert metrics["tfmetrics/requests/items_id/per_second"] == 8


@pytest.mark.slow
def test_mlflow_and_tensorboard_give_back_the_values(python):
    code = """
        import json, sys
        import mlflow, tensorflow as tf, tfmetrics
        from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

        with tfmetrics.watch() as block:
            for _ in tfmetrics.steps(range(3)):
                tfmetrics.record_values(loss=float("nan"))
        metrics = block.status.metrics() | json.loads(sys.argv[1])

        with mlflow.start_run() as run:
            mlflow.log_metrics(metrics, step=7)
        with tf.summary.create_file_writer("logs").as_default():
            for key, value in metrics.items(): tf.summary.scalar(key, value, step=7)

        events = EventAccumulator("logs").Reload()
        read = {tag: events.Tensors(tag)[0].tensor_proto for tag in events.Tags()["tensors"]}
        board = {tag: float(tf.make_ndarray(tensor)) for tag, tensor in read.items()}
        print(json.dumps([metrics, mlflow.get_run(run.info.run_id).data.metrics, board]))
        """
    local = {
        "MLFLOW_TRACKING_URI": "mlruns",
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    job = python(code, json.dumps(service().metrics()), env=local).succeeds()
    sent, in_mlflow, in_tensorboard = json.loads(job.stdout.splitlines()[-1])
    assert sent["tfmetrics/severity/loss_not_finite"] == 3
    assert in_mlflow == sent
    assert in_tensorboard == pytest.approx(sent, rel=1e-6)
