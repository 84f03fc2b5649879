"""A DNS server whose answers, and whose manners, a test can change."""

import asyncio
import contextlib
import ipaddress
import socket
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import dns.exception
import dns.flags
import dns.message
import dns.name
import dns.rcode
import dns.rdata
import dns.rrset

from grpc_slow.testing.background import Background
from grpc_slow.testing.part import Part
from grpc_slow.testing.seconds import Duration, to_seconds

MAX_QUERIES_KEPT = 100_000
_HOST = "127.0.0.1"
_TYPES = {4: "A", 6: "AAAA"}

Transport = Literal["udp", "tcp"]


class Query(NamedTuple):
    time: float  # by time.monotonic()
    name: str
    type: str  # "A", "AAAA", ...
    transport: Transport


@dataclass(frozen=True)
class _Manners:
    drop: bool = False
    double: bool = False
    delay: float = 0
    truncate: bool = False
    servfail: bool = False
    type: str | None = None


@dataclass(frozen=True)
class _Records:
    by_type: dict[str, deque[str]]
    ttl: int
    per_answer: int | None

    def __post_init__(self) -> None:
        if not isinstance(self.ttl, int) or not 0 <= self.ttl < 2**31:
            raise ValueError(f"ttl must be a whole number of seconds, not {self.ttl!r}")
        if self.per_answer is not None and not (isinstance(self.per_answer, int) and self.per_answer > 0):
            raise ValueError(f"per_answer must be a whole number above 0, not {self.per_answer!r}")

    def next(self, type: str) -> list[str]:
        records = self.by_type.get(type, deque())
        taken = list(records)[: self.per_answer]
        records.rotate(-len(taken))
        return taken


