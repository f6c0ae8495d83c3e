"""Reads the aggregator's current figures: as a JobSnapshot for the checks, and as metrics."""

from collections.abc import Mapping

from tfmetrics._aggregation._aggregator import Aggregator
from tfmetrics._aggregation._phase import Phase
from tfmetrics._aggregation._stalls import stall_location
from tfmetrics._types import _paths
from tfmetrics._types._events import PhaseName, TraceSpan
from tfmetrics._types._observations import BlindSpot, JobSnapshot, Stall, Workload
from tfmetrics._types._snapshot import Cells, Metric, MetricKind, Value, ValueType

_MOST_EPOCHS = 1e15  # the program may report any number under the name "epoch"
_HELP = {
    _paths.STEPS: "Completed steps.",
    _paths.STEP_DURATION: "The duration of a step, including its wait for input.",
    _paths.VALUE: "The latest loss, epoch, learning rate or other value that the loop reported.",
    _paths.LAST_STEP: "The Unix time at which the latest step ended.",
    _paths.ACTIVE: "1 while a loop of this phase is running.",
    _paths.OVERDUE: "How long the current step has run, if that is much longer than earlier steps. "
    "It is 0 in the first step, in a checkpoint, in another phase and between epochs.",
    _paths.TIME: "The time since the process started, by the activity of its training thread.",
    _paths.SAVE_DURATION: "The time that Keras took to save a model or its weights.",
}


def job_snapshot(aggregator: Aggregator, since: float) -> JobSnapshot:
    """It includes the stack samples that were taken after `since`."""
    loops, calls = aggregator.loops, aggregator.calls
    train, last_training = loops.phases.get("train") or Phase(), loops.last_training
    loop = loops.running.get("train") or loops.active
    epoch = train.values.get("epoch", 0)
    tracing = {thread for thread, kinds in aggregator.spans.by_thread.items() if TraceSpan in kinds}
    training = {loops.running["train"].thread} if "train" in loops.running else set()
    is_fit = last_training is not None and last_training.source == "keras"
    breakdown = aggregator.breakdown
    input_setup = breakdown.input_setup()
    evaluation_input = breakdown.timed["evaluation input"] + aggregator.counters.evaluation_input
    return JobSnapshot(
        time=aggregator.estimate(),
        input_overhead=aggregator.fetch_overhead + input_setup,
        input_setup=input_setup,
        evaluation_input=evaluation_input,
        steps={name: phase.steps for name, phase in loops.phases.items()},
        workload=_workload(aggregator),
        started=loops.started,
        warm_up=aggregator.steady.first,
        stepped=aggregator.steady.latest,
        stage=loops.stage,
        last_step=train.last_step_at,
        last_call=aggregator.last_call,
        epoch=int(epoch) if 0 < epoch < _MOST_EPOCHS else 0,
        saves=int(aggregator.keras_saves.histogram().num),
        last_save=aggregator.last_save,
        loss=train.values.get("loss"),
        bad_loss=train.bad_loss,
        constant_loss=loops.first_loss.constant,
        short_epochs=aggregator.keras.short_epochs(),
        done=loop.done if loop else 0,
        total=loop.total if loop else None,
        last_loop=(last_training.done, last_training.total) if last_training else None,
        location=loops.location,
        stall=_stall(aggregator),
        calls=calls.stats.counts(),
        slow_calls=calls.slow_calls(aggregator.now, tracing | training),
        reloads=calls.loads.reloads,
        cold_start=calls.loads.cold_start,
        fits=calls.repeats["train"],
        predictions=calls.repeats["predict"],
        graph_growth=calls.graph_growth,
        fetches_in_graph=aggregator.counters.fetches_in_graph,
        blind=_blind_spots(aggregator),
        rows_per_step=aggregator.batch_size.mean,
        keras_batch_size=aggregator.batch_size.of_latest_data,
        is_fit_on_one_sample=aggregator.batch_size.is_fit_on_one_sample,
        steps_per_execution=aggregator.batch_size.steps_per_execution if is_fit else None,
        latest_line=aggregator.samples.last_line,
        classified_samples=aggregator.samples.log.since(since),
        requests=aggregator.routes.counts(),
        gil_holders=aggregator.routes.gil_holders,
        requests_in_progress=aggregator.routes.in_progress,
        serving_seconds=breakdown.timed["request"] + aggregator.routes.moved_from_compute,
    )


