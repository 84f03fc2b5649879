"""Hooks, callbacks and resolvers that block, call or exit must not stop a sync channel."""

import queue
import sys
import threading

import grpc
import pytest

from grpc_slow.testing import wait_for
from grpc_slow.v1.slow_pb2 import GetRequest, Reply
from grpc_steady import Hedge, Method
from grpc_steady._resolver import polling
from grpc_steady._support import wire
from grpc_steady._support.worker import Worker
from grpc_steady.events import CallEnd, Lookup
from tests.harness.clients import PATIENCE, request
from tests.harness.helpers import fails


@pytest.fixture
def style():
    return "future"


def test_a_hook_may_call_its_channel_before_there_is_a_connection(connect, server):
    replies = []

    def hook(event):
        if isinstance(event, Lookup) and not replies:
            replies.append(None)
            answers.put(client.get())

    answers = queue.SimpleQueue()
    client = connect("orders:1", resolver=lambda: [server.address], on_event=hook)
    client.get()
    assert answers.get(timeout=PATIENCE).server == server.name


def test_a_hook_that_hangs_stops_neither_dials_nor_calls(connect, server):
    released = threading.Event()

    def hook(event):
        if isinstance(event, Lookup):
            released.wait()

    try:
        assert connect("orders:1", resolver=lambda: [server.address], on_event=hook).get().server
    finally:
        released.set()


@pytest.mark.parametrize("blocker", ["hook", "callback"])
def test_code_that_blocks_one_call_delays_no_others_deadline(connect, kit, blocker):
    entered, over = threading.Event(), threading.Event()

    def block(event):
        if getattr(event, "method", "Post").endswith("Post") and isinstance(event, CallEnd | grpc.Future):
            entered.set()
            over.wait(PATIENCE)

    down = kit.reserved_port()
    client, other = connect(down, on_event=block if blocker == "hook" else None), connect(down)
    try:
        stuck = client.stub.Post.future(request("Post"), timeout=0.2, wait_for_ready=True)
        if blocker == "callback":
            stuck.add_done_callback(block)
        assert entered.wait(PATIENCE)
        for each in client, other:
            with fails("DEADLINE_EXCEEDED"):
                each.get(timeout=0.02, wait_for_ready=True)
    finally:
        over.set()


def test_an_action_that_exits_does_not_end_the_thread_for_the_others():
    worker, fired = Worker("timers"), threading.Event()
    worker.call_later(0, sys.exit)
    worker.call_later(0, fired.set)
    assert fired.wait(PATIENCE)


def test_a_done_callback_may_wait_for_a_future_that_also_ends_by_a_timer(connect, kit):
    client = connect(kit.reserved_port(), follow=True)
    added, errors = threading.Event(), queue.SimpleQueue()

    def start():
        return client.stub.Get.future(GetRequest(), timeout=0.02, wait_for_ready=True)

    client.channel._core.runtime.call_soon(added.wait)  # so that the future cannot end before that
    first = client.stub.Get.future(GetRequest(), timeout=0.2, wait_for_ready=True)
    first.add_done_callback(lambda _: errors.put(start().exception(PATIENCE)))
    added.set()
    assert errors.get(timeout=PATIENCE).code() is grpc.StatusCode.DEADLINE_EXCEEDED


def test_a_hedge_wins_inside_a_done_callback(connect, scripted):
    """grpcio ends futures on the very thread that runs the callback."""
    added, over, outcomes = threading.Event(), threading.Event(), queue.SimpleQueue()

    def get(request, context):
        if wire.PREVIOUS_ATTEMPTS_HEADER not in dict(context.invocation_metadata()):
            over.wait(PATIENCE)
        return Reply()

    methods = {"*/Get": Method(hedge=Hedge(delay=0.01), idempotent=True)}
    client = connect(scripted(Get=get, Post=lambda *_: added.wait(PATIENCE) and Reply()), methods=methods)
    first = client.ready().stub.Post.future(request("Post"))
    first.add_done_callback(lambda _: outcomes.put(client.stub.Get(GetRequest())))
    added.set()
    try:
        assert outcomes.get(timeout=PATIENCE / 2) == Reply()
    finally:
        over.set()


def test_a_late_answer_counts_although_newer_lookups_have_failed(connect, server, monkeypatch):
    monkeypatch.setattr(polling, "HUNG_AFTER", 0.02)
    first, released = threading.Lock(), threading.Event()

    def resolver():
        if not first.acquire(blocking=False):
            raise OSError("refused")
        released.wait(PATIENCE)
        return [server.address]

    client = connect("orders:1", resolver=resolver, follow=True)
    call = client.start("Get", wait_for_ready=True, timeout=10)
    wait_for(lambda: any("refused" in event.error for event in client.events(Lookup)))
    released.set()
    assert call.result().server == server.name


@pytest.mark.parametrize("ending", ["cancel", "close"])
def test_a_done_callback_may_need_a_lock_that_the_canceller_holds(ending, connect, server):
    client, lock, got = connect(server).ready(), threading.Lock(), queue.SimpleQueue()
    future = client.stub.Get.future(request("Get", delay=3600))
    future.add_done_callback(lambda _: got.put(lock.acquire(timeout=5)))
    with lock:
        (future.cancel if ending == "cancel" else client.channel.close)()
        assert future.done()
    assert got.get(timeout=PATIENCE)
