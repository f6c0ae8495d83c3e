"""The texts and colours that the summary, the status page and the notebook view share."""

# The title and the meaning of each state.
STATES = {
    "starting": ("Starting", "Waiting for the first step or the first repeated call."),
    "too_early": ("Collecting data", "Steps are running. A verdict needs at least 20 s of them."),
    "healthy": ("Healthy", "Steps are running, and no large share of the time is being wasted."),
    "problem": ("Problem", "The job is losing time, or is at risk of failing."),
    "idle": ("Idle", "The process is alive, but no loop is running."),
    "finished": ("Finished", "The process has ended."),
}
_FIRST_CALLS = "Requests or calls have started. A verdict needs at least 20 s of them."
SERVICE_STATES = STATES | {
    "starting": (STATES["starting"][0], _FIRST_CALLS),
    "too_early": (STATES["too_early"][0], _FIRST_CALLS),
    "healthy": (STATES["healthy"][0], "No check has found a problem with requests or calls."),
    "idle": (STATES["idle"][0], "There has been no request or call for a minute or more."),
}
# The keys are values of `Ending.how`, which take precedence, and of `Ending.outcome`.
ENDINGS = {
    "interrupt": "Interrupted",
    "signal": "Terminated",
    "success": "Finished",
    "failure": "Failed",
    "unknown": "Ended",
}
NO_STEPS = "No steps were recorded."
NO_PROBLEM = "No problems were found."
# If the run has a blind spot, these replace "Healthy" and NO_PROBLEM.
PARTLY_MEASURED = "Partly measured"
PARTLY_MEASURED_MEANING = "No problems were found, but not everything was measured."
NOT_THE_CAUSE = "Findings (may be unrelated to the exit)"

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
REQUEST_PARTS = {"model": "model", "python": "Python", "waiting": "waiting"}
REQUEST_COLOURS = {"model": COLOURS["compute"], "python": COLOURS["python"], "waiting": "#d6b018"}
# "other" is the resident memory outside the C heap: Python objects, code and mapped files.
MEMORY_KINDS = {
    "heap_in_use": "Heap in use",
    "heap_free": "Heap free",
    "other": "Other",
    "children": "Children",
}


def ending_title(how: str, outcome: str) -> str:
    return ENDINGS.get(how) or ENDINGS[outcome]
