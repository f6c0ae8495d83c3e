"""The recorded jobs show the known causes. These are the other things that a profile may hold."""

import pytest

from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks.hot_spot import CHECK
from tfmetrics._types._findings import Location
from tfmetrics._types._observations import JobSnapshot, Observation
from tfmetrics._types._profile import LayerShare, OpShare, Profile, Profiled, SampleLoop, Table

LOOP, LAYER, OP, MAP = (Location("train.py", line, "main") for line in (9, 2, 3, 4))


def findings_of(layers, op=0.3, op_share=0.9, table=None, location=LOOP, **more):
    shares = tuple(LayerShare(name, share, location=LAYER) for name, share in layers.items())
    profile = Profile(shares, (OpShare("Svd", op, OP),), 9.0)
    profiled = Profiled(profile, op_share, 0.0, table, location, **more)
    sample = Observation(10.0, JobSnapshot(workload="training", location=LOOP), profiled=profiled)
    return list(CHECK.run(Window([sample], [])))


@pytest.mark.parametrize(
    ("layers", "op", "named", "line"),
    [
        ({"net/big": 0.8}, 0.9, "the layer net/big", LAYER),
        ({"collectives": 0.8}, 0.3, "the collectives", LAYER),
        ({"net/a": 0.4, "net/b": 0.4}, 0.8, "Svd ops", OP),
        ({"no layer": 1.0}, 0.8, "Svd ops", OP),
    ],
)
def test_what_takes_most_of_a_step_is_info_with_the_tables_figure(layers, op, named, line):
    [found] = findings_of(layers, op)
    assert found.summary == f"In the latest profile, 80% of compute is in {named}."
    assert (found.severity, found.location) == ("info", line)
    assert found.evidence == {"share": pytest.approx(0.72)}


@pytest.mark.parametrize(("share", "severities"), [(0.8, ["warning"]), (0.3, ["info"]), (0.1, [])])
def test_a_loop_over_samples_gets_its_fix_from_a_fifth_of_a_step(share, severities):
    loop = SampleLoop("net/jitter", "tf.map_fn", MAP)
    found = findings_of({"net/a": 0.1, "net/jitter": share}, sample_loop=loop)
    assert [each.severity for each in found] == severities
    assert all(each.location == MAP and "random values" in each.advice for each in found)


def test_nothing_is_named_that_is_unseen_or_small_in_the_step_or_of_an_earlier_loop():
    assert findings_of({"inside XLA": 1.0}, op=1.0) == []
    assert findings_of({"net/big": 0.9}, op_share=0.4) == []
    assert findings_of({"net/big": 0.9}, is_doubtful=True) == []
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
    assert [each.severity for each in findings_of(layers, table=table)] == [severity]
