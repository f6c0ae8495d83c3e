"""What the accounts hold now: as a Training for the Monitor, and as metrics."""

from tfmetrics._aggregation import _phase
from tfmetrics._aggregation._aggregator import Aggregator
from tfmetrics._aggregation._stalls import place_of
from tfmetrics._types import _paths
from tfmetrics._types._events import PhaseName
from tfmetrics._types._observations import BlindSpot, JobSnapshot, Stall, Workload
from tfmetrics._types._snapshot import Cells, Metric

_TIME_HELP = "The life of the process, divided by what its training thread was doing."
_SAVE_HELP = "The time that Keras took to save a model or its weights."
_MOST_EPOCHS = 1e15  # the user may report any number under that name


def job_snapshot(aggregator: Aggregator, since: float) -> JobSnapshot:
    """With the sightings after `since`."""
    steps, doors = aggregator.steps, aggregator.doors
    train = steps.phases.get("train") or _phase.Phase()
    loop = steps.running.get("train") or steps.leading
    epoch = train.values.get("epoch", 0)
    return JobSnapshot(
        time=aggregator.estimate(),
        input_overhead=aggregator.fetch_overhead + aggregator.breakdown.input_setup(),
        steps={name: phase.steps for name, phase in steps.phases.items()},
        workload=_workload(aggregator),
        started=steps.started,
        warm_up=aggregator.steady.first,
        stepped=aggregator.steady.latest,
        stage=steps.stage,
        last_step=train.last_step,
        last_call=aggregator.last_call,
        epoch=int(epoch) if 0 < epoch < _MOST_EPOCHS else 0,
        saves=int(aggregator.saves.histogram().num),
        last_save=aggregator.last_save,
        loss=train.values.get("loss"),
        bad_loss=train.bad_loss,
        constant_loss=steps.first_loss.constant,
        short_epochs=aggregator.keras.short_epochs(),
        done=loop.done if loop else 0,
        total=loop.total if loop else None,
        last_loop=(steps.trained.done, steps.trained.total) if steps.trained else None,
        location=steps.location,
        stall=_stall(aggregator),
        calls=doors.calls.counts(),
        oldest_call=doors.oldest_call(aggregator.now),
        reloads=doors.loads.reloads,
        cold_start=doors.loads.cold_start,
        fits=doors.repeats["fit"],
        predictions=doors.repeats["predict"],
        graph_growth=doors.growth,
        fetches_in_graph=aggregator.counters.fetches_in_graph,
        blind=_blind(aggregator),
        rows_per_step=aggregator.rows.per_step,
        latest_line=aggregator.classified_samples.latest_line,
        classified_samples=aggregator.classified_samples.since(since),
    )


def metrics(aggregator: Aggregator, process_start: float) -> list[Metric]:
    seconds: Cells = {(activity,): each for activity, each in aggregator.publish().items()}
    saves: Cells = {(): aggregator.saves.histogram()}
    stall, leading = _stall(aggregator), aggregator.steps.leading
    overdue: dict[PhaseName, float] = {
        phase: stall.seconds if loop is leading and stall.is_overdue else 0.0
        for phase, loop in aggregator.steps.running.items()
    }
    return [
        *_phase.metrics(aggregator.steps.phases, overdue, process_start),
        *aggregator.doors.calls.metrics(aggregator.doors.calls_in_progress()),
        Metric(_paths.TIME, _TIME_HELP, "cumulative", "double", ("activity",), seconds),
        Metric(_paths.SAVE_DURATION, _SAVE_HELP, "cumulative", "histogram", (), saves),
    ]


def _workload(aggregator: Aggregator) -> Workload | None:
    if aggregator.steps.trained:
        return "training"
    return "inference" if aggregator.steps.started is not None and aggregator.last_call else None


def _stall(aggregator: Aggregator) -> Stall:
    if aggregator.is_stopped:
        return Stall()
    loop, now = aggregator.steps.leading, aggregator.now
    doors = aggregator.doors.open.get(aggregator.lead.thread, ())
    if (
        loop
        and not loop.end_is_seen
        and not doors
        and (aggregator.lead.is_passive or not loop.extents)
    ):
        return Stall()  # a hang cannot be told from a loop that has ended
    place = place_of(loop, doors, aggregator.classified_samples.is_between_epochs)
    is_overdue = loop is not None and aggregator.progress.is_overdue(now, loop, doors)
    return aggregator.progress.stall(now, place, is_overdue)


def _blind(aggregator: Aggregator) -> frozenset[BlindSpot]:
    spots: dict[BlindSpot, bool] = {
        "device": aggregator.steps.trained is not None
        and aggregator.overlap.is_blind(aggregator.now),
        "steps": bool(aggregator.steps.trained and aggregator.steps.trained.hides_steps),
        "gil": aggregator.gil_waits.is_blind(aggregator.now),
        "loss": aggregator.keras.is_loss_unread,
    }
    return frozenset(spot for spot, is_blind in spots.items() if is_blind)
