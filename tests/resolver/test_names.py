"""The channel follows its name through changes and through a DNS server's faults."""

import socket
import threading
import time

import pytest

from grpc_slow.testing import wait_for
from grpc_steady._resolver.families import MISSED_ANSWERS
from grpc_steady._resolver.refresh import EARLY_BURST, EARLY_INTERVAL
from grpc_steady.events import Close, Dial, Lookup, Retrying
from tests.harness.helpers import fails, numbers, reach, shares
from tests.harness.load import Load


@pytest.fixture
def cluster(kit):
    return kit.cluster(1, in_process=True)


def test_a_new_address_gets_its_share_and_the_others_keep_their_connections(connect, cluster):
    old = [cluster[0], cluster.add()]
    client = connect(cluster.target, dns_refresh=0.1, balance="round_robin").ready(2)
    with Load(client) as load:
        reach(client, cluster.add())
    load.assert_flawless(cluster)
    counts = shares(client, 60)
    assert min(counts[member.name] for member in cluster) >= 12
    assert [member.stats().connections for member in old] == [1, 1]
    assert not client.events(Close)


def test_a_moved_name_takes_new_calls_and_lets_open_ones_finish(connect, cluster):
    old, new = cluster[0], cluster.add(listed=False)
    client = connect(cluster.target, dns_refresh=0.1).ready()
    stream = client.download(count=20, size=500_000)
    first = next(stream)
    with Load(client) as load:
        cluster.publish(new)
        wait_for(lambda: client.events(Close, address=old.address, reason="unlisted"))
    load.assert_flawless(cluster)
    assert shares(client, 5) == {new.name: 5}
    assert numbers([first, *stream]) == list(range(20))
    wait_for(lambda: [each.address for each in client.connections()] == [new.address])


def test_a_rollout_faster_than_the_refresh_fails_no_call(connect, kit):
    cluster = kit.cluster(2, in_process=True, ttl=600, drain_notice=0.1)
    client = connect(cluster.target).ready(2)
    with Load(client) as load:
        for old in list(cluster):
            cluster.add()
            cluster.unlist(old)
            old.drain()
        load.more(5)
    load.assert_flawless(cluster)
    assert load.replies[-1].server in ("server-3", "server-4")


def test_reads_follow_dns_at_once_when_the_only_server_is_killed(connect, cluster):
    old, new = cluster.add(in_process=False, listed=False), cluster[0]
    cluster.dns.set(cluster.name, old.host, ttl=600)
    client = connect(cluster.target, dns_refresh=600).ready()
    with Load(client, "Get", delay=0.03) as load:
        cluster.dns.set(cluster.name, new.host, ttl=600)
        old.kill()
        load.more(5)
    assert not load.failures
    assert load.replies[-1].server == new.name


def test_a_dial_that_hangs_does_not_hold_up_the_next_address(connect, kit, cluster):
    hole = kit.relay(cluster[0].address, host="127.0.0.99", port=cluster.port)
    hole.black_hole()
    cluster.dns.set(cluster.name, hole.host, ttl=600)
    client = connect(cluster.target, connect_timeout=600, dns_refresh=600)
    write = client.start("Post", timeout=10)
    wait_for(lambda: hole.connections)
    cluster.publish(cluster[0])
    assert write.result().server == cluster[0].name
    wait_for(lambda: [each.address for each in client.connections()] == [cluster[0].address])


def test_a_name_that_is_missing_then_present_then_failing(connect, cluster):
    cluster.dns.remove(cluster.name)
    client = connect(cluster.target, dns_refresh=0.1, outage_wait=0.05)
    assert not cluster.dns.queries
    with fails("UNAVAILABLE", "DNS look-up failed", cluster.name):
        client.get()
    cluster.publish(cluster[0])
    assert client.get(wait_for_ready=True).server == cluster[0].name

    with Load(client) as load:
        cluster.dns.misbehave(servfail=True)
        wait_for(lambda: "SERVFAIL" in (client.snapshot().lookup_error or ""))
        load.more(5)
    load.assert_flawless(cluster)
    assert client.snapshot().addresses == (cluster[0].address,)


