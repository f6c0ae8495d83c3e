"""Interprets the HTTP response of a Pushgateway or an OTLP receiver."""

from typing import NamedTuple

_BUSY = (429, 502, 503, 504)  # OTLP's specification asks for another try after these
_ASKS_FOR_LOGIN = (401, 407)  # such a body may repeat the login, in any form


class Refused(OSError):
    """The server responded, but did not accept the metrics."""


class Busy(Refused):
    """The server asked for a retry."""

    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after  # seconds


class Answer(NamedTuple):
    """An HTTP response."""

    status: int
    content_type: str
    retry_after: str
    body: bytes

    def raise_unless_accepted(self, explanation: str = "") -> None:
        """`explanation` is the body as text, if the body is in some other form."""
        if 200 <= self.status < 300:
            self._raise_unless_from_an_api()
            return
        explanation = explanation or self.body.decode(errors="replace").strip()
        message = f"HTTP {self.status}"
        if explanation and self.status not in _ASKS_FOR_LOGIN:
            message += f": {explanation}"
        if self.status in _BUSY:
            is_seconds = self.retry_after.isdecimal()  # or else it is a date, or absent
            raise Busy(message, float(self.retry_after) if is_seconds else 0)
        raise Refused(message)

    def _raise_unless_from_an_api(self) -> None:
        """Detects a proxy's sign-in page, which also has status 200."""
        kind = self.content_type.partition(";")[0].strip().lower()
        is_terse = self.body.strip().lower() in (b"", b"ok")
        if not is_terse and kind not in ("application/json", "application/x-protobuf"):
            raise OSError(
                f"HTTP {self.status}, but the response is a web page ({kind or 'unknown type'}). "
                "Check the URL, and whether it requires a login."
            )
