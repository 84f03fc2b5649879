"""How an attempt or a call ended."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from grpc import StatusCode

Pairs = Iterable[tuple[str, Any]]


class Status(NamedTuple):
    code: StatusCode
    details: str
    initial_metadata: Pairs = ()
    trailing_metadata: Pairs = ()
    debug: str | None = None

    def trailer(self, key: str) -> Any:
        return next((value for name, value in self.trailing_metadata if name == key), None)


def own_status(code: StatusCode, problem: str) -> Status:
    """A status of our making. The prefix also keeps it from being taken for one of grpcio's."""
    details = f"grpc-steady: {problem}"
    return Status(code, details, debug=details)


# In grpcio's words, because programs look for them.
CANCELLED = Status(StatusCode.CANCELLED, "Locally cancelled by application!", debug="")
COLLECTED = Status(StatusCode.CANCELLED, "Cancelled upon garbage collection!", debug="")
CHANNEL_CLOSED = Status(StatusCode.CANCELLED, "Channel closed!", debug="")
EXPIRED = Status(StatusCode.DEADLINE_EXCEEDED, "Deadline Exceeded", debug="")
CANNOT_SERIALIZE = Status(StatusCode.INTERNAL, "Exception serializing request!", debug="")
CANNOT_ITERATE = Status(StatusCode.UNKNOWN, "Exception iterating requests!", debug="")
CANNOT_DESERIALIZE = Status(StatusCode.INTERNAL, "Exception deserializing response!", debug="")