def test_an_empty_answer_keeps_the_last_good_addresses(connect, cluster):
    client = connect(cluster.target, dns_refresh=0.05).ready()
    cluster.publish()
    wait_for(lambda: client.snapshot().lookup_error)
    assert client.post().server == cluster[0].name


@pytest.mark.parametrize("ttl", [0, 600])
def test_a_move_is_followed_by_the_refresh_whatever_the_ttl(connect, kit, ttl):
    cluster = kit.cluster(1, in_process=True, ttl=ttl)
    new, started = cluster.add(listed=False), time.monotonic()
    client = connect(cluster.target, dns_refresh=0.2).ready()
    cluster.publish(new)
    reach(client, new)
    assert cluster.dns.count() <= 1 + (time.monotonic() - started) / (0.8 * 0.2) + EARLY_BURST


def test_a_short_ttl_shortens_the_refresh_but_not_below_a_second(connect, kit):
    cluster = kit.cluster(1, in_process=True, ttl=0)
    new = cluster.add(listed=False)
    client = connect(cluster.target, dns_refresh=600)
    started = time.monotonic()
    client.ready()
    cluster.publish(new)
    reach(client, new)
    # A dial that a busy machine makes slow is reason enough for an early look-up.
    if client.events(Dial)[0].duration < 0.25:
        assert time.monotonic() - started >= 1


def test_fifty_channels_to_a_missing_name_share_a_bounded_rate_of_queries(connect, kit):
    dns, started = kit.dns(), time.monotonic()
    clients = [connect(dns.target("missing.test", 1)) for _ in range(50)]
    for call in [client.start("Get", timeout=0.5, wait_for_ready=True) for client in clients]:
        with fails("DEADLINE_EXCEEDED"):
            call.result()
    assert (
        wait_for(lambda: dns.count("missing.test"))
        <= 1 + EARLY_BURST + (time.monotonic() - started) / EARLY_INTERVAL
    )


@pytest.mark.parametrize("manner", [{"drop": True, "times": 1}, {"double": True}, {"delay": 0.3, "times": 1}])
def test_a_lookup_survives_lost_doubled_and_late_replies(connect, cluster, manner):
    cluster.dns.misbehave(**manner)
    client = connect(cluster.target)
    assert client.post().server == cluster[0].name
    assert not any(lookup.error for lookup in client.events(Lookup))


def test_a_truncated_reply_is_fetched_over_tcp(connect, cluster):
    cluster.dns.misbehave(truncate=True)
    assert connect(cluster.target).post().server == cluster[0].name
    assert "tcp" in {query.transport for query in cluster.dns.queries}


def test_a_late_reply_does_not_undo_a_newer_one(connect, cluster):
    new = cluster.add(listed=False)
    cluster.dns.misbehave(delay=0.5, times=1)
    client = connect(cluster.target, dns_refresh=0.1)
    call = client.start("Get")
    [stale] = wait_for(lambda: cluster.dns.queries[:1])
    cluster.publish(new)
    call.result()
    reach(client, new)
    wait_for(lambda: cluster.dns.queries[-1].time > stale.time + 0.55)
    assert client.snapshot().addresses == (new.address,)
    assert not any(new.address in lookup.removed for lookup in client.events(Lookup))


def test_a_name_with_one_dead_family_is_prompt_and_causes_no_churn(connect, kit, server):
    dns = kit.dns()
    dns.set("both.test", ["::1", "127.0.0.1"], ttl=600)
    client = connect(dns.target("both.test", server.port), outage_wait=None)
    assert client.post(wait_for_ready=False).attempt == 1
    with Load(client) as load:
        load.more(30)
    assert len(client.events(Dial)) <= 2
    load.assert_flawless(server)
    assert server.stats().connections == 1
    assert not client.events(Retrying)
    assert dns.count() <= 3