class DnsServer(Part):
    """Answers A, AAAA and SRV queries at `address`, over UDP and TCP. A name that is not set is NXDOMAIN."""

    def __init__(self) -> None:
        self._records: dict[dns.name.Name, _Records] = {}
        self._queries: deque[Query] = deque(maxlen=MAX_QUERIES_KEPT)
        self._manners = _Manners()
        self._times_left = 0.0
        self._open = contextlib.ExitStack()
        self._background = Background("grpc-slow-dns")
        with self._starting():
            self.host, self.port = _HOST, self._background.run(self._listen())
        self.address = f"{self.host}:{self.port}"

    def target(self, name: str, port: int) -> str:
        """Return the gRPC target that looks `name` up here. Plain grpcio understands it too."""
        return f"dns://{self.address}/{name}:{port}"

    def set(
        self, name: str, hosts: str | Iterable[str], *, ttl: int = 1, per_answer: int | None = None
    ) -> None:
        """Make `name` these IP addresses. With none, the name exists and the answer is empty.

        With `per_answer`, each answer holds only so many, the next in turn.
        """
        by_type: dict[str, deque[str]] = {"A": deque(), "AAAA": deque()}
        for address in map(ipaddress.ip_address, [hosts] if isinstance(hosts, str) else hosts):
            by_type[_TYPES[address.version]].append(str(address))
        self._records[dns.name.from_text(name)] = _Records(by_type, ttl, per_answer)

    def set_srv(
        self, name: str, records: Iterable[str], *, ttl: int = 1, per_answer: int | None = None
    ) -> None:
        """Make `name` these SRV records, each as in a zone file: "PRIORITY WEIGHT PORT HOST"."""
        try:
            parsed = [
                dns.rdata.from_text("IN", "SRV", each, dns.name.root, relativize=False) for each in records
            ]
        except dns.exception.DNSException as error:
            raise ValueError(f'records must be a list of "PRIORITY WEIGHT PORT HOST": {error}') from error
        self._records[dns.name.from_text(name)] = _Records({"SRV": deque(map(str, parsed))}, ttl, per_answer)

    def remove(self, name: str) -> None:
        self._records.pop(dns.name.from_text(name), None)

    def misbehave(
        self,
        *,
        drop: bool = False,
        double: bool = False,
        delay: Duration = 0,
        truncate: bool = False,
        servfail: bool = False,
        type: str | None = None,
        times: int | None = None,
    ) -> None:
        """Treat the next `times` queries so, or all until `behave()`. A and AAAA are a query each.

        With a `type`, such as "AAAA", other queries are answered well and not counted.
        Only datagrams are doubled or truncated. A delayed reply holds what was true when the query came.
        """
        manners = _Manners(
            drop, double, to_seconds("delay", delay), truncate, servfail, type and type.upper()
        )

        def change() -> None:
            self._manners = manners
            self._times_left = float("inf") if times is None else times

        self._background.call(change)

    def behave(self) -> None:
        self.misbehave(times=0)

    @property
    def queries(self) -> list[Query]:
        return list(self._queries)

    def count(self, name: str | None = None, type: str = "A") -> int:
        """Return how many queries of one type came, for `name` or for any."""
        wanted = name and name.lower().rstrip(".")
        return sum(query.type == type and wanted in (None, query.name) for query in self.queries)

    def close(self) -> None:
        async def stop_listening() -> None:
            self._open.close()

        self._background.close(stop_listening)

    async def _listen(self) -> int:
        loop = asyncio.get_running_loop()
        for tries_left in reversed(range(20)):
            stream = socket.create_server((_HOST, 0))
            port: int = stream.getsockname()[1]
            try:
                udp, _ = await loop.create_datagram_endpoint(lambda: _Datagrams(self), (_HOST, port))
                break
            except OSError:  # the port was free for TCP only
                stream.close()
                if not tries_left:
                    raise
        self._open.callback(udp.close)
        self._open.callback((await asyncio.start_server(self._serve_stream, sock=stream)).close)
        return port

    async def _serve_stream(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        gone = (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError)
        with contextlib.closing(writer), contextlib.suppress(*gone):
            while True:
                length = int.from_bytes(await reader.readexactly(2), "big")
                replies, delay = self._answer(await reader.readexactly(length), "tcp")
                await asyncio.sleep(delay)
                writer.writelines(len(reply).to_bytes(2, "big") + reply for reply in replies)

    def _answer(self, packet: bytes, transport: Transport) -> tuple[list[bytes], float]:
        """Return the packets to send back, and how long to hold them."""
        try:
            query = dns.message.from_wire(packet)
            (question,) = query.question
            reply = dns.message.make_response(query, recursion_available=True)
        except dns.exception.DNSException, ValueError:
            return [], 0
        name = question.name.to_text(omit_final_dot=True).lower()
        self._queries.append(Query(time.monotonic(), name, question.rdtype.name, transport))
        manners = _Manners()
        if self._times_left > 0 and self._manners.type in (None, question.rdtype.name):
            manners = self._manners
            self._times_left -= 1

        record = self._records.get(question.name)
        if manners.servfail or record is None:
            reply.set_rcode(dns.rcode.SERVFAIL if manners.servfail else dns.rcode.NXDOMAIN)
        elif manners.truncate and transport == "udp":
            reply.flags |= dns.flags.TC
        elif texts := record.next(question.rdtype.name):
            reply.answer.append(
                dns.rrset.from_text_list(question.name, record.ttl, "IN", question.rdtype, texts)
            )

        room = max(query.payload, 512) if transport == "udp" else 65535
        wire = reply.to_wire(max_size=room, prefer_truncation=True, want_shuffle=False)
        copies = 0 if manners.drop else 2 if manners.double and transport == "udp" else 1
        return [wire] * copies, manners.delay


class _Datagrams(asyncio.DatagramProtocol):
    def __init__(self, server: DnsServer) -> None:
        self._server = server

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.DatagramTransport = transport

    def datagram_received(self, data: bytes, addr: Any) -> None:
        replies, delay = self._server._answer(data, "udp")
        for reply in replies:
            asyncio.get_running_loop().call_later(delay, self._send, reply, addr)

    def _send(self, reply: bytes, addr: Any) -> None:
        if not self._transport.is_closing():
            self._transport.sendto(reply, addr)
