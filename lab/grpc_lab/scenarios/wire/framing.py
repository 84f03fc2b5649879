"""TCP delivers a byte at a time, or many messages at once.

TCP carries bytes, not messages, so one read is not one message. A delimiter after each message survives any
cutting and joining, until a payload holds that delimiter: then it must be escaped. A peer that never sends
one fills the reader's memory, unless the reader has a limit, or holds it for ever, unless it has a deadline.
A length before each message allows any payload, and lets the reader refuse 1 GB before it has read any of it.
gRPC does that: five bytes, a flag and a length.
"""

import contextlib
import socket
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import h2.connection
import h2.events

import grpc_steady
from grpc_lab.clients.client import ISOLATED
from grpc_lab.figures import STATUS, Figure
from grpc_lab.lab import Lab
from grpc_lab.lessons.framers import DELIMITER, Delimited, Escaped, Framer, LengthPrefixed, TooLong, Unframed
from grpc_lab.requests import PATIENCE
from grpc_slow import addresses
from grpc_slow.faults import parse_status
from grpc_slow.testing import Server
from grpc_slow.v1.slow_pb2 import DownloadRequest
from grpc_slow.v1.slow_pb2_grpc import SlowStub

COUNT, SIZE = 20, 300
READ_SIZE = LIMIT = 64 * 1024
FLOOD = 8_000_000
READ_DEADLINE = 0.2

WHOLE = Figure(f"whole, of {COUNT}", "count")
SEEN = Figure("seen", "count")
HELD = Figure("bytes held", "count")
ENDED = Figure("the reader", "text")
AT_THE_END, REFUSED, TIMED_OUT = "read it all", "refused", "timed out"

NETWORKS: dict[str, dict[str, Any]] = {"split": {"single_bytes": True}, "joined": {"coalesce": 0.1}}
FRAMERS: dict[str, type[Framer]] = {"no framing": Unframed, "delimiter": Delimited, "length": LengthPrefixed}
PLAIN = [f"message {number}".encode().ljust(SIZE, b".") for number in range(COUNT)]
WITH_DELIMITER = [message.replace(b" ", DELIMITER) for message in PLAIN]


def run(lab: Lab) -> None:
    _cut_and_joined(lab)
    _payloads_with_the_delimiter(lab)
    _messages_that_never_end(lab)
    _grpc(lab)


def _cut_and_joined(lab: Lab) -> None:
    for name, kind in FRAMERS.items():
        for network, settings in NETWORKS.items():
            row = lab.row(f"{name}, {network}", str(settings))
            row[WHOLE], row[SEEN] = _exchange(lab, kind(), PLAIN, settings)
            if kind is Unframed:
                lab.expect([row], WHOLE, at_most=COUNT - 1)
            else:
                lab.expect([row], WHOLE, equals=COUNT)


def _payloads_with_the_delimiter(lab: Lab) -> None:
    for name, framer, whole, seen in (
        ("delimiter", Delimited(), 0, 2 * COUNT),
        ("escaped delimiter", Escaped(), COUNT, COUNT),
        ("length", LengthPrefixed(), COUNT, COUNT),
    ):
        row = lab.row(f"{name}, with newline")
        row[WHOLE], row[SEEN] = _exchange(lab, framer, WITH_DELIMITER, NETWORKS["split"])
        lab.expect([row], WHOLE, equals=whole)
        lab.expect([row], SEEN, equals=seen)


def _messages_that_never_end(lab: Lab) -> None:
    flood, huge = b"x" * FLOOD, LengthPrefixed.prefix(10**9)
    for name, framer, sent, ending, least_held, most_held in (
        ("no delimiter comes, no limit", Delimited(), flood, AT_THE_END, FLOOD, FLOOD),
        ("no delimiter comes, 64 KiB limit", Delimited(LIMIT), flood, REFUSED, LIMIT, LIMIT + READ_SIZE),
        ("no delimiter comes, then silence", Delimited(LIMIT), b"half a", TIMED_OUT, 0, LIMIT),
        ("length of 1 GB, 64 KiB limit", LengthPrefixed(LIMIT), huge, REFUSED, 0, len(huge)),
    ):
        row = lab.row(name)
        messages, ended = _deliver(lab, framer, [sent], {}, then_silence=ending == TIMED_OUT)
        row[SEEN], row[HELD], row[ENDED] = len(messages), framer.most_held, ended
        lab.expect([row], ENDED, equals=ending)
        lab.expect([row], HELD, at_least=least_held, at_most=most_held)


