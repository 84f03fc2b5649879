"""The faults. They come one at a time, and each is undone before the next."""

import time
from collections.abc import Callable, Iterator
from random import Random
from typing import Any, NamedTuple

from benchmarks.soak.records import Episode
from grpc_slow.testing import Cluster, Server

# Longer than the TTL, so that the client knows the listed backends before the next fault.
_CALM = 2.0
_DNS_FAULTS: tuple[dict[str, Any], ...] = (
    {"servfail": True},
    {"drop": True},
    {"truncate": True},
    {"delay": 2},
)


class _Fault(NamedTuple):
    act: Callable[[], None]
    may_fail_writes: bool = False
    outage: bool = False


class Chaos:
    """`push` is given each new list of backends, for the channels that are told and do not ask DNS."""

    def __init__(self, cluster: Cluster, random: Random, push: Callable[[list[str]], None]) -> None:
        self._cluster, self._random, self._push = cluster, random, push
        self._move()

    def episodes(self) -> Iterator[Episode]:
        """Run the faults without end, all kinds in each shuffled round."""
        faults = {
            "kill": _Fault(self._kill, may_fail_writes=True),
            "freeze": _Fault(self._freeze, may_fail_writes=True),
            "drain": _Fault(self._drain),
            "DNS change": _Fault(self._move),
            "name missing": _Fault(self._lose_name),
            "kill while DNS fails": _Fault(self._kill_while_dns_fails, may_fail_writes=True),
            "outage": _Fault(self._kill_all, may_fail_writes=True, outage=True),
        }
        while True:
            for name in self._random.sample(list(faults), len(faults)):
                time.sleep(_CALM)
                began, fault = time.monotonic(), faults[name]
                fault.act()
                yield Episode(name, began, time.monotonic(), fault.may_fail_writes, fault.outage)

    def _hold(self) -> None:
        time.sleep(self._random.uniform(0.5, 6))

    def _victim(self) -> Server:
        return self._random.choice(self._cluster.listed)

    def _kill(self) -> None:
        victim = self._victim()
        victim.kill()
        self._hold()
        victim.restart()

    def _freeze(self) -> None:
        victim = self._victim()
        victim.freeze()
        self._hold()
        victim.thaw()

    def _drain(self) -> None:
        victim = self._victim()
        victim.drain()
        victim.restart()

    def _move(self) -> None:
        self._cluster.publish(*self._random.sample(self._cluster.members, self._random.randint(2, 4)))
        self._push(self._cluster.addresses())

    def _lose_name(self) -> None:
        self._cluster.dns.remove(self._cluster.name)
        self._hold()
        self._cluster.publish(*self._cluster.listed)

    def _kill_while_dns_fails(self) -> None:
        self._cluster.dns.misbehave(**self._random.choice(_DNS_FAULTS))
        self._kill()
        self._cluster.dns.behave()

    def _kill_all(self) -> None:
        for member in self._cluster.listed:
            member.kill()
        self._hold()
        for member in self._cluster.listed:
            member.restart()
