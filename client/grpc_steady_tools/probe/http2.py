"""A bare HTTP/2 connection, for what grpcio hides: settings, pings, and when and how it ends."""

import asyncio
import ssl
import time
from dataclasses import dataclass
from typing import Literal

import h2.config
import h2.connection
import h2.events
import h2.exceptions
from h2.errors import ErrorCodes
from hyperframe.exceptions import HyperframeError
from hyperframe.frame import ContinuationFrame, GoAwayFrame, SettingsFrame

from grpc_steady._explain import Cause
from grpc_steady._support.text import printable
from grpc_steady_tools.probe.endpoint import Endpoint
from grpc_steady_tools.probe.findings import ProbeError

_FRAME_HEADER_SIZE = 9
_EMPTY_MESSAGE = bytes(5)
_UNLIMITED_STREAMS = 2**31 - 1
_TLS_ALERT = b"\x15\x03"
_WORDS = {
    "goaway": "GOAWAY",
    "closed": "closed with no GOAWAY",
    "broken": "broken HTTP/2",
    "silent": "no answer",
}


@dataclass(frozen=True)
class Ending:
    """How a connection ended, `age` seconds after its handshake. `reason` and `code` are a GOAWAY's."""

    how: Literal["goaway", "closed", "broken", "silent"]
    age: float
    reason: str = ""
    code: int = ErrorCodes.NO_ERROR

    @property
    def is_fault(self) -> bool:
        """A limit on age or idleness is no error, so this is neither."""
        return self.how == "broken" or self.code != ErrorCodes.NO_ERROR

    def __str__(self) -> str:
        words = _WORDS[self.how]
        if self.code != ErrorCodes.NO_ERROR:
            words += f" with {ErrorCodes(self.code).name if self.code in ErrorCodes else f'code {self.code}'}"
        return f"{words} ({self.reason})" if self.reason else words


