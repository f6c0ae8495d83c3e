"""The errors that tfmetrics raises."""


class Error(Exception):
    """The base of every error of tfmetrics."""

    ag_pass_through = True  # else AutoGraph turns it into an error of its own inside tf.function


class ConfigError(Error, ValueError):
    """An option, a definition or a value is wrong."""


class WrongTypeError(ConfigError, TypeError):
    """A ConfigError about a value's type, so that `except TypeError` catches it too."""


class UnknownMetricError(Error, KeyError):
    """No metric has this path."""

    def __str__(self) -> str:
        return Exception.__str__(self)  # KeyError would put the sentence in quotes


class UnsupportedError(Error, RuntimeError):
    """TensorFlow is missing, or is a build whose registry cannot be read."""


class AddressError(Error, OSError):
    """An address cannot be bound."""
