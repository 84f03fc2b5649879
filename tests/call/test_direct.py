"""A healthy unary call is no `Call` at all, and can become one at any moment."""

import gc
import sys
import threading

import grpc
import pytest

from grpc_slow.testing import wait_for
from grpc_slow.v1.slow_pb2 import DESCRIPTOR, GetRequest
from grpc_slow.v1.slow_pb2_grpc import SlowStub
from grpc_steady import Hedge, insecure_channel
from grpc_steady._call.call import Call
from grpc_steady._support.wire import GREETINGS
from grpc_steady.events import CallEnd
from tests.harness.helpers import NEVER, everywhere, wait_open, with_futures


@pytest.fixture
def stub_with(server):
    channels = []

    def make(**settings):
        channels.append(insecure_channel(server.address, **settings))
        stub = SlowStub(channels[-1])
        for _ in range(GREETINGS):
            stub.Get(GetRequest(), timeout=10)
        return stub

    yield make
    for channel in channels:
        channel.close()


@with_futures
@pytest.mark.parametrize("fields", [{}, {"hedge": Hedge(delay=NEVER)}], ids=["plain", "hedged"])
def test_a_healthy_call_makes_no_full_call(connect, server, monkeypatch, fields):
    client = connect(server, follow=True, methods=everywhere(**fields)).ready()
    for _ in range(GREETINGS):
        client.get()
    with monkeypatch.context() as patch:
        patch.setattr(Call, "__init__", None)
        assert client.get().attempt == 1
    wait_for(lambda: len(client.events(CallEnd)) == GREETINGS + 1)
    assert client.open_calls() == 0


def test_a_callback_that_was_added_before_a_retry_runs_once_after_it(stub_with):
    ended = []
    future = stub_with().Get.future(GetRequest(id="a", delay={"nanos": 10**8}, failure={"fail_first": 1}))
    future.add_done_callback(lambda done: ended.append(done.result().attempt))
    assert future.result(10).attempt == 2
    assert wait_for(lambda: ended) == [2]


def test_a_future_that_is_questioned_while_the_hook_runs_is_done_only_after_it(stub_with):
    watching, in_hook, go_on, ended = threading.Event(), threading.Event(), threading.Event(), []

    def hook(event):
        if watching.is_set() and isinstance(event, CallEnd):
            in_hook.set()
            go_on.wait(10)

    stub = stub_with(on_event=hook)
    watching.set()
    future = stub.Get.future(GetRequest(delay={"nanos": 2 * 10**8}))
    future.add_done_callback(ended.append)
    assert in_hook.wait(10)
    assert (future.cancel(), future.done(), ended) == (False, False, [])
    go_on.set()
    assert future.code() is grpc.StatusCode.OK
    assert wait_for(lambda: ended) == [future]


def test_a_finished_future_answers_every_question(stub_with):
    future = stub_with().Get.future(GetRequest(), timeout=10)
    assert future.result().attempt == 1
    assert (future.cancel(), future.cancelled(), future.code()) == (False, False, grpc.StatusCode.OK)
    assert (future.done(), future.add_callback(print), future.result().attempt) == (True, False, 1)


@pytest.mark.parametrize("failures", [0, 1])
def test_a_finished_future_lets_go_of_its_request(server, failures):
    payload = GetRequest(id="a", failure={"fail_first": 1} if failures else None).SerializeToString()
    with insecure_channel(server.address) as channel:
        get = channel.unary_unary(f"/{DESCRIPTOR.services_by_name['Slow'].full_name}/Get")
        get(b"", timeout=10)
        unheld = sys.getrefcount(payload)
        future = get.future(payload, timeout=10)
        assert future.result()
        wait_for(lambda: sys.getrefcount(payload) == unheld)


def test_a_dropped_future_is_cancelled(stub_with, server):
    future = stub_with().Get.future(GetRequest(delay={"seconds": 60}))
    wait_open(server, 1)
    del future
    gc.collect()
    wait_open(server, 0)
    assert server.stats().open_calls == 0
