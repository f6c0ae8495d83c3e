"""Training metrics for Keras: `model.fit(data, callbacks=[MetricsCallback()])`."""

import keras

from tfmetrics._instrumentation._callback import Hooks
from tfmetrics._session import current

__all__ = ["MetricsCallback"]


class MetricsCallback(Hooks, keras.callbacks.Callback):  # type: ignore[misc]  # Keras has no types
    """Records the steps of fit, evaluate and predict, their times, and the scalars in `logs`.

    It works with Keras 2, Keras 3 and tf_keras.
    """

    def __init__(self) -> None:
        _watch()  # before the model's first trace
        super().__init__(_watch)


def _watch() -> bool:
    return current().watch().is_running
