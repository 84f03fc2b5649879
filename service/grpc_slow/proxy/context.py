"""A client's stream in the shape of grpcio's context, so that the server's own code can act on it."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn

import grpc
from h2.errors import ErrorCodes

from grpc_slow.proxy import wire
from grpc_slow.proxy.downstream import Downstream
from grpc_slow.proxy.http2 import Headers, Stream

type Metadata = Iterable[tuple[str, str]]

_GRPC = b"application/grpc"


@dataclass
class Aborted(Exception):
    """The proxy itself ends the call, with this status."""

    code: grpc.StatusCode
    details: str
    trailers: Metadata = ()


class StreamContext:
    def __init__(self, connection: Downstream, stream: Stream) -> None:
        self.connection = connection
        self.stream = stream
        self.headers: Headers = stream.headers or []
        named = dict(self.headers)
        self.path = named.get(b":path", b"").decode(errors="replace")
        content_type = named.get(b"content-type", b"")
        self._content_type = content_type if content_type.startswith(_GRPC) else _GRPC
        timeout = wire.parse_timeout(named.get(wire.TIMEOUT_HEADER, b""))
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._answering = False

    def peer(self) -> str:
        return f"connection {self.connection.number}"

    def time_remaining(self) -> float | None:
        return None if self._deadline is None else max(self._deadline - time.monotonic(), 0)

    def invocation_metadata(self) -> tuple[tuple[str, str], ...]:
        return tuple((_text(name), _text(value)) for name, value in self.headers)

    async def send_initial_metadata(self, metadata: Metadata) -> None:
        self.send_headers([*self._own_headers(), *_encoded(metadata)])

    async def abort(self, code: grpc.StatusCode, details: str = "", trailers: Metadata = ()) -> NoReturn:
        raise Aborted(code, details, trailers)

    def send_headers(self, headers: Headers) -> None:
        if not self._answering:
            self._answering = True
            self.stream.send_headers(headers)

    def end(self, last_headers: Headers | None) -> None:
        self.stream.end(last_headers)
        self.stream.reset(ErrorCodes.NO_ERROR)  # if the client still sends, it may stop

    def end_with(self, code: grpc.StatusCode, details: str = "", trailers: Metadata = ()) -> None:
        start = [] if self._answering else self._own_headers()
        self.end([*start, *wire.status_trailers(code, details), *_encoded(trailers)])

    def _own_headers(self) -> Headers:
        return [(b":status", b"200"), (b"content-type", self._content_type)]


def _text(raw: bytes) -> str:
    return raw.decode("ascii", "replace")


def _encoded(metadata: Metadata) -> Headers:
    return [(name.encode(), value.encode()) for name, value in metadata]
