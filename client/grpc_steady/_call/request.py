"""What a multicallable knows about its method, and the checks on what a caller hands it."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from grpc import CallCredentials, Compression, StatusCode

from grpc_steady._call.route import Route
from grpc_steady._support.log import logger
from grpc_steady._support.status import Status

Metadata = tuple[tuple[str, Any], ...]
# The credentials, wait_for_ready and the compression, as the caller gave them.
type CallOptions = tuple[CallCredentials | None, bool | None, Compression | None]

_is_key = lru_cache(re.compile(r"[a-z0-9_.-]+").fullmatch)


class Binding:
    """A route with the functions of one stub."""

    __slots__ = ("deserializer", "registered", "route", "serializer")

    def __init__(
        self,
        route: Route,
        serializer: Callable[[Any], bytes] | None,
        deserializer: Callable[[bytes], Any] | None,
        registered: bool | None,
    ) -> None:
        self.serializer, self.deserializer, self.registered = serializer, deserializer, bool(registered)
        self.route = route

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


def metadata_problem(metadata: Metadata) -> Status | None:
    """Apply grpcio's rules now, since it may see the metadata only later, or in a task that nobody awaits."""
    for key, value in metadata:
        name = key if type(key) is str else _text(key, key)
        text = value if type(value) is str else _text(value, key)
        if not _is_key(name):
            return _invalid(f"the key {key!r} may hold only a-z, 0-9, '-', '_' and '.'")
        if name.endswith("-bin"):
            if not isinstance(value, bytes):
                raise TypeError(f"Binary metadata key={name!r} expected bytes, got {type(value)}")
        elif not (text.isascii() and text.isprintable()):
            return _invalid(f"the value of {key!r} is not printable ASCII")
    return None


def affinity_key(route: Route, request: Any, metadata: Metadata) -> bytes | None:
    """The same bytes in every process."""
    if callable(route.affinity):
        key = route.affinity(request)
    else:
        key = ",".join(
            [_text(value, name) for name, value in metadata if _text(name, name) == route.affinity]
        )
    if isinstance(key, (str, int)):
        key = str(key).encode(errors="surrogatepass")
    if not (key is None or isinstance(key, bytes)):
        raise TypeError(f"Method.affinity must give a str, bytes, an int or None, not a {type(key).__name__}")
    return key or None


def _text(part: object, key: object) -> str:
    if isinstance(part, str):
        return part
    if not (part is None or isinstance(part, bytes)):
        raise TypeError(f"metadata keys and values must be str or bytes: see the key {key!r}")
    return part.decode("latin-1") if part else ""


def _invalid(problem: str) -> Status:
    return Status(StatusCode.INTERNAL, f"Invalid metadata: {problem}", debug="")
