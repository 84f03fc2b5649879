"""Tries each way of finding a server. The client is the steady channel, and the servers are grpc-slow."""

import time
from contextlib import ExitStack
from typing import TypedDict

import grpc_steady
from grpc_lab.clients.client import ISOLATED
from grpc_lab.lessons.finding import (
    ANSWER,
    GROUP,
    QUESTION,
    Finder,
    Registry,
    Responder,
    Station,
    Way,
)
from grpc_lab.lessons.network import Network
from grpc_lab.requests import PATIENCE, read
from grpc_slow.testing import Kit, wait_for
from grpc_slow.v1.slow_pb2_grpc import SlowStub

_NEAR, _FAR = 0, 1  # subnets; the client's is the first
# The channel reads what the finder knows this often, which costs no datagram.
_POLICY = grpc_steady.Policy(dns_refresh=0.01, balance="round_robin")


class Seen(TypedDict):
    heard_by: list[str]
    found_beyond_router: bool
    used_after: float
    used_after_loss: float


class Trials:
    def __init__(self, network: Network, kit: Kit) -> None:
        self._hosts = {
            name: network.add_host(_NEAR) for name in ("client", "registry", "bystander", "old", "new")
        }
        self._hosts["far"] = network.add_host(_FAR)
        self._servers = {}
        for name in ("old", "new", "far"):
            with self._hosts[name].entered():
                self._servers[name] = kit.server(name=name, host=self._hosts[name].address, wait=False)
        for server in self._servers.values():
            server.wait_ready()
        self._hosts["client"].move_in()  # and with this thread, all that grpcio will start

    def run(self) -> dict[str, Seen]:
        registry = self._hosts["registry"].address
        ways = {
            "unicast": Way(ask=registry, tell=registry),
            "broadcast": Way(ask=f"10.0.{_NEAR}.255"),
            "multicast": Way(ask=GROUP),
            "multicast, announced": Way(ask=GROUP, tell=GROUP),
        }
        seen = {}
        for name, way in ways.items():
            used_after, heard_by, found_far = self._try(way, lose_one=False)
            seen[name] = Seen(
                heard_by=heard_by,
                found_beyond_router=found_far,
                used_after=used_after,
                used_after_loss=self._try(way, lose_one=True)[0],
            )
        return seen

    def _try(self, way: Way, *, lose_one: bool) -> tuple[float, list[str], bool]:
        """Return how soon a new server got a call, who heard a question, and if the far server was found."""
        hosts = self._hosts
        with ExitStack() as running:

            def start_responder(name: str) -> Responder:
                return running.enter_context(Responder(hosts[name], self._servers[name].address, way))

            registry = running.enter_context(Registry(hosts["registry"]))
            bystander = running.enter_context(Station(hosts["bystander"]))
            old, far = start_responder("old"), start_responder("far")
            old.announce()
            far.announce()
            finder = running.enter_context(Finder(hosts["client"], way))
            wait_for(lambda: finder.known, PATIENCE)
            channel = grpc_steady.insecure_channel(
                "orders", ISOLATED, policy=_POLICY, resolver=lambda: finder.known
            )
            stub, call = SlowStub(running.enter_context(channel)), read(timeout=PATIENCE)
            call.send(stub)

            # The worst moment for a server to start is just after a round.
            rounds = finder.rounds
            wait_for(lambda: finder.rounds > rounds, PATIENCE)
            began, new = time.monotonic(), start_responder("new")
            if lose_one and way.tell == GROUP:
                finder.lose_next = ANSWER
            elif lose_one:
                (registry if way.ask == registry.address else new).lose_next = QUESTION
            new.announce()
            wait_for(lambda: call.send(stub).server == "new", PATIENCE)
            took = time.monotonic() - began

        stations = {"registry": registry, "servers": old, "bystander": bystander, "far server": far}
        heard_by = [name for name, station in stations.items() if station.heard_a_question]
        return took, heard_by, self._servers["far"].address in finder.known
