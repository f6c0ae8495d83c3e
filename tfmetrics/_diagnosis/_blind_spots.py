"""Messages that say what tfmetrics cannot measure in a run, and how to fix that."""

from tfmetrics._types._observations import BlindSpot, Observation

_SENTENCES: dict[BlindSpot, str] = {
    "passive": (
        "No probe is installed, so calls, traces and most of the time breakdown are not "
        "measured. Turn off the passive option to measure them."
    ),
    "disabled": "Nothing is measured, because TFMETRICS_DISABLE is set.",
    "stopped": (
        "Calls and Keras steps were not measured for {} after tfmetrics.stop(), so the time "
        "breakdown is wrong for that period. Use server.close() to stop only the outputs."
    ),
    "probes": (
        "The time breakdown may be wrong, because these probes could not be installed: {}. A "
        "newer release of tfmetrics may support this version of TensorFlow."
    ),
    "backend": (
        "Keras runs on {}, so only steps, reported values and saves are measured. Input, "
        "compilation and device time are measured only with the TensorFlow backend."
    ),
    "device": (
        "The device runs asynchronously and the loop reads no result, so time counted as input "
        "or python may overlap with work on the device. Read the loss every few seconds so that "
        "tfmetrics can separate them."
    ),
    "loss": (
        "The loss of fit() is not recorded, so a NaN or constant loss is not detected. The "
        "keras option is off: remove --no-keras, keras=False or TFMETRICS_KERAS=0."
    ),
    "steps": (
        "The training loop is inside a tf.function, so each call of that function counts as one "
        "step. To count the real steps, call tfmetrics.record_step(steps=n) after each call."
    ),
    "gpus": (
        "The GPUs are not measured, because the driver does not answer or reading it failed (see "
        "the log). If nvidia-smi also hangs or fails, contact the machine's administrator."
    ),
    "gil": (
        "Other threads keep the GIL busy, and the time that training waits for it is counted as "
        "compute. Measuring that wait requires a readable /proc/self/syscall."
    ),
    "children": (
        "Child processes use TensorFlow, and their work is not included in these figures. Pass "
        "--children to tfmetrics run to measure them too."
    ),
    "requests": (
        "Only the model's part of each request is measured, so errors and delays outside it are "
        "not seen. Whole requests are measured for FastAPI, Starlette, Flask, Django and gRPC."
    ),
    "queue": (
        "The time that requests wait for a free worker is not measured, so clients may wait "
        "longer than these figures show. It is measured under uvicorn, gunicorn, uWSGI and "
        "Werkzeug when they listen on a TCP port, and in gRPC servers that use threads."
    ),
    "profile": "{}",
    "source": (
        "The monitor cannot read its {} data, so those figures are out of date. See the log for "
        "the reason."
    ),
}


def of(observation: Observation) -> dict[BlindSpot, str]:
    """The message of each blind spot that applies to an observation."""
    details = {**dict.fromkeys(observation.job.blind, ""), **observation.blind}
    if observation.gpus.is_silent:
        details["gpus"] = ""
    if observation.gpus.has_utilization:  # utilization shows when the device is busy
        details.pop("device", None)
    return {
        spot: text.format(details[spot]) for spot, text in _SENTENCES.items() if spot in details
    }
