"""Training metrics for Keras: `model.fit(data, callbacks=[MetricsCallback()])`."""

import keras

from tfmetrics import _watching
from tfmetrics._probes._callback import Hooks

__all__ = ["MetricsCallback"]


class MetricsCallback(Hooks, keras.callbacks.Callback):  # type: ignore[misc]  # Keras has no types
    """Records the steps of fit, evaluate and predict, their times, and the scalars in `logs`.

    It works with Keras 3 and with tf_keras.
    """

    def __init__(self) -> None:
        _watching.recorder()  # starts watching before the model's first trace
        super().__init__(_watching.recorder)
