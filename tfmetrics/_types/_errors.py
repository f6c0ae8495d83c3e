"""The errors that tfmetrics raises."""


class Error(Exception):
    """The base class of all tfmetrics errors."""

    ag_pass_through = True  # otherwise AutoGraph wraps it in its own error inside tf.function


class ConfigError(Error, ValueError):
    """An option, a metric definition or a value is invalid."""


class WrongTypeError(ConfigError, TypeError):
    """A ConfigError about a value's type, so that `except TypeError` catches it too."""


class UnknownMetricError(Error, KeyError):
    """No metric has this path."""

    def __str__(self) -> str:
        return Exception.__str__(self)  # KeyError would put the sentence in quotes


class UnsupportedError(Error, RuntimeError):
    """TensorFlow is missing, or is a build whose registry cannot be read."""


class AddressError(Error, OSError):
    """A server cannot listen on the requested address."""
