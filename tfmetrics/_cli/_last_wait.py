"""Lets the summary of `run --children` come before the program's exit, and not after the prompt.

The companion keeps a file for as long as it lives. The program renames it as it ends, and
waits for it to go. autostart/sitecustomize.py loads this module alone, so it imports none of ours.
"""

import os
from time import monotonic, sleep  # now, before gevent or eventlet can patch them

VARIABLE = "_TFMETRICS_LAST_WAIT"  # holds the file's path
SUFFIX = ".waiting"
_LONGEST_SECONDS = 3


def wait_for_summary(path: str) -> None:
    deadline = monotonic() + _LONGEST_SECONDS
    try:
        os.rename(path, path + SUFFIX)
        while os.path.exists(path + SUFFIX) and monotonic() < deadline:
            sleep(0.01)
    except (OSError, KeyboardInterrupt):
        return
