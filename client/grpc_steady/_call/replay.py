"""The requests of a stream, kept for as long as another attempt could need them."""

from collections import deque

from grpc_steady._policy.options import REPLAY_BYTES

_OVERHEAD = 64  # so that empty messages count too


class ReplayBuffer:
    """Holds everything until it is full or `commit` is called, and from then on only what is unsent."""

    __slots__ = ("_keeping", "_sent", "_size", "finished", "unsent")

    def __init__(self) -> None:
        self.finished = False
        """The caller has no more requests."""
        self._sent: list[bytes] = []
        self.unsent: deque[bytes] = deque()
        """New requests are appended here."""
        self._size = 0
        self._keeping = True

    @property
    def replayable(self) -> bool:
        return self._keeping

    def take(self) -> bytes | None:
        """The next message for the current attempt."""
        if not self.unsent:
            return None
        message = self.unsent.popleft()
        if self._keeping:
            self._sent.append(message)
            self._size += len(message) + _OVERHEAD
            if self._size > REPLAY_BYTES:
                self.commit()
        return message

    def rewind(self) -> None:
        self.unsent.extendleft(reversed(self._sent))
        self._sent, self._size = [], 0

    def commit(self) -> None:
        self._keeping, self._sent = False, []
