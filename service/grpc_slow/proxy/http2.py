"""An HTTP/2 connection and its streams, for either side of the proxy.

A stream's window is given back only as its data is read, and a send ends only once the peer's window has
taken it all. So flow control reaches from one end of a call to the other. The connection's window is given
back at once, so that a stalled call holds up no other.
"""

import asyncio
import contextlib
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import cast

import h2.events
import h2.exceptions
from h2.errors import ErrorCodes
from hyperframe.exceptions import HyperframeError
from hyperframe.frame import ContinuationFrame, GoAwayFrame

from grpc_slow.proxy.session import STREAM_WINDOW, Session

type Headers = list[tuple[bytes, bytes]]

_FRAME_HEADER_SIZE = 9
_CONNECTION_WINDOW = 2**30  # never the limit
# Data waits for the socket long before this. Only headers and answers to a peer that never reads get here.
_MAX_UNWRITTEN = 16 * 2**20
# A socket that is closed while the peer still sends is reset, and loses what it has yet to deliver.
_LINGER = 5.0


@dataclass
class StreamBroken(Exception):
    """The peer reset the stream with `code`, or, if that is None, the connection ended."""

    code: int | None
    reason: str = ""


class Stream:
    """One task may read while another sends. What is sent to a closed stream is dropped."""

    def __init__(self, connection: Connection, stream_id: int) -> None:
        self.id = stream_id
        self.headers: Headers | None = None
        self.trailers: Headers | None = None
        self.peer_ended = False
        self.broken: StreamBroken | None = None
        self.on_broken: Callable[[], object] = lambda: None
        self._connection = connection
        self._session = connection.session
        self._ended = False
        self._unread = bytearray()
        self._window_used = 0
        self._unsent = memoryview(b"")
        self._arrived = asyncio.Event()
        self._sent = asyncio.Event()

    @property
    def exhausted(self) -> bool:
        """Whether the peer has ended its side, and all of its data has been read."""
        return self.peer_ended and not self._unread

    @property
    def _is_open(self) -> bool:
        return self.id in self._connection.streams

    async def read_headers(self) -> Headers:
        while self.headers is None:
            await self._wait_for_peer()
        return self.headers

    async def read(self) -> bytes:
        """Return the data that has come, or no bytes at the end. The peer may now replace the last lot."""
        while not self._unread and not self.peer_ended:
            self._give_window_back()
            await self._wait_for_peer()
        self._give_window_back()
        data = bytes(self._unread)
        self._unread.clear()
        return data

    def send_headers(self, headers: Headers, *, end: bool = False) -> None:
        if self._is_open and not self._ended:
            self._session.send_headers(self.id, headers, end_stream=end)
            self._connection.note_output()
            if end:
                self._note_end()

    async def send(self, data: bytes | memoryview) -> None:
        if data and self._is_open and not self._ended:
            self._unsent = memoryview(data)
            self._sent.clear()
            self._connection.take_turns([self])
            await self._sent.wait()

    def end(self, trailers: Headers | None) -> None:
        if trailers:
            self.send_headers(trailers, end=True)
        elif self._is_open and not self._ended:
            self._session.end_stream(self.id)
            self._connection.note_output()
            self._note_end()

    def reset(self, code: int) -> None:
        if self._is_open:
            self._session.reset_stream(self.id, code)
            self._connection.flush_soon()
            self._close()

    def send_frame(self) -> bool:
        """Send as much as one frame and the windows allow. Return whether to try again."""
        if not self._unsent:
            return False
        room = min(self._session.local_flow_control_window(self.id), self._session.max_outbound_frame_size)
        if room <= 0:
            return False
        frame, self._unsent = self._unsent[:room], self._unsent[room:]
        self._session.send_data(self.id, frame)
        self._connection.note_output(len(frame))
        if not self._unsent:
            self._drop_unsent()
        return bool(self._unsent)

    def receive(self, event: h2.events.Event) -> None:
        match event:
            case h2.events.RequestReceived() | h2.events.ResponseReceived():
                self.headers = event.headers
            case h2.events.DataReceived():
                self._unread += event.data
                self._window_used += event.flow_controlled_length
            case h2.events.TrailersReceived():
                self.trailers = event.headers
            case h2.events.StreamEnded():
                self.peer_ended = True
                if self._ended:
                    self._close()
            case h2.events.StreamReset():
                self.break_off(StreamBroken(event.error_code))
            case h2.events.WindowUpdated():
                self._connection.take_turns([self])
        self._arrived.set()

    def break_off(self, why: StreamBroken) -> None:
        """What has come can still be read. After that, reading raises `why`, unless the peer had ended."""
        self.broken = why
        self._close()
        self._arrived.set()
        self.on_broken()

    async def _wait_for_peer(self) -> None:
        if self.broken:
            raise self.broken
        self._arrived.clear()
        await self._arrived.wait()

    def _give_window_back(self) -> None:
        passed_on = self._window_used - len(self._unread)
        if passed_on >= STREAM_WINDOW // 4 and self._is_open and not self.peer_ended:
            self._session.increment_flow_control_window(passed_on, self.id)
            self._window_used -= passed_on
            self._connection.note_output()

    def _note_end(self) -> None:
        self._ended = True
        self._drop_unsent()
        if self.peer_ended:
            self._close()

    def _drop_unsent(self) -> None:
        self._unsent = memoryview(b"")
        self._sent.set()

    def _close(self) -> None:
        self._drop_unsent()
        self._connection.forget(self)


