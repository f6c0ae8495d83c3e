"""One worker behind `serve` holds up the others, or takes far longer for a step than they do."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis.checks._peers import PER_STEP, Pace, Peer
from tfmetrics._types._findings import SEVERITIES, Finding, Location, Severity
from tfmetrics._types._formatting import counted, duration
from tfmetrics._types._status import Json

RATIO = 3  # of the step times of workers that do not wait for each other
GAP = 0.2  # of a step, which a synchronous worker loses and another does not
_SAME_PACE = 0.15  # the ends of steps are known only to 2 s
_ASKED_SECONDS = 2  # `serve` waits this long for its workers' answers
_UNHEARD_SECONDS = 10  # and asks every 5 s, so a worker may have gone on after its last one
ADVICE = "Compare this worker's input, device and host with the others', and mend or replace it."
ADVICE_IF_LOST = (
    "See its log, and its host, for why. Then restart all the workers from the last checkpoint."
)
# How each delay is said, and the worker's own finding that knows more of it.
_DELAYS = {
    "input": ("it waits {} a step for input", "input_bound"),
    "python": ("it spends {} a step in Python", "python_bound"),
    "starved": ("it waits {} a step for a core", "cpu_starved"),
}
_FATES = {
    "no_answer": "it is frozen, and does not answer",
    "killed": "it was killed",
    "failed": "it has failed",
    "finished": "it has ended before them",
}


def _compare(statuses: Mapping[str, Json]) -> Iterator[Finding]:
    peers = [Peer(*each) for each in statuses.items()]
    paces = {each: pace for each in peers if each.is_up and (pace := each.pace())}
    for peer in peers:
        lost = _brings_down(peer, peers) or _stops_others(peer, peers)
        if finding := lost or _holds_up(peer, paces) or _lags(peer, paces):
            yield finding


def _brings_down(peer: Peer, peers: Sequence[Peer]) -> Finding | None:
    """TensorFlow's own strategy gives up on a silent worker in 10 s, before any has stalled."""
    if peer.is_up or peer.has_lost_a_peer:
        return None
    if not (fallen := [each for each in _partners(peer, peers) if each.has_lost_a_peer]):
        return None
    others, fate = counted(len(fallen), "other"), _FATES[peer.status["fate"]]
    summary = f"{peer.title} has brought down {others}: {fate}."
    return _finding(peer, "critical", summary, {"advice": ADVICE_IF_LOST}, len(fallen))


def _stops_others(peer: Peer, peers: Sequence[Peer]) -> Finding | None:
    """They all stand still, and this one is the one that does not wait in a step."""
    others = [each for each in _partners(peer, peers) if each.is_up]
    stalls = [stall for each in others if (stall := each.finding("stalled"))]
    if not others or len(stalls) < len(others):
        return None
    stands = f"{peer.title} holds up {counted(len(others), 'other')}, and no step is made"
    if peer.status["fate"] == "finished" and any("step" not in e["subject"] for e in stalls):
        return None  # the chief has its last save or upload to make alone
    if not peer.is_up:
        severity = min((each["severity"] for each in stalls), key=SEVERITIES.index)
        summary = f"{stands}: {_FATES[peer.status['fate']]}."
        return _finding(peer, severity, summary, {"advice": ADVICE_IF_LOST}, len(others))
    own, activity = peer.finding("stalled"), peer.activity()
    if not own or activity == "compute" or any(each.activity() != "compute" for each in others):
        return None
    return _finding(peer, own["severity"], f"{stands}: it hangs in {activity}.", own, len(others))


def _partners(peer: Peer, peers: Sequence[Peer]) -> list[Peer]:
    return [each for each in peers if peer.is_in_step_with(each, _UNHEARD_SECONDS)]


def _holds_up(peer: Peer, paces: Mapping[Peer, Pace]) -> Finding | None:
    """Synchronous workers have one pace, and waiting for a peer looks like compute. So the
    straggler is the one that loses time to something else, and waits for nobody."""
    if (own := paces.get(peer)) is None:
        return None
    others = [
        pace
        for other, pace in paces.items()
        if peer.is_in_step_with(other, _ASKED_SECONDS)
        and abs(pace.seconds - own.seconds) < _SAME_PACE * own.seconds
    ]
    held = [each for each in others if _delay(own) - _delay(each) > GAP * own.seconds]
    if not held or any(_delay(each) - _delay(own) > GAP * own.seconds for each in others):
        return None
    excess = {name: own.lasting[name] - min(e.lasting[name] for e in held) for name in _DELAYS}
    # Its input and its Python are slow too if it waits for a core.
    cause = (
        "starved" if excess["starved"] > GAP * own.seconds else max(excess, key=excess.__getitem__)
    )
    says, kind = _DELAYS[cause]
    summary = f"{peer.title} holds up {counted(len(held), 'other')}: "
    summary += f"{says.format(duration(own.latest[cause]))}."
    lines = [each for each in peer.status.get("lines", ()) if each["activity"] == cause]
    details = peer.finding(kind) or next(iter(lines), {})
    return _finding(peer, "warning", summary, details, len(held), step_seconds=own.seconds)


def _delay(pace: Pace) -> float:
    return max(pace.lasting["input"] + pace.lasting["python"], pace.lasting["starved"])


def _lags(peer: Peer, paces: Mapping[Peer, Pace]) -> Finding | None:
    own, others = paces.get(peer), [pace for other, pace in paces.items() if other is not peer]
    if not own or not others:
        return None
    usual = statistics.median(each.seconds for each in others)
    if not usual or own.seconds <= RATIO * usual:
        return None
    grown = max(PER_STEP, key=lambda a: own.mean[a] - statistics.median(e.mean[a] for e in others))
    summary = (
        f"{peer.title} makes {1 / own.seconds:.3g} steps a second, and the others "
        f"{1 / usual:.3g}. Its {grown} takes {duration(own.mean[grown])} a step."
    )
    evidence = {"step_seconds": own.seconds, "usual_step_seconds": usual}
    return Finding(CHECK.kind, "warning", peer.name, summary, ADVICE, evidence=evidence)


def _finding(
    peer: Peer, severity: Severity, summary: str, details: Json, held: int, **evidence: float
) -> Finding:
    """`details` has the line and the advice, as far as the worker knows them."""
    location = Location(**details["location"]) if details.get("location") else None
    advice, evidence = details.get("advice", ADVICE), {"held_up": held, **evidence}
    code = details.get("code", "")
    return Finding(CHECK.kind, severity, peer.name, summary, advice, location, evidence, code=code)


CHECK = Check(
    "straggler",
    "A worker lags behind",
    "TensorFlowStraggler",
    "One worker holds up the others, or takes far longer for a step than they do.",
    compare=_compare,
)
