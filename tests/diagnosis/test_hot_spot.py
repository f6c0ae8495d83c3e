"""The recorded jobs show the known causes. These are the other things that a profile may hold."""

import pytest

from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks.hot_spot import CHECK
from tfmetrics._types._findings import Location
from tfmetrics._types._observations import JobSnapshot, Observation
from tfmetrics._types._profile import LayerShare, OpShare, Profile, Profiled, Table

LOOP = Location("train.py", 9, "main")


def findings_of(layers, op=0.3, op_share=0.9, table=None, location=LOOP):
    shares = tuple(LayerShare(name, share) for name, share in layers.items())
    profiled = Profiled(Profile(shares, (OpShare("Svd", op),), 9.0), op_share, 0.0, table, location)
    sample = Observation(10.0, JobSnapshot(workload="training", location=LOOP), profiled=profiled)
    return [(each.severity, each.summary) for each in CHECK.run(Window([sample], []))]


@pytest.mark.parametrize(
    ("layers", "op", "named"),
    [
        ({"net/big": 0.8}, 0.9, "the layer net/big"),
        ({"collectives": 0.8}, 0.3, "the collectives"),
        ({"net/a": 0.4, "net/b": 0.4}, 0.8, "Svd ops"),
        ({"no layer": 1.0}, 0.8, "Svd ops"),
    ],
)
def test_what_takes_most_of_a_step_is_info(layers, op, named):
    assert findings_of(layers, op) == [
        ("info", f"In the latest profile, 72% of a step is spent in {named}.")
    ]


def test_nothing_is_named_that_is_unseen_or_small_in_the_step_or_of_an_earlier_loop():
    assert findings_of({"inside XLA": 1.0}, op=1.0) == []
    assert findings_of({"net/big": 0.9}, op_share=0.4) == []
    assert findings_of({"net/big": 0.9}, location=Location("train.py", 5, "pretrain")) == []


@pytest.mark.parametrize(
    ("reading", "weights_share", "severity"),
    [(0.01, 0.99, "warning"), (0.1, 0.99, "info"), (0.01, 0.5, "info")],
    ids=["few rows are read", "many are", "other weights are as large"],
)
def test_a_table_is_blamed_only_where_its_rows_are_rewritten_for_nothing(
    reading, weights_share, severity
):
    layers, table = {"optimizer": 0.8, "net/users": reading}, Table("users", 10**6, weights_share)
    assert [each for each, _ in findings_of(layers, table=table)] == [severity]
