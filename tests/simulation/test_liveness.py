"""A dead server's calls end, a busy one's do not, and finding out costs little."""

from dataclasses import replace

import pytest
from grpc import ChannelConnectivity, StatusCode

from grpc_steady import Keepalive, Method, Policy, events
from grpc_steady._policy.options import settle
from tests.simulation.test_steering import failed
from tests.simulation.world import Backend, World, after

PLAIN = Policy(methods={"*/Read": Method(idempotent=True), "*/Count": Method(resume=after)})
LONG = 1000


def warm(policy=PLAIN, backends=1):
    world = World(policy, backends)
    world.load(100, 100, ("Read", "Write"))
    world.run(0.1)
    return world


@pytest.mark.parametrize("kind", ["unary_unary", "unary_stream"])
@pytest.mark.parametrize("timeout", [5, 20])
def test_a_call_on_a_dead_peer_ends_after_the_keepalive_timeout(kind, timeout):
    world = warm(replace(PLAIN, keepalive=Keepalive(timeout=timeout)))
    world.backends[0].become("frozen")
    write = world.call("Write", timeout=None, kind=kind)
    world.run(60)
    assert timeout <= write.ended - write.started < timeout + 2
    assert (write.code, write.attempts) == (StatusCode.UNAVAILABLE, 1)
    assert "stopped answering" in write.failure.details


def test_a_read_on_a_dead_peer_goes_on_elsewhere():
    world = warm(backends=2)
    world.backends[0].become("frozen")
    reads = [world.call(timeout=None) for _ in range(4)]
    world.run(25)
    assert {read.code for read in reads} == {StatusCode.OK}
    assert max(read.attempts for read in reads) == 2


def test_a_peer_that_dies_after_its_connection_was_renewed_is_found_too():
    world = warm(replace(PLAIN, connection_lifetime=30))
    world.backends[0].latency = LONG
    write = world.call("Write", timeout=None)
    world.run(50)
    assert write.current.connection.ended_for == "lifetime"
    world.backends[0].become("frozen")
    world.run(35)
    assert write.code is StatusCode.UNAVAILABLE


def test_one_that_dies_under_a_long_call_after_it_answered_others_is_found_too():
    world = warm()
    world.delay = lambda backend, method: LONG if method.endswith("Write") else 0.005
    write = world.call("Write", timeout=None)
    world.load(100, 10)
    world.backends[0].become("frozen")
    world.run(35)
    assert write.code is StatusCode.UNAVAILABLE


@pytest.mark.parametrize(
    "case", ["busy", "paused for 15 s", "we are paused", "refuses dials", "leaves", "no keepalive", "options"]
)
def test_a_healthy_call_is_never_cut(case):
    world = warm(replace(PLAIN, keepalive=None) if case == "no keepalive" else PLAIN, backends=2)
    if case == "options":  # grpcio waits a minute for a ping, whatever this says
        world.core.reconfigure(settle(PLAIN, [("grpc.keepalive_timeout_ms", 1000)]))
        world.run(1)
    world.delay = lambda backend, method: 100
    write = world.call("Write", timeout=None)
    world.run(0.001)
    backend = write.backend
    if case in ("paused for 15 s", "no keepalive", "options"):
        backend.become("frozen")
        world.run(15 if case == "paused for 15 s" else 50)
        backend.become("up")
    elif case == "we are paused":
        backend.handshake = 0.5
        world.run(0.3)
        backend.become("frozen")
        world.pause(60)
        world.run(0.1)
        backend.become("up")
    elif case == "refuses dials":
        backend.mode = "down"
    elif case == "leaves":
        backend.handshake = LONG
        backend.go_away()
    world.run(200)
    assert (write.code, write.attempts) == (StatusCode.OK, 1)


def test_a_stream_that_flows_vouches_for_a_server_that_shakes_no_hands():
    world = warm()
    world.backends[0].latency, world.backends[0].handshake = 0.5, LONG
    world.delay = lambda backend, method: 50
    stream = world.call("Feed", timeout=None, kind="unary_stream", request=b"0-120")
    world.run(1)
    write = world.call("Write", timeout=None)
    world.run(70)
    assert write.code is stream.code is StatusCode.OK


def test_a_stream_that_can_resume_leaves_as_soon_as_its_connection_is_out():
    world = warm(backends=2)
    stream = world.call("Count", timeout=None, kind="unary_stream", request=b"0-100")
    world.run(0.1)
    stream.backend.become("frozen")
    world.load(50, 100)
    assert (stream.code, stream.received) == (StatusCode.OK, list(range(100)))
    assert stream.ended - stream.started < 2


