"""Connections are made, replaced and closed without a call noticing."""

import time
from itertools import pairwise

import grpc
import pytest

from grpc_slow.testing import wait_for
from grpc_steady._balancer.dialing import REDIAL_IN_OUTAGE
from grpc_steady.events import Attempt, CallEnd, Close, Dial, Retrying
from tests.harness.clients import request
from tests.harness.helpers import NEVER, cancellable, fails, numbers, styles, wait_open, with_futures
from tests.harness.load import Load


def test_making_a_channel_starts_nothing(connect, kit, server):
    relay, asked = kit.relay(server.address), []
    client = connect("orders:1", resolver=lambda: asked.append(None) or [relay.address])
    connect(server).get()  # lets time pass
    assert (client.snapshot().state, asked, relay.connections) == (grpc.ChannelConnectivity.IDLE, [], 0)
    client.get()
    assert (client.snapshot().state, len(client.connections())) == (grpc.ChannelConnectivity.READY, 1)


@with_futures
def test_thirty_rotations_fail_no_call_and_cut_no_stream(connect, kit, server):
    relay = kit.relay(server.address, connect_delay=0.01)
    client = connect(relay, connection_lifetime=0.005).ready()
    stream = client.download(count=20, size=500_000)
    first = next(stream)
    with Load(client, delay=0.02) as load:
        wait_for(lambda: len(client.events(Close, reason="lifetime")) >= 30, 30)
    load.assert_flawless(server)
    assert not client.events(Retrying)
    assert numbers([first, *stream]) == list(range(20))
    assert server.stats().cancelled == 0
    wait_for(lambda: relay.open_connections <= 2)


def test_no_call_waits_for_the_handshake_of_a_replacement(connect, kit, server):
    relay = kit.relay(server.address)
    client = connect(relay, connection_lifetime=0.05, connect_timeout=NEVER).ready()
    relay.connect_delay = NEVER
    accepted = relay.connections
    wait_for(lambda: relay.connections > accepted)
    assert len({client.post(timeout=10).connection for _ in range(10)}) == 1
    assert client.connections("connecting")


def test_an_old_connection_stays_while_its_replacement_cannot_connect(connect, kit, server):
    relay = kit.relay(server.address)
    client = connect(relay, connection_lifetime=0.05).ready()
    relay.upstreams = (kit.reserved_port().address,)
    with Load(client) as load:
        wait_for(lambda: sum(dial.error is not None for dial in client.events(Dial)) >= 2)
        closed, relay.upstreams = len(client.events(Close)), (server.address,)
        wait_for(lambda: len(client.events(Close, reason="lifetime")) > closed)
    load.assert_flawless(server)


@pytest.mark.parametrize(("size", "rate"), [(10, 300), (3_000_000, 25)])
def test_a_servers_max_age_fails_no_write_and_repeats_none(connect, kit, size, rate):
    server = kit.server(in_process=True, max_connection_age=0.15)
    client = connect(server).ready()
    with Load(client, "Post", rate=rate, payload=bytes(size)) as load:
        wait_for(lambda: len(client.events(Close, reason="goaway")) >= 4)
    load.assert_flawless(server)
    assert not client.events(Close, reason="lost")


def test_a_server_that_is_back_is_used_again_after_redials_that_back_off(connect, kit, server):
    relay = kit.relay(kit.reserved_port().address)
    client = connect(relay, outage_wait=None, follow=True)
    write = client.start("Post", wait_for_ready=True, timeout=15)
    wait_for(lambda: len(client.events(Dial)) >= 5)
    relay.connect_delay, relay.upstreams = 0.3, (server.address,)
    assert write.result().attempt == 1
    wait_for(lambda: client.events(Dial, error=None))
    dials = client.events(Dial)
    pauses = [later.time - later.duration - earlier.time for earlier, later in pairwise(dials)]
    assert sum(pauses[:4]) > 0.2
    assert max(pauses) < REDIAL_IN_OUTAGE + 1
    assert dials[-1].duration >= 0.3


def test_channels_do_not_redial_in_step(connect, kit):
    down, options = kit.reserved_port(), [("grpc.initial_reconnect_backoff_ms", 600)]
    options.append(("grpc.max_reconnect_backoff_ms", 600))
    clients = [connect(down, options=options, outage_wait=None, follow=True) for _ in range(12)]
    for client in clients:
        with fails("UNAVAILABLE"):
            client.get()
    wait_for(lambda: all(len(client.events(Dial)) >= 2 for client in clients))
    dials = [client.events(Dial)[:2] for client in clients]
    # Without jitter no pause would be shorter than the backoff, however busy this machine is.
    assert min(second.time - second.duration - first.time for first, second in dials) < 0.55


