"""What a multicallable knows about its method, and the checks on what a caller hands it."""

import re
from collections.abc import Callable
from typing import Any

from grpc import StatusCode

from grpc_steady._call.route import Route
from grpc_steady._support.reporter import logger
from grpc_steady._support.status import Status

Metadata = tuple[tuple[str, Any], ...]

_KEY = re.compile(r"[a-z0-9_.-]+")


class Binding:
    """A route with the functions of one stub."""

    __slots__ = ("deserializer", "key", "registered", "route", "serializer")

    def __init__(
        self,
        route: Route,
        serializer: Callable[[Any], bytes] | None,
        deserializer: Callable[[bytes], Any] | None,
        registered: bool | None,
    ) -> None:
        self.route, self.serializer, self.deserializer = route, serializer, deserializer
        self.registered = bool(registered)
        self.key = (route, deserializer)

    def serialize(self, request: Any) -> bytes | None:
        """Once for all attempts, so the caller may change the message afterwards. None if it cannot be."""
        try:
            payload = request if self.serializer is None else self.serializer(request)
        except Exception:
            logger.exception("Exception serializing message!")
            return None
        if not (payload is None or isinstance(payload, bytes)):
            raise TypeError(f"a request must be serialized to bytes, not to a {type(payload).__name__}")
        return payload

    def multicallable(self, channel: Any) -> Any:
        """The plain grpcio multicallable for this method. It takes bytes."""
        return getattr(channel, self.route.kind)(self.route.path, None, self.deserializer, self.registered)


def metadata_problem(metadata: Metadata) -> Status | None:
    """Apply grpcio's rules now, since it may see the metadata only later, or in a task that nobody awaits."""
    for key, value in metadata:
        if not isinstance(key, str | bytes | None) or not isinstance(value, str | bytes | None):
            raise TypeError(f"metadata keys and values must be str or bytes: see the key {key!r}")
        name = _text(key)
        if not _KEY.fullmatch(name):
            return _invalid(f"the key {key!r} may hold only a-z, 0-9, '-', '_' and '.'")
        if name.endswith("-bin"):
            if not isinstance(value, bytes):
                raise TypeError(f"Binary metadata key={name!r} expected bytes, got {type(value)}")
        elif not ((text := _text(value)).isascii() and text.isprintable()):
            return _invalid(f"the value of {key!r} is not printable ASCII")
    return None


def _text(part: str | bytes | None) -> str:
    return part.decode("latin-1") if isinstance(part, bytes) else part or ""


def _invalid(problem: str) -> Status:
    return Status(StatusCode.INTERNAL, f"Invalid metadata: {problem}", debug="")
