"""grpcio's options reach every connection, and beat the defaults."""

import grpc
import pytest

from grpc_slow.testing import wait_for
from grpc_slow.v1.slow_pb2 import Reply
from grpc_steady._support import wire
from grpc_steady.events import Close, Dial
from tests.harness.helpers import fails, shares


def test_options_reach_each_backend_and_each_replacement(connect, servers):
    options = [("grpc.max_receive_message_length", 100)]
    client = connect(servers(2), options=options, connection_lifetime=0.02, balance="round_robin").ready(2)
    for _ in range(2):
        for _ in range(4):
            with fails("RESOURCE_EXHAUSTED", "100"):
                client.get(size=200)
        wait_for(lambda: len({close.address for close in client.events(Close)}) == 2)


def test_of_two_equal_options_the_first_wins(connect, server):
    options = [("grpc.max_receive_message_length", limit) for limit in (-1, 100)]
    assert len(connect(server, options=options).get(size=5_000_000).payload) == 5_000_000


def test_the_users_agents_are_kept_beside_the_nonce(connect, scripted):
    backend = scripted(Get=lambda _, context: Reply(id=dict(context.invocation_metadata())["user-agent"]))
    options = [("grpc.primary_user_agent", "shop/1"), ("grpc.secondary_user_agent", "tail/2")]
    agent = connect(backend, options=options).get().id
    assert {"shop/1", "tail/2"} < set(agent.split())
    assert wire.nonce_in(agent)


def test_retries_can_be_turned_off(connect, server):
    with fails("UNAVAILABLE", "attempt 1"):
        connect(server, options=[("grpc.enable_retries", 0)]).get(failure={"fail_first": 1})


def test_the_idle_timeout_option_is_obeyed(connect, server):
    client = connect(server, options=[("grpc.client_idle_timeout_ms", 100)])
    client.get()
    wait_for(lambda: client.snapshot().state is grpc.ChannelConnectivity.IDLE)
    wait_for(lambda: client.events(Close, reason="idle"))


def test_the_reconnect_backoff_options_are_obeyed(connect, kit):
    options = [("grpc.initial_reconnect_backoff_ms", 60_000), ("grpc.max_reconnect_backoff_ms", 60_000)]
    client = connect(kit.reserved_port(), options=options)
    with pytest.raises(grpc.RpcError):
        client.get(timeout=0.3)
    assert len(wait_for(lambda: client.events(Dial))) == 1


def test_the_balancer_option_is_obeyed(connect, servers):
    client = connect(servers(2), options=[("grpc.lb_policy_name", "pick_first")], heartbeat=None)
    wait_for(lambda: client.get().server == "a")
    assert shares(client, 6) == {"a": 6}
