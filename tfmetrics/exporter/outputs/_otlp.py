"""The OTLP output. Its libraries are an optional extra, so they are imported on demand."""

from typing import TYPE_CHECKING

from tfmetrics._types._errors import ConfigError
from tfmetrics.exporter._process import Process
from tfmetrics.exporter.options._options import Options
from tfmetrics.exporter.outputs._delivery import Delivery

if TYPE_CHECKING:
    from tfmetrics.exporter.outputs._otlp_receiver import Receiver


def check(options: Options) -> None:
    _receiver(options).close()


def start(options: Options, process: Process) -> Delivery:
    receiver = _receiver(options)
    return Delivery("otlp", receiver, options, process, receiver.secrets)


def _receiver(options: Options) -> "Receiver":
    try:
        from tfmetrics.exporter.outputs._otlp_receiver import Receiver
    except ImportError as error:
        raise ConfigError(f"otlp needs `pip install 'tfmetrics[otlp]'`: {error}") from None
    try:
        return Receiver(options.otlp, options.labels)
    except ValueError as error:
        raise ConfigError(f"otlp: an OTEL_ variable is invalid: {error}") from None
