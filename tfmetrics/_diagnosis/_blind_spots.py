"""What is not measured in a run, and what would measure it."""

from tfmetrics._types._observations import BlindSpot, Observation

_SENTENCES: dict[BlindSpot, str] = {
    "passive": "No probe is installed, so calls, traces and most of the time budget are not "
    "measured. Run without the option passive to measure them.",
    "disabled": "Nothing is measured, because TFMETRICS_DISABLE is set.",
    "stopped": "Calls and Keras steps were not measured for {} after tfmetrics.stop(), so the time "
    "breakdown is wrong for that long. Use server.close() to stop only the outputs.",
    "probes": "These probes are not in place, so the time budget may be wrong: {}. A newer "
    "release of tfmetrics may know this TensorFlow.",
    "backend": "Keras runs on {}, whose input, compiling and device are not seen, so only steps, "
    "values and saves are measured. Its TensorFlow backend is measured in full.",
    "device": "The device works while Python goes on, and the loop reads no result, so input and "
    "python may be time in which the device was busy. Read the loss every few seconds to tell.",
    "loss": "The loss of fit is not read, so one that is NaN or never moves goes unnoticed. Pass "
    "--keras, or set TFMETRICS_KERAS=1.",
    "steps": "The training loop is inside a tf.function, so each call of that counts as one step. "
    "To count its updates, call tfmetrics.record_step(steps=n) after it.",
    "gpus": "The GPUs are not measured, because their driver does not answer, or for a reason that "
    "the log has. If nvidia-smi hangs or fails too, the machine needs its administrator.",
    "gil": "Other threads keep the GIL busy, and this system does not show how long training waits "
    "for it, so that counts as compute. It is measured where /proc/self/syscall can be read.",
    "children": "Child processes use TensorFlow, and their work is in none of these figures. "
    "Pass --children to tfmetrics run to watch them too.",
    "profile": "{}",
    "source": "The Monitor cannot read its {}, so those figures are out of date. The log has the "
    "reason.",
}


def of(sample: Observation) -> dict[BlindSpot, str]:
    concerns = {**dict.fromkeys(sample.job.blind, ""), **sample.blind}
    if sample.gpus.is_silent:
        concerns["gpus"] = ""
    if sample.gpus.tell_utilization:  # which says whether the device is busy
        concerns.pop("device", None)
    return {
        spot: text.format(concerns[spot]) for spot, text in _SENTENCES.items() if spot in concerns
    }
