"""The proxy's connections to its upstream, which all its clients share."""

import asyncio
import os
from collections.abc import Callable

import h2.events
from h2.errors import ErrorCodes
from hyperframe.frame import GoAwayFrame

from grpc_slow import addresses
from grpc_slow.proxy.http2 import Connection, Headers, Stream, StreamBroken
from grpc_slow.proxy.session import Session
from grpc_slow.serving import tls
from grpc_slow.settings import Settings

MAX_CONNECTIONS = 10  # as grpcio's cap. More than one is opened only under a stream limit.
_CONNECT_TIMEOUT = 5.0  # lets TCP send its SYN three times
_NEXT_ADDRESS_DELAY = 0.25  # RFC 8305


class Unreachable(Exception):
    """No connection could be made, so the call was not sent."""


class _Upstream(Connection):
    def __init__(self, on_change: Callable[[], None]) -> None:
        super().__init__(Session(client_side=True))
        self.greeted: asyncio.Future[None] = self.loop.create_future()
        self._on_change = on_change
        self._leaving = False
        self.closed.add_done_callback(lambda _: on_change())

    @property
    def takes_calls(self) -> bool:
        return not (self._leaving or self.closing)

    @property
    def has_room(self) -> bool:
        return len(self.streams) < self.session.remote_settings.max_concurrent_streams and not self.is_clogged

    def open(self, headers: Headers) -> Stream:
        stream_id = self.session.get_next_available_stream_id()
        self._leaving = stream_id == self.session.HIGHEST_ALLOWED_STREAM_ID
        stream = self.streams[stream_id] = Stream(self, stream_id)
        stream.send_headers(headers)
        return stream

    def resume_writing(self) -> None:
        super().resume_writing()
        self._on_change()

    def on_event(self, event: h2.events.Event) -> None:
        if isinstance(event, h2.events.RemoteSettingsChanged):
            if not self.greeted.done():
                self.greeted.set_result(None)
            self._on_change()

    def on_goaway(self, frame: GoAwayFrame) -> None:
        self._leaving = True
        for stream in [stream for stream in self.streams.values() if stream.id > frame.last_stream_id]:
            # It did not run. Told so, the client's gRPC sends it again.
            stream.break_off(StreamBroken(ErrorCodes.REFUSED_STREAM))
        self.on_stream_closed()

    def on_stream_closed(self) -> None:
        if self._leaving and not self.streams:
            self.close("no call is left")
        self._on_change()


class Upstream:
    def __init__(self, target: str, settings: Settings) -> None:
        self.target = target
        self._tls = tls.upstream_context(settings)
        self._name = settings.upstream_authority or ("localhost" if target.startswith("unix:") else target)
        self._own_headers = {b":scheme": b"https" if self._tls else b"http"}
        if self._tls or settings.upstream_authority:
            self._own_headers[b":authority"] = self._name.encode()
        self._connections: set[_Upstream] = set()
        self._dial: asyncio.Task[None] | None = None
        self._last_failure: Unreachable | None = None
        self._line = asyncio.Lock()
        self._changed = asyncio.Event()

    async def open(self, headers: Headers) -> Stream:
        """Start a call, as soon as a connection has room for it. Calls take their turns in order."""
        earlier_failure = self._last_failure
        async with self._line:
            while True:
                usable = [connection for connection in self._connections if connection.takes_calls]
                for connection in usable:
                    if connection.has_room:
                        return connection.open([self._for_this_hop(header) for header in headers])
                if self._last_failure is earlier_failure:
                    if len(usable) < MAX_CONNECTIONS and not self._dial:
                        self._dial = asyncio.create_task(self._add_connection())
                elif not usable:
                    raise Unreachable(self._last_failure)
                self._changed.clear()
                await self._changed.wait()

    async def close(self) -> None:
        if dial := self._dial:
            dial.cancel()
            await asyncio.wait([dial])
        for connection in list(self._connections):
            connection.transport.abort()
            await connection.closed

    def _for_this_hop(self, header: tuple[bytes, bytes]) -> tuple[bytes, bytes]:
        name = header[0]
        return (name, self._own_headers[name]) if name in self._own_headers else header

    async def _add_connection(self) -> None:
        """A task of its own, so that it outlives a call that gives up."""
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT):
                connection = await self._connect()
            self._connections.add(connection)
            connection.closed.add_done_callback(lambda _: self._connections.discard(connection))
        except (OSError, ValueError) as error:
            self._last_failure = Unreachable(_describe(error))
        finally:
            self._dial = None
            self._changed.set()

    async def _connect(self) -> _Upstream:
        loop, connection = asyncio.get_running_loop(), _Upstream(self._changed.set)
        name = _host_of(self._name) if self._tls else None
        if self.target.startswith("unix:"):
            path = addresses.path_of(self.target)
            await loop.create_unix_connection(lambda: connection, path, ssl=self._tls, server_hostname=name)
        else:
            await loop.create_connection(
                lambda: connection,
                *addresses.split(self.target),
                ssl=self._tls,
                server_hostname=name,
                happy_eyeballs_delay=_NEXT_ADDRESS_DELAY,
            )
        try:
            await asyncio.wait([connection.greeted, connection.closed], return_when=asyncio.FIRST_COMPLETED)
            if not connection.takes_calls:
                raise ConnectionError(
                    "it hung up, or does not speak HTTP/2; check the --upstream-* flags for TLS"
                )
        except BaseException:
            connection.transport.abort()
            raise
        return connection


def _host_of(authority: str) -> str:
    try:
        host = addresses.split(authority)[0]
    except ValueError:  # it has no port
        host = authority.strip("[]")
    return host.removesuffix(".")


def _describe(error: OSError | ValueError) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer in {_CONNECT_TIMEOUT:g} s"
    # asyncio words every failed connect as "Connect call failed".
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return str(error) or "it hung up"
