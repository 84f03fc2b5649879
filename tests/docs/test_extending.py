"""The picker and the resolver of docs/architecture.md work once they are listed."""

import sys
from typing import Literal

import grpc_steady
from grpc_slow.testing import wait_for
from grpc_slow.v1 import slow_pb2, slow_pb2_grpc
from grpc_steady._balancer.pickers import PICKERS
from grpc_steady._resolver import target
from tests.docs.pages import blocks
from tests.simulation.world import World


def defined(name):
    names = {}
    for block in blocks("python"):
        if block.place.startswith("architecture.md"):
            exec(block.text, names)
    return names[name]


def test_the_picker(monkeypatch):
    monkeypatch.setitem(PICKERS, "fewest", defined("FewestCalls"))
    monkeypatch.setattr(sys.modules[grpc_steady.Policy.__module__], "Balance", Literal["fastest", "fewest"])
    world = World(grpc_steady.Policy(balance="fewest"))
    world.backends[0].latency = 0.5
    assert 0 < world.shares(lambda: world.load(100, 200))[0] < 0.1


def test_the_resolver(monkeypatch, tmp_path, slow_kit):
    monkeypatch.setitem(target._SCHEMES, "file", defined("parse"))
    listing, policy = tmp_path / "orders", grpc_steady.Policy(dns_refresh=0.05)
    with grpc_steady.insecure_channel(listing.as_uri(), policy=policy) as channel:
        get = slow_pb2_grpc.SlowStub(channel).Get
        for name in "first", "second":
            (tmp_path / "new").write_text(slow_kit.server(in_process=True, name=name).address)
            (tmp_path / "new").replace(listing)
            wait_for(lambda name=name: get(slow_pb2.GetRequest(), timeout=10).server == name)
