"""One worker behind `serve` delays the others, or is much slower than they are."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis.checks._peers import PER_STEP, Pace, Peer
from tfmetrics._types._findings import SEVERITIES, Finding, Location, Severity
from tfmetrics._types._formatting import counted, duration
from tfmetrics._types._status import Json

RATIO = 3  # between the step times of independent workers
GAP = 0.2  # the extra share of a step that a synchronous straggler loses
_SAME_PACE = 0.15  # a tolerance, since step ends are known only to within 2 s
_POLL_TIMEOUT_SECONDS = 2  # `serve` waits this long for its workers' answers
_STALE_SECONDS = 10  # `serve` polls every 5 s, so a lost worker's last status may be old
ADVICE = "Compare this worker's input, device and host with the others', and fix or replace it."
ADVICE_IF_LOST = (
    "Check this worker's log and host for the cause. Then restart all workers from the last "
    "checkpoint."
)
# For each kind of delay: its description, and the worker's own finding that has the details.
_DELAYS = {
    "input": ("It waits {} per step for input", "input_bound"),
    "python": ("It spends {} per step in Python", "python_bound"),
    "starved": ("It waits {} per step for a core", "cpu_starved"),
}
_STATES = {
    "no_answer": "is not responding",
    "killed": "was killed",
    "failed": "failed",
    "finished": "exited early",
}
_MAX_NAMED = 3


def _compare(statuses: Mapping[str, Json]) -> Iterator[Finding]:
    peers = [Peer(*each) for each in statuses.items()]
    paces = {each: pace for each in peers if each.is_up and (pace := each.pace())}
    for peer in peers:
        lost = _failed_others(peer, peers) or _stalls_others(peer, peers)
        if finding := lost or _delays_others(peer, paces) or _lags(peer, paces):
            yield finding


def _failed_others(peer: Peer, peers: Sequence[Peer]) -> Finding | None:
    """Detect a worker whose loss made the others fail.

    TensorFlow's strategy gives up on a silent worker after 10 s, before any stall is reported.
    """
    if peer.is_up or peer.has_lost_a_peer:
        return None
    if not (failed := [each for each in _partners(peer, peers) if each.has_lost_a_peer]):
        return None
    state = _STATES[peer.status["fate"]]
    summary = f"{peer.title} {state}, and {_names(failed)} failed as a result."
    return _finding(peer, "critical", summary, {"advice": ADVICE_IF_LOST}, len(failed))


def _stalls_others(peer: Peer, peers: Sequence[Peer]) -> Finding | None:
    """Detect a worker that is lost or stuck outside its step while all the others are stalled."""
    others = [each for each in _partners(peer, peers) if each.is_up]
    stalls = [stall for each in others if (stall := each.finding("stalled"))]
    if not others or len(stalls) < len(others):
        return None
    effect = f"which has stalled {_names(others)}"
    if peer.status["fate"] == "finished" and any("step" not in e["subject"] for e in stalls):
        return None  # the chief makes its final save or upload alone
    if not peer.is_up:
        severity = min((each["severity"] for each in stalls), key=SEVERITIES.index)
        summary = f"{peer.title} {_STATES[peer.status['fate']]}, {effect}."
        return _finding(peer, severity, summary, {"advice": ADVICE_IF_LOST}, len(others))
    own, activity = peer.finding("stalled"), peer.activity()
    if not own or activity == "compute" or any(each.activity() != "compute" for each in others):
        return None
    summary = f"{peer.title} is stuck in {activity}, {effect}."
    return _finding(peer, own["severity"], summary, own, len(others))


def _names(peers: Sequence[Peer]) -> str:
    if len(peers) > _MAX_NAMED:
        return f"{len(peers)} other workers"
    *rest, last = (each.label for each in peers)
    return f"{', '.join(rest)} and {last}" if rest else last


def _partners(peer: Peer, peers: Sequence[Peer]) -> list[Peer]:
    return [each for each in peers if peer.is_in_step_with(each, _STALE_SECONDS)]


def _delays_others(peer: Peer, paces: Mapping[Peer, Pace]) -> Finding | None:
    """Detect a synchronous worker that the others wait for.

    All have the same step time, and waiting for a peer looks like compute. The straggler is
    therefore the worker that loses the most time outside compute.
    """
    if (own := paces.get(peer)) is None:
        return None
    others = [
        pace
        for other, pace in paces.items()
        if peer.is_in_step_with(other, _POLL_TIMEOUT_SECONDS)
        and abs(pace.seconds - own.seconds) < _SAME_PACE * own.seconds
    ]
    delayed = [each for each in others if _delay(own) - _delay(each) > GAP * own.seconds]
    if not delayed or any(_delay(each) - _delay(own) > GAP * own.seconds for each in others):
        return None
    excess = {
        name: own.sustained[name] - min(e.sustained[name] for e in delayed) for name in _DELAYS
    }
    # Waiting for a core also slows input and Python, so that cause takes precedence.
    cause = (
        "starved" if excess["starved"] > GAP * own.seconds else max(excess, key=excess.__getitem__)
    )
    description, kind = _DELAYS[cause]
    summary = f"{peer.title} is delaying {counted(len(delayed), 'other worker')}. "
    summary += (
        f"{description.format(duration(own.latest[cause]))} (last {duration(own.latest_seconds)})."
    )
    lines = [each for each in peer.status.get("lines", ()) if each["activity"] == cause]
    details = peer.finding(kind) or next(iter(lines), {})
    return _finding(peer, "warning", summary, details, len(delayed), step_seconds=own.seconds)


def _delay(pace: Pace) -> float:
    return max(pace.sustained["input"] + pace.sustained["python"], pace.sustained["starved"])


def _lags(peer: Peer, paces: Mapping[Peer, Pace]) -> Finding | None:
    """Detect an independent worker whose steps take much longer than the median."""
    own, others = paces.get(peer), [pace for other, pace in paces.items() if other is not peer]
    if not own or not others:
        return None
    usual = statistics.median(each.seconds for each in others)
    if not usual or own.seconds <= RATIO * usual:
        return None
    grown = max(PER_STEP, key=lambda a: own.mean[a] - statistics.median(e.mean[a] for e in others))
    summary = (
        f"{peer.title} ran at {1 / own.seconds:.3g} steps/s over the last "
        f"{duration(own.window_seconds)}, "
        f"and the others at {1 / usual:.3g} steps/s. Its {grown} time is "
        f"{duration(own.mean[grown])} per step."
    )
    evidence = {"step_seconds": own.seconds, "usual_step_seconds": usual}
    return Finding(CHECK.kind, "warning", peer.name, summary, ADVICE, evidence=evidence)


def _finding(
    peer: Peer, severity: Severity, summary: str, details: Json, delayed: int, **evidence: float
) -> Finding:
    """`details` supplies the worker's own location and advice, if it has any."""
    location = Location(**details["location"]) if details.get("location") else None
    advice, evidence = details.get("advice", ADVICE), {"held_up": delayed, **evidence}
    code = details.get("code", "")
    return Finding(CHECK.kind, severity, peer.name, summary, advice, location, evidence, code=code)


CHECK = Check(
    "straggler",
    "Straggling worker",
    "TensorFlowStraggler",
    "One worker delays the others, or its steps take much longer than theirs.",
    compare=_compare,
)
