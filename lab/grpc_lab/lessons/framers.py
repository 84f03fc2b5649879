"""Ways to mark where a message ends in a stream of bytes. No I/O."""

import math
import re
from abc import ABC, abstractmethod

DELIMITER = b"\n"
_LENGTH_SIZE = 4


class TooLong(Exception):
    """A message is over the reader's limit."""


class Framer(ABC):
    """Writes messages, and finds them again in the bytes that arrive. `limit` bounds one on the wire."""

    def __init__(self, limit: float = math.inf) -> None:
        self.limit = limit
        self.most_held = 0
        self._held = bytearray()

    @abstractmethod
    def frame(self, message: bytes) -> bytes: ...

    def take(self, data: bytes) -> list[bytes]:
        """Return the messages that these bytes complete."""
        self._held += data
        self.most_held = max(self.most_held, len(self._held))
        return list(iter(self._next_message, None))

    @abstractmethod
    def _next_message(self) -> bytes | None: ...

    def _cut(self, size: int) -> bytes:
        front = bytes(self._held[:size])
        del self._held[:size]
        return front


class Unframed(Framer):
    """Takes whatever one read returns for one message."""

    def frame(self, message: bytes) -> bytes:
        return message

    def _next_message(self) -> bytes | None:
        return self._cut(len(self._held)) or None


class Delimited(Framer):
    _searched = 0  # so that a long message is not searched again at each read

    def frame(self, message: bytes) -> bytes:
        return message + DELIMITER

    def _next_message(self) -> bytes | None:
        end = self._held.find(DELIMITER, self._searched)
        if (len(self._held) if end < 0 else end) > self.limit:
            raise TooLong
        self._searched = len(self._held) if end < 0 else 0
        return None if end < 0 else self._cut(end + len(DELIMITER)).removesuffix(DELIMITER)


class Escaped(Delimited):
    r"""Writes a delimiter within a message as `\n`, and therefore a backslash as `\\`."""

    def frame(self, message: bytes) -> bytes:
        return super().frame(message.replace(b"\\", b"\\\\").replace(DELIMITER, b"\\n"))

    def _next_message(self) -> bytes | None:
        line = super()._next_message()
        return line and re.sub(rb"\\(.)", lambda pair: DELIMITER if pair[1] == b"n" else pair[1], line)


class LengthPrefixed(Framer):
    @staticmethod
    def prefix(length: int) -> bytes:
        return length.to_bytes(_LENGTH_SIZE)

    def frame(self, message: bytes) -> bytes:
        return self.prefix(len(message)) + message

    def _next_message(self) -> bytes | None:
        if len(self._held) < _LENGTH_SIZE:
            return None
        length = int.from_bytes(self._held[:_LENGTH_SIZE])
        if length > self.limit:
            raise TooLong
        end = _LENGTH_SIZE + length
        return self._cut(end)[_LENGTH_SIZE:] if len(self._held) >= end else None
