"""Exceptions that a signal handler throws into a call while it starts."""

import threading

import pytest

from grpc_slow.v1.slow_pb2 import GetRequest
from grpc_slow.v1.slow_pb2_grpc import SlowStub
from grpc_steady import Policy, insecure_channel
from grpc_steady._balancer.method import MethodStats
from tests.harness.clients import request
from tests.harness.helpers import styles


class TimeLimit(Exception):
    """Celery's soft limit, for one, is an ordinary exception."""


@styles("future")
@pytest.mark.parametrize("thrown", [KeyboardInterrupt, TimeLimit])
@pytest.mark.parametrize("method", ["Post", "Download", "Upload", "Chat"])
def test_it_reaches_the_caller_and_leaves_no_call_counted(connect, server, monkeypatch, method, thrown):
    client, start = connect(server).ready(), threading.Thread.start
    multicallable = getattr(client.stub, method)
    message = iter([request(method)]) if method in ("Upload", "Chat") else request(method)

    def start_and_throw(thread):
        start(thread)
        if threading.current_thread() is threading.main_thread():
            monkeypatch.undo()
            raise thrown

    # The widest window: grpcio waits for its thread to start.
    monkeypatch.setattr(threading.Thread, "start", start_and_throw)
    with pytest.raises(thrown):
        getattr(multicallable, "future", multicallable)(message)
    assert client.open_calls() == 0
    assert client.get().server == server.name


def test_it_costs_no_place_at_the_gate_while_a_call_is_counted(server, monkeypatch):
    def throw(*_):
        raise KeyboardInterrupt

    with insecure_channel(server.address, policy=Policy(max_calls=1)) as channel:
        get = SlowStub(channel).Get
        get(GetRequest(), timeout=10)
        with monkeypatch.context() as patch:
            patch.setattr(MethodStats, "record", throw)
            with pytest.raises(KeyboardInterrupt):
                get(GetRequest(), timeout=10)
        assert get(GetRequest(), timeout=10).attempt == 1
