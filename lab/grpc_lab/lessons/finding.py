"""A discovery protocol of two datagrams: `who?`, and `here` followed by addresses."""

import math
import select
import socket
import threading
import time
from dataclasses import dataclass
from typing import Self

from grpc_lab.lessons.network import Host

PORT = 5300
GROUP = "239.255.0.1"  # of the range for private use (RFC 2365)
QUESTION, ANSWER = b"who?", b"here"
ROUND = 0.5  # the client asks this often
ASK_AGAIN = 0.1  # or after this long, if nobody at all has answered
_TICK = 0.01  # how soon a thread sees that it is to stop
_MAX_DATAGRAM = 1500


@dataclass(frozen=True)
class Way:
    """Where a client sends its question, and where a server that starts says so, if anywhere."""

    ask: str
    tell: str | None = None


def _open(host: Host, *, in_group: bool) -> socket.socket:
    with host.entered():
        udp = socket.socket(type=socket.SOCK_DGRAM)
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    udp.bind(("", PORT))
    if in_group:
        membership = socket.inet_aton(GROUP) + socket.inet_aton(host.address)
        udp.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
    return udp


class Station:
    """A program on `host` that reads the port until its block ends. By itself it is a bystander."""

    def __init__(self, host: Host, *, in_group: bool = False) -> None:
        self.address = host.address
        self.heard_a_question = False
        self.lose_next: bytes | None = None
        """The next datagram that starts so is thrown away, as if the network had lost it."""
        self._socket = _open(host, in_group=in_group)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._listen)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        self._socket.close()

    def send(self, to: str, *words: bytes) -> None:
        self._socket.sendto(b" ".join(words), (to, PORT))

    def on_question(self, asker: str) -> None:
        pass

    def on_answer(self, addresses: list[bytes]) -> None:
        pass

    def on_tick(self) -> None:
        pass

    def _listen(self) -> None:
        while not self._stopping.is_set():
            self.on_tick()
            if not select.select([self._socket], [], [], _TICK)[0]:
                continue
            datagram, (sender, _) = self._socket.recvfrom(_MAX_DATAGRAM)
            if sender == self.address:  # a broadcast or a multicast comes back to its sender
                continue
            if self.lose_next and datagram.startswith(self.lose_next):
                self.lose_next = None
            elif datagram == QUESTION:
                self.heard_a_question = True
                self.on_question(sender)
            else:
                self.on_answer(datagram.split()[1:])


class Registry(Station):
    """Servers tell it where they are, and it answers for them all."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.known: set[bytes] = set()

    def on_question(self, asker: str) -> None:
        self.send(asker, ANSWER, *self.known)

    def on_answer(self, addresses: list[bytes]) -> None:
        self.known.update(addresses)


class Responder(Station):
    """Speaks for the server at `serving`."""

    def __init__(self, host: Host, serving: str, way: Way) -> None:
        super().__init__(host, in_group=way.ask == GROUP)
        self._serving = serving.encode()
        self._way = way

    def announce(self) -> None:
        if self._way.tell:
            self.send(self._way.tell, ANSWER, self._serving)

    def on_question(self, asker: str) -> None:
        self.send(asker, ANSWER, self._serving)


class Finder(Station):
    """The client's side. `rounds` counts its questions that were answered."""

    def __init__(self, host: Host, way: Way) -> None:
        super().__init__(host, in_group=way.tell == GROUP)
        self.known: frozenset[str] = frozenset()
        self.rounds = 0
        self._asked_at = -math.inf
        self._answered = False
        self._way = way

    def on_tick(self) -> None:
        if time.monotonic() - self._asked_at >= (ROUND if self._answered else ASK_AGAIN):
            self._asked_at, self._answered = time.monotonic(), False
            self.send(self._way.ask, QUESTION)

    def on_answer(self, addresses: list[bytes]) -> None:
        self.known |= {address.decode() for address in addresses}
        self.rounds += not self._answered
        self._answered = True
