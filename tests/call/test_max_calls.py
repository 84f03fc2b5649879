"""`Policy.max_calls` bounds the open unary calls, and the rest wait in the client."""

import pytest

from grpc_slow.testing import wait_for
from grpc_slow.v1.slow_pb2 import Reply
from grpc_steady import Policy
from grpc_steady._policy.options import settle
from tests.harness.helpers import NEVER, cancellable, fails, numbers, styles, wait_open, with_futures


@with_futures
def test_calls_past_the_limit_wait_their_turn(connect, scripted):
    running, most = [], []

    def post(request, context):
        running.append(None)
        most.append(len(running))
        wait_for(lambda: len(most) >= 2)
        running.pop()
        return Reply()

    client = connect(scripted(Post=post), max_calls=2)
    assert len([call.result() for call in [client.start("Post") for _ in range(20)]]) == 20
    assert (len(most), max(most)) == (20, 2)


@cancellable
def test_a_call_that_cannot_make_its_deadline_is_refused_and_never_runs(connect, server):
    client = connect(server, max_calls=1)
    first = client.start("Post", delay=NEVER)
    wait_open(server, 1)
    with fails("RESOURCE_EXHAUSTED", "Policy.max_calls"):
        client.post(id="late", timeout=0.05)
    first.cancel()
    client.post(timeout=10)
    assert server.runs("late") == 0


@cancellable
def test_calls_that_are_cancelled_in_the_line_leave_no_place_taken(connect, server):
    client = connect(server, max_calls=1)
    calls = [client.start("Post", delay=NEVER) for _ in range(5)]
    wait_open(server, 1)
    for call in reversed(calls):
        call.cancel()
    assert client.post(timeout=10).attempt == 1
    assert server.stats().calls == 2


@with_futures
def test_failures_of_every_kind_give_their_place_back(connect, server):
    client = connect(server, max_calls=1)
    for code, keywords in [
        ("UNAVAILABLE", {"failure": {}}),
        ("DEADLINE_EXCEEDED", {"timeout": 0}),
        ("DEADLINE_EXCEEDED", {"timeout": 0.02, "delay": NEVER}),
        ("INTERNAL", {"metadata": [("key", "a\nb")]}),
    ]:
        with fails(code):
            client.post(**keywords)
    assert client.channel._core.gate.open == 0


@cancellable
def test_streams_neither_count_nor_wait(connect, server):
    client = connect(server, max_calls=1)
    stream, call = client.download(delay=NEVER), client.start("Post", delay=NEVER)
    wait_open(server, 2)
    assert numbers(client.download(count=2)) == [0, 1]
    assert stream.cancel()
    assert call.cancel()


@cancellable
def test_closing_ends_the_calls_in_the_line(connect, server):
    client = connect(server, max_calls=1)
    calls = [client.start("Post", delay=NEVER) for _ in range(3)]
    wait_open(server, 1)
    client.close()
    assert all(call.done() for call in calls)


@pytest.mark.parametrize("value", [0, -1, 1.5, True, "Adaptive", "8"])
def test_a_limit_that_is_none_is_refused(value):
    with pytest.raises((TypeError, ValueError), match=r"Policy\.max_calls"):
        Policy(max_calls=value)


def test_a_call_that_is_let_in_as_its_timer_fires_is_counted_once(connect, server):
    client = connect(server, max_calls=1).ready()
    core, gate = client.channel._core, client.channel._core.gate
    with core.lock:
        assert gate.enter()
    call = client.start("Post", timeout=30)
    wait_for(lambda: gate.line)

    def race():
        with core.lock:
            fired = next(iter(gate.line))._timer.action  # as the timer thread has it, on its way to the lock
            gate.configure(3, core.now())
            fired()

    client.on_loop(race) if hasattr(client, "on_loop") else race()
    call.result()
    wait_for(lambda: not core.calls)
    assert gate.open == 1


@styles("aio")
def test_another_thread_may_raise_the_limit(connect, server):
    client = connect(server, max_calls=1)
    client.on_loop(client._loop.set_debug, True)  # so that asyncio checks who calls it
    first = client.start("Post", delay=NEVER)
    wait_open(server, 1)
    second = client.start("Post")
    client.channel._core.reconfigure(settle(Policy(max_calls=2), None))
    second.result()
    first.cancel()
