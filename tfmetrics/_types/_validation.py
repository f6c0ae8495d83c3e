"""Validates the values that users pass to metrics, because TensorFlow does not check them."""

import numbers
import reprlib
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from tfmetrics._types._errors import ConfigError, WrongTypeError

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
CLIENT_CAN = "Use a prometheus_client metric instead; it is served on the same /metrics."

_Function = TypeVar("_Function", bound=Callable[..., Any])


def unconverted(function: _Function) -> _Function:
    """Keeps AutoGraph from rewriting the function, and all that it calls, inside tf.function."""
    vars(function)["autograph_info__"] = None
    return function


def integer(value: object, what: str) -> int:
    plain = _plain(value, what)
    if isinstance(plain, bool) or not isinstance(plain, numbers.Integral):
        raise _wrong_type(what, "an integer", value)
    if not INT64_MIN <= int(plain) <= INT64_MAX:
        raise ConfigError(f"{what} must fit int64, but has {int(plain).bit_length()} bits")
    return int(plain)


def amount(value: object, what: str) -> int:
    """An integer for a counter or a gauge."""
    plain = _plain(value, what)
    if isinstance(plain, numbers.Real) and not isinstance(plain, numbers.Integral):
        wrong = _wrong_type(what, "an integer", value)
        raise WrongTypeError(f"{wrong}. TensorFlow's C API cannot hold a float. {CLIENT_CAN}")
    return integer(plain, what)


def real(value: object, what: str) -> float:
    plain = _plain(value, what)
    if isinstance(plain, bool) or not isinstance(plain, numbers.Real):
        raise _wrong_type(what, "a number", value)
    try:
        return float(plain)
    except OverflowError:
        raise ConfigError(f"{what} is too large for a float") from None


def boolean(value: object, what: str) -> bool:
    plain = _plain(value, what)
    if not isinstance(plain, bool):
        raise _wrong_type(what, "a bool", value)
    return plain


def text(value: object, what: str) -> bytes:
    """Encodes a string as the bytes that TensorFlow will store."""
    plain = _plain(value, what)
    if not isinstance(plain, str | bytes):
        raise _wrong_type(what, "a string", value)
    try:
        # surrogateescape restores the original bytes of a file name that is not UTF-8.
        raw = plain.encode(errors="surrogateescape") if isinstance(plain, str) else plain
    except UnicodeEncodeError:
        raise ConfigError(f"{what} is not valid Unicode: {reprlib.repr(value)}") from None
    if b"\0" in raw:
        raise ConfigError(f"{what} contains a NUL, where TensorFlow would cut it: {_shown(raw)}")
    return raw


def label(value: object, name: str, path: str) -> bytes:
    """Encodes a label value. An integer is converted to its decimal digits."""
    plain = _plain(value, what := f"the label {name!r} of {path}")
    if isinstance(plain, numbers.Integral) and not isinstance(plain, bool):
        return str(integer(plain, what)).encode()
    if not isinstance(plain, str | bytes):
        raise _wrong_type(what, "a string or an integer", value)
    return text(plain, what)


def in_order(
    path: str, names: Sequence[str], by_position: Sequence[object], by_name: Mapping[str, object]
) -> tuple[object, ...]:
    """Merges positional and named label values into the order of `names`."""
    __tracebackhide__ = True  # for pytest
    rest = names[len(by_position) :]
    if len(by_position) > len(names) or by_name.keys() != set(rest):
        given = [*map(_shown, by_position), *(f"{k}={_shown(v)}" for k, v in by_name.items())]
        values = ", ".join(given) or "no values for them"
        raise ConfigError(f"{path} has the labels {list(names)}, but got {values}")
    return (*by_position, *(by_name[name] for name in rest))


def readable(raw: bytes) -> str:
    """Decodes stored bytes the way they appear in a snapshot."""
    return raw.decode(errors="backslashreplace")


def _plain(value: Any, what: str) -> object:
    """The Python value of a NumPy scalar, or of a scalar tensor or variable."""
    # Read an eager tensor first, because its `shape` may hold the GIL while it waits.
    if hasattr(value, "_numpy_internal"):
        value = value._numpy()
    if isinstance(value, str | bytes) or not hasattr(value, "shape"):
        return value
    tensorflow = sys.modules.get("tensorflow")
    if tensorflow is not None and not hasattr(value, "item"):
        if not tensorflow.executing_eagerly():
            raise WrongTypeError(
                f"{what} is a symbolic tensor: inside tf.function, Python runs only while the "
                "function is traced. Return the tensor and record it outside, or make the call "
                "through tf.py_function."
            )
        value = value.numpy() if hasattr(value, "numpy") else value
    is_scalar = hasattr(value, "item") and value.shape == ()
    return value.item() if is_scalar else value


def _wrong_type(what: str, expected: str, value: object) -> WrongTypeError:
    shape = getattr(value, "shape", ())
    found = f"of shape {shape}" if shape != () else _shown(value)
    return WrongTypeError(f"{what} must be {expected}, not the {type(value).__name__} {found}")


def _shown(value: Any) -> str:
    plain = value.numpy() if hasattr(value, "_numpy") and value.shape == () else value
    return reprlib.repr(readable(plain) if isinstance(plain, bytes) else plain)
