"""Warns once about a program that makes a channel for each call."""

from collections import deque

from grpc_steady._support.reporter import logger
from grpc_steady._support.text import printable

_CHANNELS, _WITHIN = 100, 10.0


class ChurnWatch:
    def __init__(self) -> None:
        self._closed: deque[tuple[float, str]] = deque(maxlen=_CHANNELS)
        self._warned = False

    def note_closed(self, target: str, now: float) -> None:
        if self._warned:
            return
        self._closed.append((now, target))
        recent = self._closed.copy()
        # A sweep over many servers is no mistake.
        if (
            len(recent) == _CHANNELS
            and now - recent[0][0] < _WITHIN
            and len({name for _, name in recent}) <= 10
        ):
            self._warned = True
            logger.warning(
                "%d channels were used and dropped within %gs, the last to %s. Each pays for a look-up and a "
                "handshake, and leaves a socket in TIME_WAIT. Keep one channel, or use grpc_steady.Channels",
                _CHANNELS,
                _WITHIN,
                printable(target),
            )


churn = ChurnWatch()