def test_a_dial_that_takes_too_long_is_given_up_and_named(connect, kit, server):
    relay = kit.relay(server.address, connect_delay=NEVER)
    with fails("UNAVAILABLE", relay.address, "timed out"):
        connect(relay, connect_timeout=0.1).get(wait_for_ready=False)


@cancellable
def test_ten_slow_calls_run_at_once_under_a_limit_of_two_streams(connect, kit):
    server = kit.server(in_process=True, max_concurrent_streams=2)
    client = connect(server)
    calls = [client.start("Post", delay=NEVER) for _ in range(10)]
    wait_open(server, 10)
    assert client.get(timeout=10).attempt == 1
    for call in calls:
        call.cancel()


def test_one_connection_takes_ten_calls_in_five_rounds(connect, kit):
    server = kit.server(in_process=True, max_concurrent_streams=2)
    client = connect(server, max_connections_per_address=1).ready()
    started = time.monotonic()
    replies = [call.result() for call in [client.start("Post", delay=0.06) for _ in range(10)]]
    assert time.monotonic() - started >= 5 * 0.06
    assert len({reply.connection for reply in replies}) == 1


def test_long_streams_delay_no_unary_call_and_at_the_cap_deadlines_hold(connect, kit):
    server = kit.server(in_process=True, max_concurrent_streams=2)
    client = connect(server, max_connections_per_address=2)
    streams = [client.download(delay=NEVER) for _ in range(2)]
    wait_open(server, 2)
    assert client.get(timeout=10).attempt == 1
    streams += [client.download(delay=NEVER) for _ in range(2)]
    wait_open(server, 4)
    with fails("DEADLINE_EXCEEDED"):
        client.post(id="queued", timeout=0.1)
    for stream in streams:
        stream.cancel()
    client.get()
    assert server.runs("queued") == 0


def test_an_idle_connection_is_closed_and_the_next_call_dials_again(connect, kit, server):
    relay = kit.relay(server.address)
    client = connect(relay, idle_timeout=0.1)
    client.post(delay=0.3)
    assert server.stats().cancelled == 0
    wait_for(lambda: not relay.open_connections and client.snapshot().state is grpc.ChannelConnectivity.IDLE)
    wait_for(lambda: client.events(Close, reason="idle", open_calls=0))
    assert client.post(wait_for_ready=False).attempt == 1


def test_a_write_after_a_relay_forgot_the_idle_flow_runs_once(connect, kit, server):
    relay = kit.relay(server.address)
    client = connect(relay, idle_timeout=0.1)
    client.get()
    relay.forget()
    time.sleep(0.11)  # idle for long enough, but perhaps not yet noticed by a timer
    client.post(id="write", timeout=10)
    assert server.runs("write") == 1


def test_a_silent_stream_does_not_vouch_for_a_forgotten_flow(connect, kit, server):
    relay = kit.relay(server.address)
    client = connect(relay, idle_timeout=0.1)
    stream = client.download(pace={"stall_after": 1})
    next(stream)
    relay.forget()
    time.sleep(0.11)
    assert client.post(timeout=5).attempt == 1
    assert stream.cancel()


@styles("aio")
def test_idleness_is_judged_when_a_call_arrives_after_the_loop_stood_still(connect, kit, server):
    relay = kit.relay(server.address)
    client = connect(relay, idle_timeout=0.1)

    async def write_after_a_pause():
        await client.stub.Get(request("Get"))
        relay.forget()
        time.sleep(0.15)  # stops the loop, as a paused process does
        await client.stub.Post(request("Post", id="write"), timeout=10)

    client.run(write_after_a_pause())
    assert server.runs("write") == 1


@pytest.mark.parametrize("manner", [{"single_bytes": True}, {"coalesce": 0.01}])
def test_calls_do_not_depend_on_how_bytes_are_grouped(connect, kit, server, manner):
    client = connect(kit.relay(server.address, **manner), follow=True)
    assert client.get(failure={"fail_first": 1}).attempt == 2
    assert [attempt.code.name for attempt in client.events(Attempt)] == ["UNAVAILABLE", "OK"]
    assert len(client.events(CallEnd)) == 1
