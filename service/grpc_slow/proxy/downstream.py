"""A client's connection to the proxy, under the rules of a gRPC server: gRFC A8 for pings, A9 for ages."""

import itertools
import math
import random
from asyncio import BaseTransport
from collections.abc import Callable

import h2.events
from h2.errors import ErrorCodes

from grpc_slow.proxy.http2 import Connection, Stream
from grpc_slow.proxy.session import Session
from grpc_slow.settings import Settings

_PREFACE_SIZE = 24
_ANY_STREAM = 2**31 - 1
_GOAWAY_PING, _KEEPALIVE_PING = b"goaway..", b"alive..?"
# These four are grpcio's.
_JITTER = 0.1
_HANDSHAKE_TIMEOUT = 120.0
_GOAWAY_PING_TIMEOUT = 20.0
_PING_INTERVAL_WITHOUT_CALLS = 7200.0

_numbers = itertools.count(1)


class Downstream(Connection):
    """`on_open` gets the connection once it is made, and `on_call` each stream that is let in."""

    def __init__(
        self,
        settings: Settings,
        on_open: Callable[[Downstream], None],
        on_call: Callable[[Downstream, Stream], None],
    ) -> None:
        session = Session(client_side=False, stream_limit=settings.max_concurrent_streams)
        super().__init__(session, preface_size=_PREFACE_SIZE)
        self.number = next(_numbers)
        self._settings = settings
        self._on_open = on_open
        self._on_call = on_call
        self._jitter = random.uniform(1 - _JITTER, 1 + _JITTER)
        self._leaving_because: str | None = None
        self._takes_calls = True
        self._last_heard = self.loop.time()
        self._last_ping = -math.inf
        self._ping_strikes = 0

    def go_away(self, reason: str) -> None:
        """Let the open calls end, and close. A ping's round trip lets in the calls that are on their way."""
        if self._leaving_because is None and not self.closing:
            self._leaving_because = reason
            self.send_goaway(ErrorCodes.NO_ERROR, reason, _ANY_STREAM)
            self._ping(_GOAWAY_PING)
            self.after("goaway", _GOAWAY_PING_TIMEOUT, self._take_no_more_calls)

    def cut(self, code: int, reason: str) -> None:
        """Send GOAWAY, and close without waiting for the open calls."""
        self.send_goaway(code, reason, self.session.highest_inbound_stream_id)
        self.close(reason)

    def connection_made(self, transport: BaseTransport) -> None:
        super().connection_made(transport)
        self.after("handshake", _HANDSHAKE_TIMEOUT, self.transport.abort)
        if (age := self._settings.max_connection_age) is not None:
            self.after("age", age * self._jitter, self._reach_max_age)
        self._watch_idleness()
        self._keep_alive()
        self._on_open(self)

    def data_received(self, data: bytes) -> None:
        self._last_heard = self.loop.time()
        super().data_received(data)

    def note_output(self, data_size: int = 0) -> None:
        self._last_ping, self._ping_strikes = -math.inf, 0
        super().note_output(data_size)

    def on_event(self, event: h2.events.Event) -> None:
        match event:
            case h2.events.RequestReceived():
                self._let_in(event)
            case h2.events.RemoteSettingsChanged():
                self.after("handshake", None, self.transport.abort)
            case h2.events.PingReceived():
                self._count_ping()
            case h2.events.PingAckReceived() if event.ping_data == _KEEPALIVE_PING:
                self._keep_alive()
            case h2.events.PingAckReceived() if self._leaving_because is not None:
                self._take_no_more_calls()

    def on_stream_closed(self) -> None:
        self._watch_idleness()
        self._close_if_done()

    def _let_in(self, request: h2.events.RequestReceived) -> None:
        limit = self._settings.max_concurrent_streams or math.inf
        if not self._takes_calls or len(self.streams) >= limit:
            self.session.reset_stream(request.stream_id, ErrorCodes.REFUSED_STREAM)
            return
        stream = self.streams[request.stream_id] = Stream(self, request.stream_id)
        stream.receive(request)
        self._watch_idleness()
        self._on_call(self, stream)

    def _take_no_more_calls(self) -> None:
        if self._takes_calls:
            self._takes_calls = False
            last_stream = self.session.highest_inbound_stream_id
            self.send_goaway(ErrorCodes.NO_ERROR, self._leaving_because or "", last_stream)
            self._close_if_done()

    def _close_if_done(self) -> None:
        if not self._takes_calls and not self.streams:
            self.close("no call is left")

    def _reach_max_age(self) -> None:
        self.go_away("max_age")
        self.after("grace", self._settings.max_connection_age_grace, lambda: self.close("max_age"))

    def _watch_idleness(self) -> None:
        if (limit := self._settings.max_connection_idle) is not None:
            self.after(
                "idle", None if self.streams else limit * self._jitter, lambda: self.go_away("max_idle")
            )

    @property
    def _may_ping(self) -> bool:
        return bool(self.streams) or self._settings.keepalive_permit_without_calls

    def _keep_alive(self) -> None:
        interval = self._settings.keepalive_time
        due_in = self._last_heard + interval - self.loop.time()
        if due_in <= 0 and self._may_ping:
            self._ping(_KEEPALIVE_PING)
            self.after("keepalive", self._settings.keepalive_timeout, self.transport.abort)
        else:
            self.after("keepalive", due_in if due_in > 0 else interval, self._keep_alive)

    def _ping(self, payload: bytes) -> None:
        if not self.closing:
            self.session.ping(payload)
            self.flush_soon()

    def _count_ping(self) -> None:
        now = self.loop.time()
        least = self._settings.keepalive_min_time if self._may_ping else _PING_INTERVAL_WITHOUT_CALLS
        self._ping_strikes += now - self._last_ping < least
        self._last_ping = now
        if 0 < self._settings.max_ping_strikes < self._ping_strikes:
            self.cut(ErrorCodes.ENHANCE_YOUR_CALM, "too_many_pings")
