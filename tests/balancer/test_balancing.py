"""Which backend gets the next call."""

from collections import Counter

import pytest

from grpc_slow.testing import wait_for
from grpc_steady.events import Close, Dial
from tests.harness.helpers import NEVER, cancellable, reach, shares, wait_open


def test_round_robin_takes_turns(connect, servers):
    client = connect(servers(3), balance="round_robin", heartbeat=None).ready(3)
    assert shares(client, 12) == {"a": 4, "b": 4, "c": 4}


def test_equal_backends_share_the_calls(connect, servers):
    client = connect(servers(3, delay=0.01)).ready(3)
    # A pause of this machine makes one of them look slow for a while.
    wait_for(lambda: shares(client, 18) == {"a": 6, "b": 6, "c": 6})


def test_a_slow_backend_loses_its_share_and_gets_it_back(connect, servers):
    backends = servers(3, delay=0.002)
    client = connect(backends).ready(3)
    shares(client, 15)
    backends[0].set_faults(delay=0.1)
    # A machine that stalls makes the others look as slow, and then it takes another round.
    wait_for(lambda: shares(client, 120)["a"] < 0.05 * 120, 25)
    backends[0].set_faults(delay=0.002)
    wait_for(lambda: shares(client, 15)["a"] >= 4, 25)


def test_open_streams_do_not_drive_unary_calls_away(connect, servers):
    busy, idle = servers(2)
    listed = [busy.address]
    client = connect("orders:1", resolver=listed.copy, dns_refresh=0.02)
    streams = [client.download(pace={"stall_after": 1}) for _ in range(10)]
    assert {next(stream).server for stream in streams} == {busy.name}
    listed.append(idle.address)
    client.ready(2)
    wait_for(lambda: shares(client, 10)[busy.name] >= 4)
    for stream in streams:
        stream.cancel()


@cancellable
def test_open_calls_are_spread_evenly(connect, servers):
    old, new = servers(2)
    listed = [old.address]
    client = connect("orders:1", resolver=listed.copy, dns_refresh=0.02, heartbeat=None).ready()
    calls = [client.start("Post", delay=NEVER) for _ in range(5)]
    listed.append(new.address)
    client.ready(2)
    calls += [client.start("Post", delay=NEVER) for _ in range(5)]
    wait_open(old, 5)
    wait_open(new, 5)
    for call in calls:
        call.cancel()


def test_first_uses_one_backend_at_a_time_in_the_resolvers_order(connect, servers):
    a, b, c = servers(3)
    client = connect([a, b, c], balance="first", heartbeat=None)
    reach(client, a)
    assert shares(client, 5) == {"a": 5}
    a.kill()
    reach(client, b)
    assert shares(client, 5, "Post") == {"b": 5}
    a.restart()
    reach(client, a)
    assert shares(client, 5) == {"a": 5}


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
