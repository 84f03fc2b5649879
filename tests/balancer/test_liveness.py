"""A backend that is frozen, failing or not serving leaves the rotation and returns. A busy one stays."""

import threading

import pytest
from grpc_health.v1 import health, health_pb2

from grpc_slow.testing import wait_for
from grpc_slow.v1.slow_pb2 import Reply
from grpc_steady import Heartbeat, Hedge
from grpc_steady.events import Attempt, Close, Dial, Eject, Restore
from tests.harness.helpers import NEVER, everywhere, fails, reach, shares, wait_open, with_futures
from tests.harness.load import Load

HEARTBEAT = Heartbeat(timeout=0.3)


def state_of(client, backend):
    return [each.state for each in client.connections() if each.address == backend.address]


def test_a_frozen_backend_leaves_the_rotation_and_returns(connect, kit, servers):
    frozen = kit.server(name="frozen")
    client = connect([frozen, *servers(2)], heartbeat=HEARTBEAT).ready(3)
    shares(client, 15, "Post")
    frozen.freeze()
    with Load(client, "Post", rate=50) as load:
        wait_for(lambda: client.events(Eject, address=frozen.address, reason="unresponsive"))
        assert frozen.name not in shares(client, 10, "Post")
        frozen.thaw()
    # Being out only steers new calls: those that it held were not cut.
    assert not load.failures
    assert 1 <= len(frozen.run_counts()) <= 3
    reach(client, frozen)


@with_futures
def test_hedged_reads_do_not_notice_a_frozen_backend(connect, kit, servers):
    good, hidden = servers(2)
    relay = kit.relay(hidden.address)
    client = connect([relay, good], methods=everywhere(hedge=Hedge()), heartbeat=HEARTBEAT).ready(2)
    relay.black_hole()
    with Load(client, "Get") as load:
        wait_for(lambda: client.events(Eject, address=relay.address))
    assert not load.failures


@with_futures
def test_reads_follow_dns_when_the_only_backend_freezes(connect, kit, servers):
    old, new = servers(2)
    relay = kit.relay(old.address)
    listed = [relay.address]
    client = connect(
        "orders:1", resolver=listed.copy, dns_refresh=600, methods=everywhere(hedge=Hedge())
    ).ready()
    shares(client, 12)
    relay.black_hole()
    listed[0] = new.address
    with Load(client, "Get") as load:
        load.more(20)
    assert not load.failures
    assert {reply.server for reply in load.replies} == {new.name}


def test_one_frozen_server_behind_a_shared_address_is_left_alone(connect, kit, servers):
    hidden, *others = servers(3)
    inner = kit.relay(hidden.address)
    balancer = kit.relay(inner.address, *(server.address for server in others))
    client = connect(balancer, connections_per_address=3, heartbeat=HEARTBEAT).ready(3)
    shares(client, 15, "Post")
    inner.black_hole()
    with Load(client, "Post", rate=50) as load:
        wait_for(lambda: client.events(Eject, reason="unresponsive"))
        load.more(10)
        inner.heal()
    load.assert_flawless(hidden, *others)
    assert 1 <= len(hidden.run_counts()) <= 3


def test_a_flow_that_was_silently_dropped_is_replaced(connect, kit, server):
    relay = kit.relay(server.address)
    client = connect(relay, heartbeat=HEARTBEAT).ready()
    shares(client, 3, "Post")
    relay.forget()
    with fails("DEADLINE_EXCEEDED"):
        client.post(timeout=0.1)
    wait_for(lambda: client.events(Close, reason="unresponsive"))
    assert client.post().attempt == 1


def test_a_failing_backend_is_taken_out_and_tested_by_reads_alone(connect, servers):
    bad, good = servers(2)
    bad.set_faults(status="UNAVAILABLE")
    client = connect([bad, good], methods=everywhere(), follow=True).ready(2)
    wait_for(lambda: client.get() and client.events(Eject, address=bad.address, reason="failing"))
    # Through the first pause and a failed trial, writes stay away.
    calls = bad.stats().calls
    wait_for(lambda: client.post() and client.get() and bad.stats().calls > calls)
    assert not client.events(Restore)
    assert not client.events(Attempt, method="slow.v1.Slow/Post", address=bad.address)


def test_a_new_connection_to_a_failing_backend_is_still_out(connect, servers):
    bad, good = servers(2)
    bad.set_faults(status="UNAVAILABLE")
    client = connect([bad, good], methods=everywhere(), connection_lifetime=0.1).ready(2)
    wait_for(lambda: client.get() and client.events(Eject))
    dials = len(client.events(Dial, address=bad.address))
    wait_for(lambda: len(client.events(Dial, address=bad.address)) > dials)
    assert shares(client, 10, "Post") == {good.name: 10}


