"""The requests of a stream, kept for as long as another attempt could need them."""

from collections import deque

from grpc_steady._policy.options import REPLAY_BYTES

GRPCIO_KEEPS = 256 * 1024  # of every call, so that much is never refused
_CHANNEL_KEEPS = 32 * 1024 * 1024  # past that, of all its uploads together
_OVERHEAD = 64  # so that empty messages count too


class ReplayMemory:
    """What one channel keeps, and what that says about the buffer that its connections need."""

    def __init__(self) -> None:
        self.shared = 0
        self.has_uploads = False
        self.largest_request = GRPCIO_KEEPS // 2

    @property
    def transparent_retry_buffer(self) -> int:
        """grpcio resends a call that never left only if it fits here, and fills this for every upload."""
        return GRPCIO_KEEPS if self.has_uploads else min(2 * self.largest_request, REPLAY_BYTES)


class ReplayBuffer:
    """Holds everything until it is full or `commit` is called, and from then on only what is unsent.

    Apart from `unsent` and `finished`, it needs the channel's lock.
    """

    __slots__ = ("_memory", "_sent", "finished", "replayable", "size", "unsent")

    def __init__(self, memory: ReplayMemory) -> None:
        self.finished = False
        """The caller has no more requests."""
        self.unsent: deque[bytes] = deque()
        """New requests are appended here."""
        self.replayable = memory.has_uploads = True
        self.size = 0
        self._memory = memory
        self._sent: list[bytes] = []

    def take(self) -> bytes | None:
        """The next message for the current attempt."""
        if not self.unsent:
            return None
        message = self.unsent.popleft()
        if self.replayable:
            self._sent.append(message)
            self._resize(self.size + len(message) + _OVERHEAD)
            if self.size > (GRPCIO_KEEPS if self._memory.shared > _CHANNEL_KEEPS else REPLAY_BYTES):
                self.commit()
        return message

    def rewind(self) -> None:
        self.unsent.extendleft(reversed(self._sent))
        self._sent = []
        self._resize(0)

    def commit(self) -> None:
        self.replayable, self._sent = False, []
        self._resize(0)

    def _resize(self, size: int) -> None:
        if size > GRPCIO_KEEPS or self.size > GRPCIO_KEEPS:
            self._memory.shared += max(size, GRPCIO_KEEPS) - max(self.size, GRPCIO_KEEPS)
        self.size = size