def test_answers_of_one_address_at_a_time_cost_one_connection_each(connect, kit):
    cluster = kit.cluster(4, in_process=True)
    cluster.dns.set(cluster.name, [member.host for member in cluster], per_answer=1)
    client = connect(cluster.target, dns_refresh=0.03)
    with Load(client) as load:
        wait_for(lambda: cluster.dns.count() >= 16 and all(member.stats().calls for member in cluster))
    load.assert_flawless(cluster)
    assert [member.stats().connections for member in cluster] == [1] * 4


def test_a_handshake_may_outlast_the_answer_that_named_its_address(connect, kit, server):
    dns, hosts = kit.dns(), [f"127.0.0.{number}" for number in range(2, 10)]
    port = kit.reserved_port().port
    for host in hosts:
        kit.relay(server.address, host=host, port=port, delay=0.15)
    dns.set("slow.test", hosts, per_answer=1)
    assert connect(dns.target("slow.test", port), dns_refresh=0.02).post(timeout=10).server == server.name


@pytest.mark.parametrize("trouble", [None, "late", "lost"])
def test_a_server_with_both_families_gets_one_connection(connect, kit, trouble):
    server, dns = kit.server(in_process=True, host="::"), kit.dns()
    dns.set("both.test", ["::1", "127.0.0.1"])
    if trouble == "late":
        dns.misbehave(delay=0.15, type="AAAA")
    client = connect(dns.target("both.test", server.port), dns_refresh=0.02).ready()
    if trouble == "lost":
        dns.misbehave(servfail=True, type="AAAA", times=MISSED_ANSWERS)
    with Load(client) as load:
        wait_for(lambda: dns.count() >= 10)
    assert not load.failures
    assert len({reply.connection for reply in load.replies}) == 1
    assert not client.events(Close)


def test_the_second_family_serves_while_the_first_does_not(connect, kit):
    server, dns = kit.server(in_process=True, host="::1"), kit.dns()
    kit.relay(server.address, host="127.0.0.2", port=server.port).black_hole()
    dns.set("both.test", ["127.0.0.2", "127.0.0.3", "::1"])
    assert connect(dns.target("both.test", server.port), connect_timeout=600).post().server == server.name


def test_localhost_is_both_loopback_addresses(connect, server):
    client = connect(f"localhost:{server.port}")
    client.post(wait_for_ready=False)
    assert set(client.snapshot().addresses) == {server.address, f"[::1]:{server.port}"}


def test_the_server_sees_the_name_and_not_the_address(connect, kit):
    dns = kit.dns()
    dns.set("orders.test", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        call = connect(dns.target("orders.test", port)).start("Post", timeout=10)
        with listener.accept()[0] as peer:
            peer.sendall(b"\0\0\0\4\0\0\0\0\0")  # an empty SETTINGS frame ends the handshake
            received = b""
            while b"slow.v1" not in received:
                received += peer.recv(65536)
            assert f"orders.test:{port}".encode() in received
            assert b"127.0.0.1" not in received
    with fails("UNAVAILABLE"):
        call.result()


@pytest.mark.parametrize(
    ("answer", "phrase"),
    [
        ([], "no address"),
        ("127.0.0.1:1", "not one string"),
        ([80], "80"),
        (["a b:1"], "a b:1"),
        (None, "None"),
    ],
)
def test_a_resolvers_bad_answer_is_named_in_the_error(connect, answer, phrase):
    with fails("UNAVAILABLE", "orders", "resolver", phrase):
        connect("orders:1", resolver=lambda: answer).get(wait_for_ready=False)


def test_a_resolver_that_raises_or_hangs_keeps_the_last_good_addresses(connect, server):
    asked, release = [], threading.Event()

    def resolver():
        asked.append(None)
        if len(asked) == 2:
            raise OSError("the registry is down")
        if len(asked) == 3:
            release.wait(20)
        return [server.address]

    client = connect("orders:1", resolver=resolver, dns_refresh=0.02).ready()
    wait_for(lambda: len(asked) == 3)
    wait_for(lambda: "the registry is down" in (client.snapshot().lookup_error or ""))
    assert client.post().attempt == 1
    release.set()
    wait_for(lambda: client.snapshot().lookup_error is None)
