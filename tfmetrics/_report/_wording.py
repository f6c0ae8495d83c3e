"""How a run is put into words, on stderr, on the status page and in a notebook."""

from collections.abc import Mapping

STATES = {
    "starting": ("Starting", "No step has been seen yet, nor any recurring call."),
    "too_early": ("Too early to tell", "Steps have begun, but they do not yet show how it goes."),
    "healthy": ("Healthy", "Steps are running, and no check has found a problem."),
    "problem": ("Problem", "Time is being lost, or the run itself."),
    "idle": ("Idle", "The process is alive, but no loop is running."),
    "finished": ("Finished", "The process has ended."),
}
_CALLS_HAVE_BEGUN = "Calls have begun, but they do not yet show how it goes."
SERVICE_STATES = STATES | {
    "starting": (STATES["starting"][0], _CALLS_HAVE_BEGUN),
    "too_early": (STATES["too_early"][0], _CALLS_HAVE_BEGUN),
    "healthy": (STATES["healthy"][0], "Calls are being made, and no check has found a problem."),
    "idle": (STATES["idle"][0], "The process is alive, but has had no call for a minute or more."),
}
# By how a run has ended, or else by its outcome.
ENDINGS = {
    "interrupt": "Interrupted",
    "signal": "Terminated",
    "success": "Finished",
    "failure": "Failed",
    "unknown": "Ended",
}
NO_STEPS = "No steps were recorded."
# Beside a blind spot, these stand for "Healthy" and for "no findings".
PARTLY_MEASURED = "Partly measured"
NOTHING_SEEN = "What was measured showed no problem, but not everything was measured."
NOT_THE_CAUSE = "Findings during the run, which need not be why it ended"

COLOURS = {
    "startup": "#8d99a8",
    "compute": "#2e9e5b",
    "input": "#e8792b",
    "tracing": "#a463d6",
    "compiling": "#d95fa6",
    "evaluation": "#3d8be0",
    "checkpoint": "#d6b018",
    "python": "#d9483f",
    "idle": "#5b6572",
}


def shares(time: Mapping[str, float]) -> dict[str, float]:
    """Of the activities that round to 1% or more, the largest first."""
    whole = sum(time.values())
    ranked = sorted(time.items(), key=lambda item: -item[1])
    return {name: seconds / whole for name, seconds in ranked if seconds > whole * 0.005}