class Connection:
    """Counts as ended at the first GOAWAY, as it does for `h2`: a gRPC server's second adds nothing."""

    def __init__(
        self, endpoint: Endpoint, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.ended: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()
        self.connect_time = 0.0
        self.handshake_time = 0.0
        self._endpoint = endpoint
        self._reader = reader
        self._writer = writer
        self._session = h2.connection.H2Connection(h2.config.H2Configuration(validate_inbound_headers=False))
        self._ready_at = time.monotonic()
        self._pong = asyncio.Event()
        self._call_over = asyncio.Event()

    @property
    def age(self) -> float:
        return time.monotonic() - self._ready_at

    @property
    def stream_limit(self) -> int | None:
        limit = self._session.remote_settings.max_concurrent_streams
        return limit if limit < _UNLIMITED_STREAMS else None

    @property
    def tls(self) -> ssl.SSLObject | None:
        tls: ssl.SSLObject | None = self._writer.get_extra_info("ssl_object")
        return tls

    @property
    def has_open_call(self) -> bool:
        return self._session.open_outbound_streams > 0

    async def stays_open(self, seconds: float) -> bool:
        """Wait that long, or until it ends."""
        await asyncio.wait([self.ended], timeout=max(seconds, 0))
        return not self.ended.done()

    async def ping(self) -> bool:
        """Return whether a ping was answered. If not, the connection has ended."""
        if self.ended.done():
            return False
        self._session.ping(b"steady!!")
        return await self._answered(self._pong)

    async def call(self, method: str) -> bool:
        """Return whether a call with an empty message was answered. If not, the connection has ended."""
        self.start_call(method, with_request=True)
        return await self._answered(self._call_over)

    def start_call(self, method: str, *, with_request: bool) -> None:
        if self.ended.done() or self.stream_limit == 0:
            return
        stream = self._session.get_next_available_stream_id()
        headers = {
            ":method": "POST",
            ":scheme": "https" if self.tls else "http",
            ":authority": self._endpoint.authority,
            ":path": method,
            "content-type": "application/grpc",
            "te": "trailers",
            "user-agent": "grpc-steady-probe",
        }
        self._session.send_headers(stream, list(headers.items()))
        if with_request and self._session.local_flow_control_window(stream) >= len(_EMPTY_MESSAGE):
            self._session.send_data(stream, _EMPTY_MESSAGE, end_stream=True)
        self._flush()

    async def _answered(self, answer: asyncio.Event) -> bool:
        answer.clear()
        self._flush()
        asked_at = self.age
        if not self.ended.done():
            try:
                await asyncio.wait_for(answer.wait(), self._endpoint.timeout)
            except TimeoutError:
                self._end(Ending("silent", asked_at))
        return not self.ended.done()

    def _flush(self) -> None:
        if not self.ended.done():
            self._writer.write(self._session.data_to_send())

    def _end(self, ending: Ending) -> None:
        if not self.ended.done():
            self.ended.set_result(ending)
        self._pong.set()
        self._call_over.set()

    async def handshake(self) -> None:
        if self.tls and self.tls.selected_alpn_protocol() != "h2":
            raise ProbeError(Cause.HTTP1, "the server's TLS does not offer HTTP/2 (ALPN h2)")
        self._session.initiate_connection()
        self._flush()
        try:
            header = await self._reader.readexactly(_FRAME_HEADER_SIZE)
        except asyncio.IncompleteReadError as error:
            if not error.partial:
                raise
            header = error.partial
        if header.startswith(_TLS_ALERT):
            raise ProbeError(Cause.PLAINTEXT_AGAINST_TLS, "the server answered with a TLS alert")
        if header.startswith((b"HTTP/1", b"<")):
            raise ProbeError(Cause.HTTP1, f"the server answered {header!r}")
        if len(header) < _FRAME_HEADER_SIZE or header[3] not in (SettingsFrame.type, GoAwayFrame.type):
            raise ProbeError(Cause.NOT_GRPC, f"the server answered {header!r}, which is not HTTP/2")
        try:
            await self._receive(header)
        except (h2.exceptions.H2Error, HyperframeError) as error:
            raise ProbeError(Cause.NOT_GRPC, f"the server's HTTP/2 is broken: {error}") from None
        if self.ended.done():
            raise ProbeError(Cause.RESET, f"the server turned the connection away: {self.ended.result()}")
        self._ready_at = time.monotonic()

    async def listen(self) -> None:
        try:
            while not self.ended.done():
                await self._receive(await self._reader.readexactly(_FRAME_HEADER_SIZE))
                await asyncio.sleep(0)  # a flood of frames must not hold up the timers
        except OSError, EOFError:
            self._end(Ending("closed", self.age))
        except (h2.exceptions.H2Error, HyperframeError) as error:
            self._end(Ending("broken", self.age, printable(str(error), 100)))

    async def _receive(self, header: bytes) -> None:
        """Take one frame. Given more, `h2` would raise at the ping that follows a GOAWAY, and lose both."""
        length, kind = int.from_bytes(header[:3]), header[3]
        if length > self._session.max_inbound_frame_size:
            raise h2.exceptions.FrameTooLargeError(f"a frame of {length} bytes")
        body = await self._reader.readexactly(length)
        if kind > ContinuationFrame.type:  # an extension, to be ignored. `h2` fails on some.
            return
        for event in self._session.receive_data(header + body):
            if isinstance(event, h2.events.ConnectionTerminated):
                reason = (event.additional_data or b"").decode(errors="replace")
                self._end(Ending("goaway", self.age, printable(reason, 100), event.error_code or 0))
            elif isinstance(event, h2.events.PingAckReceived):
                self._pong.set()
            elif isinstance(event, h2.events.StreamEnded | h2.events.StreamReset):
                self._call_over.set()
            elif isinstance(event, h2.events.DataReceived):
                self._session.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        self._flush()
        await self._writer.drain()
