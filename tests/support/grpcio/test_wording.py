"""The error texts that grpcio_internals reads."""

import grpc
import pytest
from grpc import ChannelConnectivity, StatusCode

from grpc_slow.testing import wait_for
from grpc_steady import Keepalive, Policy
from grpc_steady._resolver.address import literal_target
from grpc_steady._support import grpcio_internals as internals
from grpc_steady._support import wire
from tests.conformance.peer import METHOD, PATIENCE, failing, hang
from tests.support.grpcio.plain import call, failure, not_serving, our_options, state

BALANCERS = pytest.mark.parametrize(
    "policy", [Policy(), Policy(health_service="")], ids=["pick_first", "round_robin"]
)


@BALANCERS
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_failed_pick_names_the_address_and_the_cause(kit, dial, policy, host):
    try:
        address = kit.reserved_port(host).address
    except OSError:
        pytest.skip(f"this system has no {host}")
    channel = dial(literal_target(address), *our_options(policy))
    status = failure(channel)
    assert internals.is_failed_pick(status, address)
    assert not internals.is_failed_pick(status, address[:-1])
    assert state(channel) is ChannelConnectivity.TRANSIENT_FAILURE
    assert "refused" in internals.dial_error(status).lower()
    assert "last error" not in internals.dial_error(status)
    assert not internals.is_transport_failure(status)


@BALANCERS
async def test_aio_words_a_failed_pick_the_same(refusing, policy):
    async with grpc.aio.insecure_channel(literal_target(refusing), our_options(policy)) as channel:
        raw = channel.unary_unary(METHOD)(b"")
        await raw.code()
        assert internals.is_failed_pick(internals.aio_status(raw), refusing)


def test_a_server_can_relay_a_failed_pick_but_the_channel_stays_ready(dial, peer, refusing):
    peer.behaviour = failing(StatusCode.UNAVAILABLE, failure(dial(literal_target(refusing))).details)
    channel = dial(peer.address)
    assert internals.is_failed_pick(failure(channel), refusing)
    assert state(channel) is ChannelConnectivity.READY


def test_a_backend_that_is_not_serving(dial, peers, refusing):
    options = our_options(Policy(health_service=""))
    channel = dial(literal_target(peers(handlers=[not_serving()]).address), *options)
    assert internals.is_not_serving(failure(channel, method=wire.HEARTBEAT_METHOD))
    assert state(channel) is ChannelConnectivity.TRANSIENT_FAILURE
    assert not internals.is_not_serving(failure(dial(literal_target(refusing), *options)))


@pytest.mark.parametrize("how", ["reset", "stop"])
def test_a_connection_lost_under_a_call(kit, dial, peer, how):
    peer.behaviour, relay = hang, kit.relay(peer.address)
    channel = dial(literal_target(relay.address), *our_options())
    future = channel.unary_unary(METHOD).future(b"", PATIENCE)
    peer.wait_for_calls()
    relay.reset() if how == "reset" else peer.stop()
    assert future.code() is StatusCode.UNAVAILABLE
    status = internals.sync_status(future)
    assert internals.is_transport_failure(status)
    assert not internals.is_failed_pick(status, relay.address)
    assert not internals.is_too_many_pings(status)
    wait_for(lambda: state(channel) is ChannelConnectivity.IDLE)


def test_a_ping_that_is_not_answered(kit, dial, peer):
    """Without grpc.http2.ping_timeout_ms this would take a minute."""
    peer.behaviour, relay = hang, kit.relay(peer.address)
    policy = Policy(keepalive=Keepalive(timeout=0.3))
    channel = dial(relay.address, *our_options(policy, [("grpc.http2.bdp_probe", 0)], ping_interval=0.3))
    future = channel.unary_unary(METHOD).future(b"", PATIENCE)
    peer.wait_for_calls()
    relay.black_hole()
    assert future.code() is StatusCode.UNAVAILABLE
    assert internals.is_transport_failure(internals.sync_status(future))


def test_too_many_pings(dial, peers):
    peer = peers(options=[("grpc.http2.max_ping_strikes", 1)])
    peer.behaviour = hang
    channel = dial(peer.address, *our_options(ping_interval=0.01))
    assert internals.is_too_many_pings(failure(channel))
    # The call can end a moment before the channel learns why.
    wait_for(lambda: state(channel) is not ChannelConnectivity.READY)


def test_a_servers_own_unavailable_is_none_of_these(dial, peer):
    channel = dial(peer.address)
    assert call(channel) == b"x"
    peer.behaviour = failing(StatusCode.UNAVAILABLE)
    status = failure(channel)
    assert not internals.is_failed_pick(status, peer.address)
    assert not internals.is_transport_failure(status)
    assert not internals.is_not_serving(status)


def test_a_call_on_a_lost_connection_redials_and_fails_its_pick(kit, dial, peer, refusing):
    relay = kit.relay(peer.address)
    channel = dial(literal_target(relay.address), *our_options())
    call(channel)
    relay.upstreams = [refusing]
    relay.reset()
    wait_for(lambda: state(channel) is ChannelConnectivity.IDLE)
    assert internals.is_failed_pick(failure(channel), relay.address)
    assert state(channel) is ChannelConnectivity.TRANSIENT_FAILURE