def test_a_failing_backend_that_recovers_is_let_back_in(connect, servers):
    bad, good = servers(2)
    bad.set_faults(status="UNAVAILABLE")
    client = connect([bad, good], methods=everywhere()).ready(2)
    wait_for(lambda: client.get() and client.events(Eject))
    bad.set_faults()
    wait_for(lambda: client.get() and client.events(Restore, address=bad.address))
    wait_for(lambda: client.post().server == bad.name)


@pytest.mark.parametrize("code", ["NOT_FOUND", "RESOURCE_EXHAUSTED"])
def test_errors_about_the_request_or_the_load_take_nobody_out(connect, servers, code):
    picky, other = servers(2)
    picky.set_faults(status=code)
    client = connect([picky, other], balance="round_robin").ready(2)
    for _ in range(10):
        with fails(code):
            shares(client, 100)
    assert not client.events(Eject)


def test_a_server_whose_threads_are_all_busy_is_not_taken_out(connect, scripted):
    release = threading.Event()
    busy = scripted(workers=1, Post=lambda request, context: release.wait(10) and Reply())
    client = connect(busy, heartbeat=HEARTBEAT).ready()
    calls = [client.start("Post") for _ in range(3)]
    with fails("DEADLINE_EXCEEDED"):
        client.post(timeout=0.7)
    release.set()
    assert [call.result() for call in calls] == [Reply()] * 3
    assert not client.events(Eject)


def test_saturated_backends_all_stay_in(connect, servers):
    backends = servers(2, no_admission=True, workers=1, delay=0.03)
    client = connect(backends, heartbeat=HEARTBEAT).ready(2)
    with Load(client, rate=200, timeout=0.15) as load:
        load.more(80)
    assert {code.name for _, code, _ in load.failures} == {"DEADLINE_EXCEEDED"}
    assert not client.events(Eject)
    assert all(server.stats().calls > 10 for server in backends)


def test_a_connection_at_its_stream_limit_is_not_taken_out(connect, kit):
    server = kit.server(in_process=True, max_concurrent_streams=1)
    client = connect(server, max_connections_per_address=1, heartbeat=Heartbeat(timeout=0.1)).ready()
    stream = client.download(delay=NEVER)
    wait_open(server, 1)
    with fails("DEADLINE_EXCEEDED"):
        client.post(timeout=0.5)
    stream.cancel()
    assert not client.events(Eject)


def test_when_every_connection_is_out_calls_still_go_to_them(connect, kit, server):
    relay = kit.relay(server.address)
    client = connect(relay, heartbeat=Heartbeat(timeout=0.05), outage_wait=None).ready()
    relay.black_hole()
    first = client.start("Post")
    wait_for(lambda: client.events(Eject))
    second = client.start("Post", wait_for_ready=False)
    wait_for(lambda: client.open_calls() == 2)
    relay.heal()
    assert first.result().attempt == second.result().attempt == 1


def test_a_backend_that_is_not_serving_gets_no_new_calls(connect, scripted):
    healths = {name: health.HealthServicer() for name in "ab"}
    for servicer in healths.values():
        servicer.set("orders", health_pb2.HealthCheckResponse.SERVING)
    a, b = (scripted(health=healths[name], Post=lambda *_, name=name: Reply(server=name)) for name in "ab")
    client = connect([a, b], health_service="orders").ready(2)
    healths["a"].set("orders", health_pb2.HealthCheckResponse.NOT_SERVING)
    wait_for(lambda: state_of(client, a) == ["not serving"])
    assert shares(client, 6, "Post") == {"b": 6}
    healths["b"].set("orders", health_pb2.HealthCheckResponse.NOT_SERVING)
    wait_for(lambda: state_of(client, b) == ["not serving"])
    with fails("UNAVAILABLE", a.address, "unhealthy"):
        client.post(wait_for_ready=False)
    healths["a"].set("orders", health_pb2.HealthCheckResponse.SERVING)
    assert client.post(wait_for_ready=True).server == "a"


def test_a_server_without_a_health_service_is_still_used(connect, scripted):
    backend = scripted(Post=lambda request, context: Reply(server="plain"))
    assert connect(backend, health_service="orders").post().server == "plain"


def test_following_health_fails_no_call_and_does_not_delay_a_shutdown(connect, servers):
    leaving, staying = servers(2, drain_notice=0.1, drain_grace=NEVER)
    client = connect([leaving, staying], health_service="").ready(2)
    with Load(client, delay=0.02) as load:
        leaving.drain(wait=False)
        wait_for(lambda: not leaving.running)
    load.assert_flawless(leaving, staying)


def test_first_moves_on_from_a_frozen_backend(connect, kit, servers):
    hidden, second = servers(2)
    relay = kit.relay(hidden.address)
    client = connect([relay, second], balance="first", heartbeat=HEARTBEAT)
    reach(client, hidden)
    relay.black_hole()
    held = client.start("Post")
    wait_for(lambda: client.events(Eject) and state_of(client, second) == ["ready"])
    assert client.post().server == second.name
    relay.heal()
    assert held.result().server == hidden.name
    assert shares(client, 5) == {second.name: 5}