def test_a_quiet_stream_resumes_through_any_number_of_breaks():
    world = warm(Policy(methods={"*": Method(resume=lambda request, last: b"quiet")}))
    world.backends[0].latency = LONG
    stream = world.call("Count", timeout=None, kind="unary_stream", request=b"0-2")
    world.run(1)
    for _ in range(30):
        stream.current.connection.channel.drop(cut=True)
        world.run(5)
    assert (stream.done, stream.attempts) == (False, 31)


def test_a_busy_server_keeps_its_connection():
    world = warm()
    world.delay = lambda backend, method: 5
    calls = world.load(10, 40, ("Write",), timeout=10)
    world.run(10)
    assert {call.current.connection.number for call in calls} == {1}
    assert not world.seen(events.Eject)


def test_a_call_or_two_that_time_out_do_not_cost_the_connection():
    world = warm()
    world.delay = lambda backend, method: LONG
    world.load(0.5, 2, ("Write",))
    world.run(30)
    assert len(world.seen(events.Dial)) == 1


def test_false_alarms_draw_spare_dials_at_a_bounded_rate():
    world = warm(backends=6)
    world.delay = lambda backend, method: 0.3 if world.random.random() < 0.05 else 0.005
    world.load(50, 5000)
    assert 10 < world.spare_dials <= 5 + 100 / 5 + 1


def test_a_long_call_draws_one_every_ten_seconds():
    world = warm()
    world.delay = lambda backend, method: 200
    world.call("Write", timeout=None)
    world.run(201)
    assert 15 < world.spare_dials < 25


def test_a_long_call_counts_as_one_call_once_its_server_has_shaken_hands():
    world = warm(backends=2)
    world.delay = lambda backend, method: LONG if method.endswith("Write") else 0.005
    world.call("Write", timeout=None)
    world.run(0.5)
    for _ in range(5):
        world.call()
    assert [each.open_calls for each in world.core.snapshot().connections] == [3, 3]


@pytest.mark.parametrize("server", ["up", "down"])
def test_an_idle_channel_is_neither_polled_nor_redialled(server):
    world = warm(replace(PLAIN, dns_refresh=None), backends=3)
    for backend in world.backends:
        backend.become(server)
    world.run(3)
    polls, dials = world.polls, len(world.channels)
    world.run(60)
    assert (world.polls, len(world.channels)) == (polls, dials)


def test_a_channel_that_someone_watches_notices_a_loss_without_a_call():
    world, states = warm(), []
    world.core.on_state, world.core.state_watchers = lambda: states.append(world.core.state()), [None]
    world.core.state()
    world.run(5)
    world.backends[0].become("down")
    world.run(1)
    assert states[-1] is ChannelConnectivity.TRANSIENT_FAILURE


def test_a_draining_server_is_left_alone_until_it_has_stopped():
    world = warm()
    world.backends[0].become("draining")
    writes = world.load(100, 150, ("Write",), timeout=10)
    assert len(world.channels) == 3
    world.backends[0].become("down")
    world.backends[0].become("up")
    world.run(0.3)
    assert {(write.code, write.runs) for write in writes} == {(StatusCode.OK, 1)}


def test_a_spare_dial_that_times_out_is_no_sign_of_life():
    world = warm(replace(PLAIN, connect_timeout=1), backends=1)
    world.backends[0].become("frozen")
    call = world.call("Write", None)
    dial = world.open_channel

    def dial_for_a_second(*arguments):
        channel = dial(*arguments)
        world.call_later(1, lambda: channel.drop(cut=False))
        return channel

    world.open_channel = dial_for_a_second
    world.run(22)
    assert call.ended is not None
    assert call.code is StatusCode.UNAVAILABLE


def lose_the_first_connections_peer(world):
    """New dials to its address still get through."""
    channel = world.channels[0]
    channel.backend = Backend(world, channel.backend.address, 0.005)
    channel.backend.channels.append(channel)
    channel.backend.become("frozen")


def test_behind_a_shared_address_a_spare_dial_does_not_vouch_for_a_silent_connection():
    world = warm(replace(PLAIN, connections_per_address=3), backends=1)
    lose_the_first_connections_peer(world)
    calls = world.load(10, 60, ("Write",), timeout=3)
    world.run(3)
    assert len(failed(calls)) == 1
    assert [close.reason for close in world.seen(events.Close)] == ["unresponsive"]


@pytest.mark.parametrize("timeout", [2, 8])
def test_a_peer_that_vanishes_is_replaced_at_three_quarters_of_the_timeout(timeout):
    world = warm(PLAIN, backends=1)
    lose_the_first_connections_peer(world)
    calls = world.load(50, 50 * timeout, ("Write",), timeout=timeout)
    world.run(timeout)
    assert failed(calls)[-1].started - calls[0].started == pytest.approx(0.75 * timeout, abs=0.05)
