"""Pins what _support/plain_grpcio.py knows, and checks that libraries can treat our channels as grpcio's."""

import json
from functools import partial

import grpc
import pytest

import grpc_steady
from grpc_slow.v1 import slow_pb2, slow_pb2_grpc
from grpc_steady._support import plain_grpcio

CHILD = [{"round_robin": {}}]
SETTINGS = {
    "outlier_detection_experimental": {"childPolicy": CHILD},
    "priority_experimental": {"children": {"a": {"config": CHILD}}, "priorities": ["a"]},
    "weighted_target_experimental": {"targets": {"a": {"weight": 1, "childPolicy": CHILD}}},
    "cds_experimental": {"cluster": "a"},
}


def accepts(**config):
    return plain_grpcio.accepts_service_config(json.dumps(config).encode(), False)


@pytest.mark.parametrize("name", sorted(plain_grpcio.OTHER_BALANCERS))
def test_these_balancers_need_no_settings(name):
    assert accepts(loadBalancingPolicy=name)


@pytest.mark.parametrize("name", sorted(plain_grpcio.CONFIGURED_BALANCERS))
def test_grpcio_stops_at_these_balancers(name):
    assert accepts(loadBalancingConfig=[{"unheard_of": {}}, *CHILD])
    if name in SETTINGS:
        assert accepts(loadBalancingConfig=[{name: SETTINGS[name]}])
    else:
        assert not accepts(loadBalancingConfig=[{name: {"minRingSize": 0}}, *CHILD])


@pytest.mark.parametrize(
    "target",
    ["orders:1", "orders", "dns:///orders:1", "dns:orders:1", "[::1]:1", "ipv4:127.0.0.1:1", "unix:x"],
)
def test_libraries_can_ask_for_the_target(target):
    with grpc.insecure_channel(target) as plain, grpc_steady.Channels() as channels:
        channels.add("ours", target)
        ours = channels.channel("ours")
        assert ours._channel.target() == plain._channel.target()
        assert ours._channel.check_connectivity_state(False) == plain._channel.check_connectivity_state(False)


async def test_libraries_can_ask_an_aio_channel_for_its_state(server):
    for library in (grpc, grpc_steady):
        async with library.aio.insecure_channel(server.address) as channel:
            await channel.channel_ready()
            assert channel._channel.check_connectivity_state(False) == grpc.ChannelConnectivity.READY.value[0]


@pytest.mark.parametrize("wrap", [lambda factory: factory, partial], ids=["itself", "wrapped"])
async def test_our_factories_can_be_assigned_to_grpcios(monkeypatch, server, wrap):
    for theirs, ours in (grpc, grpc_steady), (grpc.aio, grpc_steady.aio):
        for name in ("insecure_channel", "secure_channel"):
            monkeypatch.setattr(theirs, name, wrap(getattr(ours, name)))
    credentials = grpc.ssl_channel_credentials()
    with grpc.insecure_channel(server.address) as channel, grpc.secure_channel("a:1", credentials) as secure:
        assert slow_pb2_grpc.SlowStub(channel).Get(slow_pb2.GetRequest(), timeout=10).attempt == 1
        assert type(channel) is type(secure) is grpc_steady.Channel
    async with (
        grpc.aio.insecure_channel("a:1") as channel,
        grpc.aio.secure_channel("a:1", credentials) as secure,
    ):
        assert type(channel) is type(secure) is grpc_steady.aio.Channel