class Connection(asyncio.Protocol):
    """`h2` counts a connection as closed at its first GOAWAY, while calls go on. So it never sees one."""

    transport: asyncio.Transport

    def __init__(self, session: Session, *, preface_size: int = 0) -> None:
        self.session = session
        self.streams: dict[int, Stream] = {}
        self.closing = False
        self.loop = asyncio.get_running_loop()
        self.closed: asyncio.Future[None] = self.loop.create_future()
        self._preface_left = preface_size
        self._received = bytearray()
        self._window_used = 0
        self._senders: OrderedDict[int, Stream] = OrderedDict()
        self._writable = True
        self._unflushed = 0
        self._timers: dict[str, asyncio.Handle] = {}

    @property
    def is_clogged(self) -> bool:
        return self.transport.get_write_buffer_size() > _MAX_UNWRITTEN

    def on_event(self, event: h2.events.Event) -> None:
        """Called for each event that no open stream takes."""

    def on_goaway(self, frame: GoAwayFrame) -> None:
        """Called when the peer will take or start no more streams."""

    def on_stream_closed(self) -> None:
        """Called when `streams` has lost one."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.session.initiate_connection()
        self.session.increment_flow_control_window(_CONNECTION_WINDOW)
        self._flush()

    def data_received(self, data: bytes) -> None:
        if self.closing:
            return
        self._received += data
        try:
            self._take_frames()
        except (h2.exceptions.H2Error, HyperframeError) as error:
            # The message could quote a header.
            self.close(f"broken HTTP/2 ({type(error).__name__})")
        self._flush()
        if self.is_clogged:
            self.transport.pause_reading()

    def pause_writing(self) -> None:
        self._writable = False

    def resume_writing(self) -> None:
        self._writable = True
        self.transport.resume_reading()
        # Not from within the transport's own write.
        self.after("resume", 0, self.take_turns)

    def connection_lost(self, error: Exception | None) -> None:
        self._break_streams(str(error or "") or "the connection was closed")
        for timer in self._timers.values():
            timer.cancel()
        self._timers.clear()
        self.closed.set_result(None)

    def close(self, reason: str) -> None:
        """Break the open streams, deliver what was sent, and hang up."""
        if self.closing:
            return
        self._flush()
        peer_will_hang_up = not self.streams
        self._break_streams(reason)
        if self.transport.can_write_eof():
            with contextlib.suppress(OSError):
                self.transport.write_eof()
        elif not peer_will_hang_up:
            self.transport.close()
        self.after("linger", _LINGER, self.transport.abort)

    def send_goaway(self, code: int, reason: str, last_stream_id: int) -> None:
        self._flush()
        if not self.closing:
            frame = GoAwayFrame(0, last_stream_id, code, reason.encode(errors="replace"))
            self.transport.write(frame.serialize())

    def after(self, name: str, seconds: float | None, action: Callable[[], object]) -> None:
        """Set the timer of that name, or with None stop it. All stop when the connection is lost."""
        if timer := self._timers.pop(name, None):
            timer.cancel()
        if seconds is not None and not self.closed.done():
            self._timers[name] = self.loop.call_later(seconds, action)

    def take_turns(self, senders: Iterable[Stream] = ()) -> None:
        """Let the streams that have data send a frame each, while the connection has room."""
        self._senders.update((stream.id, stream) for stream in senders)
        while self._senders and self._writable and self.session.outbound_flow_control_window > 0:
            _, stream = self._senders.popitem(last=False)
            if stream.send_frame():
                self._senders[stream.id] = stream

    def note_output(self, data_size: int = 0) -> None:
        """Called when a stream has given the session headers, data or a window."""
        self._unflushed += data_size
        if self._unflushed >= STREAM_WINDOW:
            self._flush()  # so that a full socket is noticed
        else:
            self.flush_soon()

    def flush_soon(self) -> None:
        """What all streams send in one turn of the loop goes out in one write."""
        if "flush" not in self._timers:
            self._timers["flush"] = self.loop.call_soon(self._flush)

    def forget(self, stream: Stream) -> None:
        self._senders.pop(stream.id, None)
        if self.streams.pop(stream.id, None):
            self.on_stream_closed()

    def _flush(self) -> None:
        if timer := self._timers.pop("flush", None):
            timer.cancel()
        self._unflushed = 0
        if (data := self.session.data_to_send()) and not (self.closing or self.transport.is_closing()):
            self.transport.write(data)

    def _break_streams(self, reason: str) -> None:
        self.closing = True
        for stream in list(self.streams.values()):
            stream.break_off(StreamBroken(None, reason))

    def _take_frames(self) -> None:
        """One at a time, so that the session is never ahead of the streams."""
        received = self._received
        if preface := bytes(received[: self._preface_left]):
            self.session.receive_data(preface)
            self._preface_left -= len(preface)
            del received[: len(preface)]
        while len(received) >= _FRAME_HEADER_SIZE and not self.closing:
            length = int.from_bytes(received[:3])
            if length > self.session.max_inbound_frame_size:
                self.send_goaway(ErrorCodes.FRAME_SIZE_ERROR, "", self.session.highest_inbound_stream_id)
                raise h2.exceptions.FrameTooLargeError
            if len(received) < _FRAME_HEADER_SIZE + length:
                return
            frame = received[: _FRAME_HEADER_SIZE + length]
            del received[: len(frame)]
            if frame[3] == GoAwayFrame.type:
                goaway = GoAwayFrame()
                goaway.parse_body(memoryview(frame)[_FRAME_HEADER_SIZE:])
                self.on_goaway(goaway)
            elif frame[3] <= ContinuationFrame.type:  # the rest are extensions, and `h2` fails on some
                for event in self.session.receive_data(frame):
                    self._dispatch(event)

    def _dispatch(self, event: h2.events.Event) -> None:
        match event:
            case h2.events.DataReceived():
                self._window_used += event.flow_controlled_length
                if self._window_used >= _CONNECTION_WINDOW // 2:
                    self.session.increment_flow_control_window(self._window_used)
                    self._window_used = 0
            case h2.events.WindowUpdated(stream_id=0):
                self.take_turns()
            case h2.events.RemoteSettingsChanged():
                self.take_turns(self.streams.values())
        if stream := self.streams.get(getattr(event, "stream_id", 0)):
            stream.receive(event)
        else:
            self.on_event(event)
