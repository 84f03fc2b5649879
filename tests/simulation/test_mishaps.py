"""Rare sequences that would repeat a write, keep callers waiting, or burn a core."""

from dataclasses import replace
from unittest.mock import patch

import pytest
from grpc import StatusCode

from grpc_steady import Hedge, Keepalive, Method, Policy, events
from grpc_steady._call.call import Call
from grpc_steady._support.status import Status
from tests.simulation.world import CUT, World

PLAIN = Policy(methods={"*/Read": Method(idempotent=True)})
HEDGED = Policy(methods={"*/Read": Method(idempotent=True, hedge=Hedge())})
LONG = 1000


def connected(policy, backends=1):
    """Only the first backend is listed. Returns the world and its one channel."""
    world = World(policy, backends)
    world.listed = world.backends[:1]
    world.call()
    world.run(1)
    (channel,) = world.channels
    return world, channel


def fail_redial(channel):
    """After a GOAWAY, grpcio dials again by itself and is refused."""
    channel.drop(cut=False)
    channel.drop(cut=False)


@pytest.mark.parametrize("retired_for", ["unlisted", "lifetime"])
def test_a_failed_pick_relayed_over_a_retired_connection_repeats_no_write(retired_for):
    world, channel = connected(replace(PLAIN, connection_lifetime=30), backends=2)
    channel.backend.latency = LONG
    write = world.call("Write", timeout=LONG)
    world.listed = world.backends[1:] if retired_for == "unlisted" else world.backends
    world.run(40)
    assert world.seen(events.Close)[0].reason == retired_for
    fail_redial(channel)
    world.run(1)
    write.current.raw.end(channel.failed_pick())
    world.run(1)
    assert write.runs == 1
    assert write.code is StatusCode.UNAVAILABLE


def test_queued_writes_whose_picks_fail_in_a_long_burst_all_move_on_but_a_straggler_does_not():
    world, channel = connected(replace(PLAIN, heartbeat=None))
    with patch.object(channel.backend, "after"):  # they never arrive
        *burst, straggler = (world.call("Write", timeout=LONG) for _ in range(6))
    world.run(1)
    fail_redial(channel)
    for write in burst:
        write.current.raw.end(channel.failed_pick())
        world.run(0.06)
    world.run(1)
    straggler.current.raw.end(channel.failed_pick())
    world.run(1)
    assert {write.code for write in burst} == {StatusCode.OK}
    assert straggler.code is StatusCode.UNAVAILABLE


def test_a_write_does_not_follow_a_call_that_heard_of_the_break_before_the_channel_did():
    world, channel = connected(PLAIN)
    world.call("Write").current.raw.end(CUT)
    world.run(0)
    write = world.call("Write")
    world.run(1)
    assert write.code is StatusCode.OK
    assert write.current.connection.channel is not channel


def test_a_server_that_relays_the_words_of_a_break_cannot_make_us_redial_without_end():
    world, _ = connected(PLAIN)
    for _ in range(100):
        world.call("Write").current.raw.end(CUT)
        world.run(0.05)
    assert len(world.channels) <= 6


@pytest.mark.parametrize("wait_for_ready", [None, False])
def test_calls_wait_for_a_slow_redial_as_they_do_on_grpcio(wait_for_ready):
    world, channel = connected(PLAIN)
    channel.backend.handshake = 15
    channel.backend.go_away()
    call = world.call(timeout=30, wait_for_ready=wait_for_ready)
    world.run(16)
    assert call.code is StatusCode.OK


def test_an_outage_goes_on_while_a_name_moves_from_one_black_hole_to_the_next():
    world, channel = connected(PLAIN, backends=6)
    for backend in world.backends:
        backend.become("frozen")
    channel.drop(cut=True)
    first = world.call(timeout=60)
    world.run(PLAIN.connect_timeout + PLAIN.outage_wait + 0.1)
    assert first.code is StatusCode.UNAVAILABLE
    for backend in world.backends[1:]:
        world.listed = [backend]
        call = world.call(timeout=30)
        world.run(5)
        assert call.ended - call.started <= 1.01