def metrics(aggregator: Aggregator, process_start: float) -> list[Metric]:
    """`process_start` is a Unix time."""
    loops, stall = aggregator.loops, _stall(aggregator)
    phases = loops.phases.items()
    steps = {name: phase.steps for name, phase in phases}
    durations = {name: phase.durations.histogram() for name, phase in phases}
    last_step = {name: process_start + phase.last_step_at for name, phase in phases if phase.steps}
    active = {name: name in loops.running for name in loops.phases}
    overdue = dict.fromkeys(loops.phases, 0.0)
    if loops.active and stall.is_overdue:
        overdue[loops.active.phase] = stall.seconds
    values: Cells = {(name, key): n for name, phase in phases for key, n in phase.values.items()}
    seconds: Cells = {(activity,): each for activity, each in aggregator.publish().items()}
    saves: Cells = {(): aggregator.keras_saves.histogram()}
    return [
        _by_phase(_paths.STEPS, "cumulative", "int", steps),
        _by_phase(_paths.STEP_DURATION, "cumulative", "histogram", durations),
        _metric(_paths.VALUE, "gauge", "double", ("phase", "name"), values),
        _by_phase(_paths.LAST_STEP, "gauge", "double", last_step),
        _by_phase(_paths.ACTIVE, "gauge", "bool", active),
        _by_phase(_paths.OVERDUE, "gauge", "double", overdue),
        *aggregator.calls.stats.metrics(aggregator.calls.in_progress()),
        *aggregator.routes.metrics(),
        _metric(_paths.TIME, "cumulative", "double", ("activity",), seconds),
        _metric(_paths.SAVE_DURATION, "cumulative", "histogram", (), saves),
    ]


def _metric(
    path: str, kind: MetricKind, value_type: ValueType, labels: tuple[str, ...], cells: Cells
) -> Metric:
    return Metric(path, _HELP[path], kind, value_type, labels, cells)


def _by_phase(
    path: str, kind: MetricKind, value_type: ValueType, values: Mapping[PhaseName, Value]
) -> Metric:
    return _metric(path, kind, value_type, ("phase",), {(name,): n for name, n in values.items()})


def _workload(aggregator: Aggregator) -> Workload | None:
    if aggregator.loops.last_training:
        return "training"
    has_served = aggregator.last_call or aggregator.routes.ended
    return "inference" if aggregator.loops.started is not None and has_served else None


def _stall(aggregator: Aggregator) -> Stall:
    if aggregator.is_stopped:
        return Stall()
    loop, now = aggregator.loops.active, aggregator.now
    spans = aggregator.spans.of(aggregator.tracked.thread)
    if loop and not loop.reports_end and not spans:  # noqa: SIM102 - two ideas
        if aggregator.tracked.is_passive or not loop.extents:
            return Stall()  # without stacks, a hang looks the same as a loop that has ended
    location = stall_location(loop, spans, aggregator.samples.classifier.is_between_epochs)
    if not location and not spans and (since := aggregator.samples.in_op_since) is not None:
        return Stall("an op", now - max(since, aggregator.stalls.last_progress_at))
    is_overdue = loop is not None and aggregator.stalls.is_overdue(now, loop, spans)
    return aggregator.stalls.stall(now, location, is_overdue)


def _blind_spots(aggregator: Aggregator) -> frozenset[BlindSpot]:
    training = aggregator.loops.last_training
    spots: dict[BlindSpot, bool] = {
        "device": training is not None and aggregator.overlap.is_blind(aggregator.now),
        "steps": training is not None and training.hides_steps,
        "gil": aggregator.samples.gil_waits.is_blind(aggregator.now),
        "loss": aggregator.keras.is_loss_unread,
        "queue": aggregator.routes.is_queue_unseen,
        "requests": aggregator.is_called_by_server and not aggregator.routes.has_any,
    }
    return frozenset(spot for spot, is_blind in spots.items() if is_blind)
