"""What `run` and `demo` say at the end."""

from tfmetrics import _wiring
from tfmetrics._host._faults import describe, say
from tfmetrics._model._ending import Ending


def say_summary(ending: Ending) -> None:
    try:
        lines = str(_wiring.status_as(None, ending)).splitlines()
    except Exception as error:  # at exit, it would print a traceback under the program's own
        lines = [f"cannot sum up the run: {describe(error)}"]
    for line in lines:
        say(line)