def test_a_quick_redial_after_a_goaway_fails_not_even_a_call_that_will_not_wait():
    world, channel = connected(PLAIN)
    channel.backend.go_away()
    call = world.call(wait_for_ready=False)
    world.run(1)
    assert call.code is StatusCode.OK


def stream_across_a_goaway():
    world, channel = connected(PLAIN)
    with patch.object(channel.backend, "after"):  # it is never answered
        stream = world.call("Watch", timeout=None, kind="unary_stream")
    world.run(1)
    channel.backend.go_away()
    return world, stream


def test_timers_run_for_as_long_as_a_stream_is_open_on_a_resting_channel():
    """A sync stream that is dropped is cancelled by the timer thread."""
    world, stream = stream_across_a_goaway()
    world.run(250)
    assert not world.core.balancer.pool.active
    assert world.has_timers
    stream.cancel()
    world.run(1)
    assert not world.has_timers
    assert all(channel.closed for channel in world.channels)


def test_an_open_stream_does_not_keep_an_old_outage_alive():
    world, stream = stream_across_a_goaway()
    world.backends[0].become("draining")
    refused = world.call(timeout=30)
    world.run(250)
    assert refused.code is StatusCode.UNAVAILABLE
    world.backends[0].become("up")
    call = world.call()
    world.run(1)
    assert call.code is StatusCode.OK
    assert not stream.done


def test_a_hedged_call_with_nowhere_to_go_from_a_retired_connection_does_not_spin():
    world, channel = connected(HEDGED)
    channel.backend.become("frozen")
    stuck = world.call(timeout=30)
    world.run(0.5)
    stuck.current.connection.overdue_at = world.time + 0.05
    channel.drop(cut=False)
    maintenance = world.core.maintenance
    with patch.object(maintenance, "run", wraps=maintenance.run) as run:
        world.core.state()
        world.run(2)
    assert not stuck.done
    assert run.call_count < 200


def test_stuck_calls_are_left_alone_while_there_is_no_better_connection():
    world, channel = connected(HEDGED)
    channel.backend.become("frozen")
    stuck = world.call(timeout=30)
    with patch.object(Call, "hedge_off_silence") as hedge:
        world.run(5)
    assert stuck.current.connection.silence
    assert hedge.call_count == 0


def test_in_an_outage_spare_addresses_are_tried_at_a_falling_rate():
    world = World(replace(PLAIN, max_addresses=2), backends=8)
    for backend in world.backends:
        backend.become("down")
    world.load(1, 30)
    assert len({channel.backend for channel in world.channels}) == 8
    before = len(world.channels)
    world.load(1, 60)
    assert len(world.channels) - before < 3 * 60


@pytest.mark.parametrize("response_is_waiting", [True, False])
@pytest.mark.parametrize("held_up", [0.505, 0.8])
def test_silence_while_the_process_was_held_up_gets_one_more_look(response_is_waiting, held_up):
    world, channel = connected(Policy(methods={"*": Method(message_timeout=0.5)}))
    channel.backend.latency = LONG
    stream = world.call("Watch", timeout=None, kind="unary_stream")
    stream.reading_since = world.time
    world.pause(held_up)
    world.run(0)
    if response_is_waiting:
        assert stream.accept(stream.current, b"")
    world.run(0.1)
    assert stream.done != response_is_waiting


@pytest.mark.parametrize(("lost_after", "slowed"), [(0, True), (0.01, True), (5, False)])
def test_too_many_pings_is_believed_only_if_the_connection_then_ends(lost_after, slowed):
    world, channel = connected(replace(PLAIN, keepalive=Keepalive(interval=10), heartbeat=None))
    channel.backend.latency = LONG
    write = world.call("Write", timeout=LONG)
    world.run(1)
    if not lost_after:
        channel.drop(cut=False)
    write.current.raw.end(Status(StatusCode.UNAVAILABLE, "Too many pings"))
    if lost_after:
        world.run(lost_after)
        channel.drop(cut=False)
    world.run(1)
    assert len(world.seen(events.KeepaliveSlowed)) == slowed
    assert (dict(world.channels[-1].options)["grpc.keepalive_time_ms"] > 10_000) == slowed
