"""Looks one host up, again and again, so that neither address family holds up the other.

Firewalls drop AAAA queries, and the system then waits for ten seconds and more. So an answer goes out without
the family that is late, and that family joins the next one.
"""

import socket
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial

from grpc_steady._resolver import queries
from grpc_steady._resolver.address import family
from grpc_steady._resolver.background import in_background
from grpc_steady._resolver.families import Families
from grpc_steady._resolver.polling import Found
from grpc_steady._resolver.queries import Answer
from grpc_steady._resolver.resolver import NoSuchName
from grpc_steady._resolver.uri import Nameserver

# How long addresses in hand wait for the other family's (RFC 8305).
_RESOLUTION_DELAY = 0.05
# The system is asked for both families at once, so that a hosts file overrules both. Most answers are
# quicker than this, and after it IPv4 is also asked for alone.
_SYSTEM_HEAD_START = 0.2


class Host:
    def __init__(self, name: str, port: int, nameserver: Nameserver | None = None) -> None:
        self._name, self._port, self._nameserver = name, port, nameserver
        self._families = Families()
        if nameserver:
            ask = partial(queries.from_nameserver, nameserver, name, port)
            self._four, self._six = _Query(4, partial(ask, "A")), _Query(6, partial(ask, "AAAA"))
        else:
            both = partial(queries.from_system, name, port)
            self._four, self._six = _Query(4, partial(both, socket.AF_INET)), _Query(6, both)

    def look_up(self) -> Found:
        addresses, ttl = self.addresses()
        return Found(self._families.group(addresses), ttl)

    def addresses(self) -> Answer:
        if self._nameserver or queries.is_localhost(self._name):
            listed = queries.from_hosts_file(self._name, self._port)
            if listed.addresses:
                return listed
        if self._nameserver:
            return _gather(self._four.start(), self._six.start())
        both = self._six.start()
        if both.is_fresh and wait([both.future], _SYSTEM_HEAD_START).done:
            return both.future.result()
        return _gather(self._four.start(), both)


class _Asked:
    """A query as one look-up sees it. It is not fresh if an earlier look-up began it."""

    def __init__(self, version: int, future: Future[Answer], before: Answer, is_fresh: bool) -> None:
        self.future, self.is_fresh = future, is_fresh
        self._version, self._before = version, before

    def answer(self) -> Answer:
        """What it has found, or while it is late, what the one before it found."""
        is_done = self.future.done()
        addresses, ttl = _found_by(self.future) if is_done else self._before
        if is_done and self.is_fresh:
            return Answer(addresses, ttl)
        # The system's answer has IPv4 addresses too, and these would be older than the other query's.
        return Answer(tuple(address for address in addresses if family(address) == self._version), ttl)


class _Query:
    """Runs at most once at a time, since one that hangs cannot be stopped."""

    def __init__(self, version: int, ask: Callable[[], Answer]) -> None:
        self._version, self._ask = version, ask
        self._lock = threading.Lock()
        self._latest: Future[Answer] | None = None
        # Not its future: each failure's traceback would hold the failure before it, without end.
        self._before = Answer(())

    def start(self) -> _Asked:
        with self._lock:
            if self._latest is not None:
                if not self._latest.done():
                    return _Asked(self._version, self._latest, self._before, is_fresh=False)
                self._before = _found_by(self._latest)
            self._latest = in_background(self._ask)
            return _Asked(self._version, self._latest, self._before, is_fresh=True)


def _found_by(query: Future[Answer]) -> Answer:
    return Answer(()) if query.exception() else query.result()


def _gather(four: _Asked, six: _Asked) -> Answer:
    """As in grpcio, one family that answers is enough."""
    pending = {four.future, six.future}
    while pending:
        done, pending = wait(pending, return_when=FIRST_COMPLETED)
        if any(each.future in done and each.answer().addresses for each in (four, six)):
            wait(pending, _RESOLUTION_DELAY)
            answers = four.answer(), six.answer()
            addresses = dict.fromkeys(address for answer in answers for address in answer.addresses)
            ttl = min((answer.ttl for answer in answers if answer.ttl is not None), default=None)
            return Answer(tuple(addresses), ttl)
        if four.future in done and isinstance(four.future.exception(), NoSuchName):
            break
    return four.future.result()  # raises