def _exchange(lab: Lab, framer: Framer, messages: list[bytes], network: dict[str, Any]) -> tuple[int, int]:
    """Return how many messages came whole and in their place, and how many seemed to come."""
    found, _ = _deliver(lab, framer, map(framer.frame, messages), network)
    return sum(got == sent for got, sent in zip(found, messages, strict=False)), len(found)


def _deliver(
    lab: Lab, framer: Framer, writes: Iterable[bytes], network: dict[str, Any], *, then_silence: bool = False
) -> tuple[list[bytes], str]:
    """Send through a relay. Return the messages that the reader finds, and how it ends."""

    def write() -> None:
        with contextlib.suppress(ConnectionError):  # the reader may refuse the rest
            for data in writes:
                writer.sendall(data)
            if not then_silence:
                writer.shutdown(socket.SHUT_WR)

    messages: list[bytes] = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        relay = lab.kit.relay(addresses.join(*listener.getsockname()), **network)
        with (
            socket.create_connection((relay.host, relay.port), PATIENCE) as writer,
            ThreadPoolExecutor(1) as thread,
            listener.accept()[0] as reader,
        ):
            thread.submit(write)
            reader.settimeout(PATIENCE)
            try:
                while data := reader.recv(READ_SIZE):
                    messages += framer.take(data)
                    reader.settimeout(READ_DEADLINE if then_silence else PATIENCE)
            except TooLong:
                return messages, REFUSED
            except TimeoutError:
                return messages, TIMED_OUT
    return messages, AT_THE_END


def _grpc(lab: Lab) -> None:
    server, request = lab.server(), DownloadRequest(count=COUNT, size=SIZE, id=f"a{DELIMITER.decode()}b")
    for network, settings in NETWORKS.items():
        with grpc_steady.insecure_channel(lab.relay(server, **settings).address, ISOLATED) as channel:
            call = SlowStub(channel).Download(request, timeout=PATIENCE)
            replies = [(reply.number, reply.id, len(reply.payload)) for reply in call]
        row = lab.row(f"gRPC, {network}, with newline", str(settings))
        row[WHOLE] = sum(reply == (number, request.id, SIZE) for number, reply in enumerate(replies))
        row[SEEN], row[STATUS] = len(replies), call.code().name
        lab.expect([row], WHOLE, equals=COUNT)

    row = lab.row("gRPC, length of 1 GB")
    row[STATUS] = announce(server, 10**9)
    lab.expect([row], STATUS, equals="RESOURCE_EXHAUSTED")


def announce(server: Server, length: int) -> str:
    """Send only a message's prefix, and return the status that comes back."""
    http2 = h2.connection.H2Connection()
    http2.initiate_connection()
    request = {
        ":method": "POST",
        ":scheme": "http",
        ":path": "/slow.v1.Slow/Get",
        ":authority": server.address,
    }
    http2.send_headers(1, [*request.items(), ("content-type", "application/grpc"), ("te", "trailers")])
    http2.send_data(1, b"\0" + length.to_bytes(4, "big"))
    with socket.create_connection((server.host, server.port), timeout=5) as connection:
        connection.sendall(http2.data_to_send())
        while received := connection.recv(65536):
            for event in http2.receive_data(received):
                if isinstance(event, h2.events.ResponseReceived):
                    return parse_status(dict(event.headers)[b"grpc-status"].decode()).name
            connection.sendall(http2.data_to_send())
    return "the server hung up"
