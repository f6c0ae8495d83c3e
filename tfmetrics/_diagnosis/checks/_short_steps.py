"""Recognizes steps so short that their fixed costs, such as fetching a batch, are large."""

from tfmetrics._diagnosis._window import Window
from tfmetrics._types._observations import Activity

COMPUTE_SECONDS, FIXED_COST_SECONDS = 0.005, 0.002  # for each step
ADVICE_FOR_KERAS = (
    "Pass steps_per_execution=32 to compile(). The updates stay the same, but batch callbacks "
    "run only after every 32nd step."
)
ADVICE = (
    "Use larger batches, or run more steps in one call of a tf.function. In training, larger "
    "batches may need another learning rate."
)


def per_step(window: Window, seconds: float, activity: Activity) -> float | None:
    """The seconds of an activity for each step in the last `seconds`, or None without steps."""
    first, last = window.point_at(window.now.time - seconds), window.points[-1]
    is_training = last.steps > first.steps
    steps = last.steps - first.steps if is_training else last.all_steps - first.all_steps
    return (last.breakdown[activity] - first.breakdown[activity]) / steps if steps else None


def advice(window: Window, seconds: float, activity: Activity) -> str:
    """How to spread the activity's cost over more work. It is empty unless that is a fixed cost."""
    compute, cost = per_step(window, seconds, "compute"), per_step(window, seconds, activity)
    if compute is None or cost is None:
        return ""
    if max(compute / COMPUTE_SECONDS, cost / FIXED_COST_SECONDS) * window.hysteresis > 1:
        return ""
    return ADVICE_FOR_KERAS if window.now.job.steps_per_execution == 1 else ADVICE
