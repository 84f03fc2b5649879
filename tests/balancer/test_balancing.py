"""Which backends a channel uses. What depends on time is decided in tests/simulation."""

from collections import Counter

import pytest

from grpc_slow.testing import wait_for
from grpc_steady.events import Close, Dial
from tests.harness.helpers import reach, shares


def test_round_robin_takes_turns(connect, servers):
    client = connect(servers(3), balance="round_robin", heartbeat=None).ready(3)
    assert shares(client, 12) == {"a": 4, "b": 4, "c": 4}


def test_first_uses_one_backend_at_a_time_in_the_resolvers_order(connect, servers):
    a, b, c = servers(3)
    client = connect([a, b, c], balance="first", heartbeat=None)
    reach(client, a)
    assert shares(client, 5) == {"a": 5}
    a.kill()
    reach(client, b)
    assert shares(client, 5, "Post") == {"b": 5}
    a.restart()
    assert shares(client, 5) == {"b": 5}
    assert [connection.address for connection in client.connections()] == [b.address]


def test_connections_per_address_reach_the_servers_behind_one_address(connect, kit, servers):
    relay = kit.relay(*(server.address for server in servers(3)))
    client = connect(relay, connections_per_address=3, balance="round_robin", heartbeat=None).ready(3)
    assert shares(client, 9) == {"a": 3, "b": 3, "c": 3}
    assert relay.connections == 3


@pytest.fixture
def six(kit, server):
    """Six addresses of one server."""
    return [kit.relay(server.address).address for _ in range(6)]


def test_max_addresses_keeps_a_stable_subset(connect, six):
    client = connect("orders:1", resolver=six.copy, max_addresses=2, dns_refresh=0.01).ready(2)
    kept, gone = client.snapshot().addresses
    six.reverse()
    six.remove(gone)
    wait_for(lambda: client.events(Close, address=gone))
    assert kept in client.ready(2).snapshot().addresses
    assert len(wait_for(lambda: client.events(Dial)[2:])) == len(client.events(Close)) == 1


def test_channels_choose_different_subsets(connect, six):
    target = "ipv4:" + ",".join(six)
    chosen = Counter(connect(target, max_addresses=1).ready().snapshot().addresses for _ in range(12))
    assert len(chosen) > 1


def test_when_a_whole_subset_is_down_other_addresses_are_tried(connect, kit, server):
    client = connect([kit.reserved_port(), server], max_addresses=1, balance="first")
    assert client.post(timeout=10).attempt == 1
