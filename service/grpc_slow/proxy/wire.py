"""What the proxy must know of gRPC over HTTP/2: timeouts, statuses, and where messages begin. No I/O."""

import math
import re
from collections.abc import Iterator
from urllib.parse import quote

import grpc

PREFIX_SIZE = 5  # of a message: whether it is compressed, and its length
TIMEOUT_HEADER = b"grpc-timeout"

_SECONDS_PER_UNIT = {b"n": 1e-9, b"u": 1e-6, b"m": 1e-3, b"S": 1.0, b"M": 60.0, b"H": 3600.0}
_MAX_TIMEOUT_VALUE = 99_999_999
_UNESCAPED_IN_DETAILS = bytes(range(0x20, 0x7F)).replace(b"%", b"")


def parse_timeout(value: bytes) -> float | None:
    """Return None for a malformed one, which is for the upstream to refuse."""
    match = re.fullmatch(rb"(\d{1,10})([numSMH])", value)
    return int(match[1]) * _SECONDS_PER_UNIT[match[2]] if match else None


def format_timeout(seconds: float) -> bytes:
    for unit, length in _SECONDS_PER_UNIT.items():
        if (count := math.ceil(seconds / length)) <= _MAX_TIMEOUT_VALUE:
            return b"%d%s" % (max(count, 1), unit)
    return b"%dH" % _MAX_TIMEOUT_VALUE


def status_trailers(code: grpc.StatusCode, details: str) -> list[tuple[bytes, bytes]]:
    message = quote(details, safe=_UNESCAPED_IN_DETAILS, errors="replace").encode()
    return [(b"grpc-status", b"%d" % code.value[0]), (b"grpc-message", message)]


def framed(message: bytes) -> bytes:
    return b"\0" + len(message).to_bytes(PREFIX_SIZE - 1) + message


class MessageCursor:
    """Follows the messages of a stream as its data goes by, and keeps none of it."""

    def __init__(self) -> None:
        self.largest = 0
        self._prefix = b""
        self._body_left = 0

    def split(self, data: bytes) -> Iterator[tuple[bool, memoryview]]:
        """Cut the next data where messages begin. Yield each piece, after whether it begins one."""
        rest = memoryview(data)
        while rest:
            begins, size = not self._prefix and not self._body_left, 0
            if not self._body_left:
                size = min(PREFIX_SIZE - len(self._prefix), len(rest))
                self._prefix += rest[:size]
                if len(self._prefix) == PREFIX_SIZE:
                    self._body_left, self._prefix = int.from_bytes(self._prefix[1:]), b""
                    self.largest = max(self.largest, self._body_left)
            body = min(self._body_left, len(rest) - size)
            self._body_left -= body
            yield begins, rest[: size + body]
            rest = rest[size + body :]
