"""What the accounts hold now: as a Training for the Monitor, and as metrics."""

from tfmetrics._model import _paths
from tfmetrics._model._events import PhaseName
from tfmetrics._model._samples import Blindness, Standstill, Training, Workload
from tfmetrics._model._snapshot import Cells, Metric
from tfmetrics._training import _phase
from tfmetrics._training._accounts import Accounts
from tfmetrics._training._progress import place_of

_TIME_HELP = "The life of the process, divided by what its training thread was doing."
_SAVE_HELP = "The time that Keras took to save a model or its weights."
_MOST_EPOCHS = 1e15  # the user may report any number under that name


def training(accounts: Accounts, since: float) -> Training:
    """With the sightings after `since`."""
    steps, doors = accounts.steps, accounts.doors
    train = steps.phases.get("train") or _phase.Phase()
    loop = steps.running.get("train") or steps.leading
    epoch = train.values.get("epoch", 0)
    return Training(
        time=accounts.estimate(),
        input_overhead=accounts.fetch_overhead + accounts.budget.input_setup(),
        steps={name: phase.steps for name, phase in steps.phases.items()},
        workload=_workload(accounts),
        started=steps.started,
        warm_up=accounts.steady.first,
        stepped=accounts.steady.latest,
        stage=steps.stage,
        last_step=train.last_step,
        last_call=accounts.last_call,
        epoch=int(epoch) if 0 < epoch < _MOST_EPOCHS else 0,
        saves=int(accounts.saves.histogram().num),
        last_save=accounts.last_save,
        loss=train.values.get("loss"),
        bad_loss=train.bad_loss,
        constant_loss=steps.first_loss.constant,
        short_epochs=accounts.keras.short_epochs(),
        done=loop.done if loop else 0,
        total=loop.total if loop else None,
        last_loop=(steps.trained.done, steps.trained.total) if steps.trained else None,
        location=steps.location,
        standstill=_standstill(accounts),
        calls=doors.calls.counts(),
        oldest_call=doors.oldest_call(accounts.now),
        reloads=doors.loads.reloads,
        cold_start=doors.loads.cold_start,
        fits=doors.repeats["fit"],
        predictions=doors.repeats["predict"],
        graph_growth=doors.growth,
        fetches_in_graph=accounts.counters.fetches_in_graph,
        blind=_blind(accounts),
        rows_per_step=accounts.rows.per_step,
        latest_line=accounts.sightings.latest_line,
        sightings=accounts.sightings.since(since),
    )


def metrics(accounts: Accounts, process_start: float) -> list[Metric]:
    seconds: Cells = {(activity,): each for activity, each in accounts.publish().items()}
    saves: Cells = {(): accounts.saves.histogram()}
    standstill, leading = _standstill(accounts), accounts.steps.leading
    overdue: dict[PhaseName, float] = {
        phase: standstill.seconds if loop is leading and standstill.is_overdue else 0.0
        for phase, loop in accounts.steps.running.items()
    }
    return [
        *_phase.metrics(accounts.steps.phases, overdue, process_start),
        *accounts.doors.calls.metrics(accounts.doors.calls_in_progress()),
        Metric(_paths.TIME, _TIME_HELP, "cumulative", "double", ("activity",), seconds),
        Metric(_paths.SAVE_DURATION, _SAVE_HELP, "cumulative", "histogram", (), saves),
    ]


def _workload(accounts: Accounts) -> Workload | None:
    if accounts.steps.trained:
        return "training"
    return "inference" if accounts.steps.started is not None and accounts.last_call else None


def _standstill(accounts: Accounts) -> Standstill:
    if accounts.is_stopped:
        return Standstill()
    loop, now = accounts.steps.leading, accounts.now
    doors = accounts.doors.open.get(accounts.lead.thread, ())
    if (
        loop
        and not loop.end_is_seen
        and not doors
        and (accounts.lead.is_passive or not loop.extents)
    ):
        return Standstill()  # a hang cannot be told from a loop that has ended
    place = place_of(loop, doors, accounts.sightings.is_between_epochs)
    is_overdue = loop is not None and accounts.progress.is_overdue(now, loop, doors)
    return accounts.progress.standstill(now, place, is_overdue)


def _blind(accounts: Accounts) -> frozenset[Blindness]:
    spots: dict[Blindness, bool] = {
        "device": accounts.steps.trained is not None and accounts.overlap.is_blind(accounts.now),
        "steps": bool(accounts.steps.trained and accounts.steps.trained.hides_steps),
        "gil": accounts.gil_waits.is_blind(accounts.now),
        "loss": accounts.keras.is_loss_unread,
    }
    return frozenset(spot for spot, is_blind in spots.items() if is_blind)
