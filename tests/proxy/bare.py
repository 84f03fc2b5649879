"""Both ends of a call in bare HTTP/2, to see exactly what goes over the wire."""

import contextlib
import socket
from dataclasses import dataclass, field

import h2.events
from h2.config import H2Configuration
from h2.connection import H2Connection

from tests.tools.probe import peers

EMPTY_MESSAGE = bytes(5)
OK_HEADERS = [(b":status", b"200"), (b"content-type", b"application/grpc")]
OK_TRAILERS = [(b"grpc-status", b"0")]


def lax_session(client_side):
    checks = (
        f"{verb}_{way}_headers" for verb in ("validate", "normalize") for way in ("inbound", "outbound")
    )
    session = H2Connection(H2Configuration(client_side, **dict.fromkeys(checks, False)))
    session.initiate_connection()
    return session


def request_headers(path, *more, content_type=b"application/grpc"):
    start = {b":method": b"POST", b":scheme": b"http", b":path": path.encode(), b":authority": b"orders.test"}
    return [*start.items(), (b"content-type", content_type), (b"te", b"trailers"), *more]


@dataclass
class Seen:
    """What one side of a call received."""

    headers: list | None = None
    data: bytes = b""
    trailers: list | None = None
    reset: int | None = None
    goaway: tuple | None = field(default=None, compare=False)

    @property
    def messages(self):
        found, rest = [], self.data
        while rest:
            end = 5 + int.from_bytes(rest[1:5])
            found.append(rest[5:end])
            rest = rest[end:]
        return found

    def take(self, event):
        """Return whether that was the last of it."""
        match event:
            case h2.events.RequestReceived() | h2.events.ResponseReceived():
                self.headers = event.headers
            case h2.events.DataReceived():
                self.data += event.data
            case h2.events.TrailersReceived():
                self.trailers = event.headers
            case h2.events.StreamReset():
                self.reset = event.error_code
            case h2.events.ConnectionTerminated():
                self.goaway = (event.error_code, event.additional_data)
        return isinstance(
            event, h2.events.StreamEnded | h2.events.StreamReset | h2.events.ConnectionTerminated
        )


def send(session, stream, what):
    session.send_headers(stream, what.headers, end_stream=not (what.data or what.trailers or what.reset))
    if what.data:
        session.send_data(stream, what.data, end_stream=not (what.trailers or what.reset))
    if what.trailers:
        session.send_headers(stream, what.trailers, end_stream=True)
    if what.reset:
        session.reset_stream(stream, what.reset)


class Client:
    def __init__(self, server):
        self.socket = socket.create_connection((server.host, server.port), timeout=10)
        self.session = lax_session(client_side=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def events(self):
        """Until the peer hangs up."""
        self.socket.sendall(self.session.data_to_send())
        while data := self.socket.recv(65536):
            yield from self.session.receive_data(data)
            self.socket.sendall(self.session.data_to_send())

    def call(self, path, *headers):
        return self.exchange(Seen(request_headers(path, *headers), EMPTY_MESSAGE))

    def exchange(self, request):
        send(self.session, self.session.get_next_available_stream_id(), request)
        answer = Seen()
        assert any(map(answer.take, self.events()))
        return answer


@contextlib.contextmanager
def upstream(answer):
    """Yield its address, and the list of the requests that it has answered."""
    requests = []

    def behave(connection):
        session, request = lax_session(client_side=False), Seen()
        connection.sendall(session.data_to_send())
        while data := connection.recv(65536):
            for event in session.receive_data(data):
                if request.take(event):
                    requests.append(request)
                    request = Seen()
                    if isinstance(event, h2.events.StreamEnded):
                        send(session, event.stream_id, answer)
            connection.sendall(session.data_to_send())

    with peers.tcp_server(behave) as address:
        yield address, requests
