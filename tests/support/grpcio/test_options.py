"""What grpcio does with the options that policy/options.py reads and writes."""

import grpc
import pytest
from grpc import ChannelConnectivity, StatusCode

from grpc_slow.testing import wait_for
from grpc_steady import Policy
from grpc_steady._resolver.address import literal_target
from grpc_steady._support import wire
from tests.conformance.configs import RETRY, config, for_all_methods
from tests.conformance.peer import METHOD, PATIENCE, failing, hang, tls
from tests.support.grpcio.plain import NONCE, call, failure, not_serving, our_options, state

RECEIVE = "grpc.max_receive_message_length"
HEALTH = {"healthCheckConfig": {"serviceName": ""}}


def test_of_two_equal_keys_the_first_wins(dial, peer):
    assert call(dial(peer.address, (RECEIVE, 100), (RECEIVE, 1)), b"xx") == b"xx"
    channel = dial(peer.address, (RECEIVE, 1), (RECEIVE, 100))
    assert failure(channel, b"xx").code is StatusCode.RESOURCE_EXHAUSTED


def test_a_float_is_ignored(dial, peer):
    assert call(dial(peer.address, (RECEIVE, 1.0)), b"xx") == b"xx"


def test_user_agents_are_joined(dial, peer):
    agents = [("grpc.primary_user_agent", "first/1"), ("grpc.secondary_user_agent", "second/2")]
    call(dial(peer.address, *our_options(options=agents)))
    agent = dict(peer.calls[0].metadata)["user-agent"]
    assert {"first/1", "second/2"} < set(agent.split())
    assert wire.nonce_in(agent) == NONCE


@pytest.mark.parametrize(("options", "connections"), [([], 1), (our_options(), 2)], ids=["default", "ours"])
def test_equal_channels_share_a_connection_unless_told_not_to(peer, options, connections):
    with grpc.insecure_channel(peer.address, options) as one:
        call(one)
        with grpc.insecure_channel(peer.address, options) as other:
            call(other)
    assert len({seen.connection for seen in peer.calls}) == connections


@pytest.mark.parametrize("health_service", [None, ""])
def test_connections_scale_at_a_stream_limit_and_past_grpcios_own_cap(dial, peers, health_service):
    peer = peers(options=[("grpc.max_concurrent_streams", 1)])
    peer.behaviour = lambda requests, context: (
        context.abort(StatusCode.UNIMPLEMENTED, "") if next(requests) != b"x" else hang(requests, context)
    )
    policy = Policy(max_connections_per_address=12, health_service=health_service)
    channel = dial(literal_target(peer.address), *our_options(policy))
    futures = [channel.unary_unary(METHOD).future(b"x") for _ in range(13)]
    wait_for(lambda: sum(seen.method == METHOD for seen in peer.calls) == 12)
    assert len({seen.connection for seen in peer.calls}) == 12
    assert not any(future.done() for future in futures)


def test_min_reconnect_backoff_is_the_connect_timeout(dial, silent):
    options = ("grpc.min_reconnect_backoff_ms", 100), ("grpc.initial_reconnect_backoff_ms", 100)
    assert failure(dial(silent, *options)).code is StatusCode.UNAVAILABLE


def test_the_idle_timeout_closes_the_connection(dial, peer):
    ours, short = dial(peer.address, *our_options()), dial(peer.address, ("grpc.client_idle_timeout_ms", 50))
    assert call(ours) == call(short)
    wait_for(lambda: state(short) is ChannelConnectivity.IDLE)
    assert state(ours) is ChannelConnectivity.READY


def test_with_our_options_grpcio_repeats_nothing_that_ran(dial, peer):
    peer.behaviour = failing(StatusCode.UNAVAILABLE, trailers=[(wire.PUSHBACK_TRAILER, "1")])
    options = our_options(options=[for_all_methods(retryPolicy=RETRY)])
    assert failure(dial(peer.address, *options)).trailer(wire.PUSHBACK_TRAILER) == "1"
    assert len(peer.calls) == 1


@pytest.mark.parametrize(
    ("options", "attempts"),
    [([], 1), ([("grpc.per_rpc_retry_buffer_size", 2_000_000)], 2)],
    ids=["default", "raised"],
)
def test_only_a_raised_retry_buffer_keeps_a_large_request(dial, peer, options, attempts):
    peer.behaviour = failing(StatusCode.UNAVAILABLE)
    failure(dial(peer.address, for_all_methods(retryPolicy=RETRY), *options), bytes(1_000_000))
    assert len(peer.calls) == attempts


def test_the_standard_attempt_header_is_stripped_and_ours_is_not(dial, peer):
    headers = [("grpc-previous-rpc-attempts", "1"), (wire.PREVIOUS_ATTEMPTS_HEADER, "1")]
    call(dial(peer.address, *our_options()), metadata=headers)
    assert [header for header in headers if header in peer.calls[0].metadata] == headers[1:]


def test_pick_first_ignores_health(dial, peers):
    assert call(dial(peers(handlers=[not_serving()]).address, config(**HEALTH))) == b"x"


def test_a_service_configs_balancer_beats_the_option(dial, peers):
    address, option = peers(handlers=[not_serving()]).address, ("grpc.lb_policy_name", "round_robin")
    assert failure(dial(address, option, config(**HEALTH))).code is StatusCode.UNAVAILABLE
    assert call(dial(address, option, config(loadBalancingConfig=[{"pick_first": {}}], **HEALTH))) == b"x"


@pytest.mark.parametrize("limit", ["maxRequestMessageBytes", "maxResponseMessageBytes"])
@pytest.mark.parametrize("name", [{}, {"service": "test.Peer"}, {"service": "test.Peer", "method": "Call"}])
def test_size_limits_are_carried_out_by_grpcio(dial, peer, limit, name):
    options = our_options(options=[config(methodConfig=[{"name": [name], limit: 5}])])
    channel = dial(peer.address, *options)
    assert call(channel, b"12345") == b"12345"
    assert failure(channel, b"123456").code is StatusCode.RESOURCE_EXHAUSTED


@pytest.mark.parametrize(("name", "code"), [("orders.test", "OK"), ("other.test", "UNAVAILABLE")])
def test_tls_to_an_address_verifies_the_default_authority(kit, peers, name, code):
    certificates = kit.certificates("orders.test")
    peer = peers(credentials=tls(certificates))
    options = [("grpc.default_authority", f"{name}:{peer.port}")]
    target = literal_target(peer.address)
    with grpc.secure_channel(target, certificates.channel_credentials(), options) as channel:
        assert channel.unary_unary(METHOD).future(b"", PATIENCE).code().name == code
