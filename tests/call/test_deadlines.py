"""Every call ends in time, and no sooner."""

import time

import pytest

import grpc_steady
from grpc_slow.testing import wait_for
from grpc_steady import Budget, Retry
from grpc_steady.events import Attempt
from tests.harness.clients import request
from tests.harness.helpers import NEVER, everywhere, fails, numbers, seconds_left, wait_open, with_futures


@with_futures
def test_a_call_without_a_timeout_ends_at_the_default_and_the_server_sees_it(connect, server):
    client = connect(server, methods=everywhere(default_timeout=0.3)).ready()
    with fails("DEADLINE_EXCEEDED", "Method.default_timeout", server.address):
        client.get(delay=NEVER)
    wait_for(lambda: server.stats().cancelled == 1)


def test_a_longer_timeout_beats_the_default(connect, server):
    client = connect(server, methods=everywhere(default_timeout=0.01))
    assert seconds_left(client.get(delay=0.05, timeout=100)) > 80


def test_by_default_no_call_has_a_deadline(connect, server):
    client = connect(server)
    assert seconds_left(client.get()) is seconds_left(client.upload([request("Upload")])) is None
    assert [seconds_left(reply) for reply in client.download(count=1)] == [None]
    assert [seconds_left(reply) for reply in client.chat([request("Chat")])] == [None]


@with_futures
@pytest.mark.parametrize("timeout", [0, -1])
def test_a_call_whose_time_is_already_up_is_not_run(connect, server, timeout):
    client = connect(server).ready()
    with fails("DEADLINE_EXCEEDED"):
        client.post(id="late", timeout=timeout)
    client.get()
    assert server.runs("late") == 0


@with_futures
def test_one_deadline_covers_all_attempts(connect, server):
    client = connect(server).ready()
    reply = client.get(failure={"fail_first": 1, "pushback": 0.2}, timeout=5)
    assert reply.attempt == 2
    assert seconds_left(reply) < 4.85


def test_an_enclosing_deadline_only_shortens(connect, server):
    client = connect(server).ready()
    with grpc_steady.deadline(100):
        assert 80 < seconds_left(client.get(timeout=500)) < 102
        assert seconds_left(client.get(timeout=10)) < 11
        with grpc_steady.deadline(500):
            assert 80 < seconds_left(client.get()) < 102


@with_futures
def test_an_attempt_that_hangs_is_given_up_for_another_backend(connect, servers):
    hung, good = servers(2)
    hung.set_faults(delay=NEVER)
    client = connect([hung, good], methods=everywhere(attempt_timeout=0.2), balance="round_robin").ready(2)
    replies = [client.get(timeout=10) for _ in range(2)]
    assert {reply.server for reply in replies} == {good.name}
    wait_for(lambda: hung.stats().cancelled == hung.stats().calls > 0)


@with_futures
def test_when_every_attempt_hangs_the_call_ends_at_its_deadline(connect, server):
    client = connect(server, methods=everywhere(attempt_timeout=0.03), follow=True).ready()
    started = time.monotonic()
    with fails("DEADLINE_EXCEEDED"):
        client.get(delay=NEVER, timeout=0.5)
    assert 0.49 < time.monotonic() - started < 5
    assert 2 <= len(client.events(Attempt)) <= Retry().max_attempts
    wait_open(server, 0)


@with_futures
@pytest.mark.parametrize("reason", ["a write", "no retries", "no budget"])
def test_an_attempt_that_no_other_can_follow_is_not_cut(connect, server, reason):
    method = "Post" if reason == "a write" else "Get"
    methods = everywhere(attempt_timeout=0.02, **({"retry": None} if reason == "no retries" else {}))
    client = connect(server, methods=methods, retry_budget=Budget(ratio=0, burst=1)).ready()
    if reason == "no budget":
        client.get(failure={"fail_first": 1})
    assert client.call(method, id="once", delay=0.15, timeout=10).attempt == 1
    assert server.runs("once") == 1


def test_nor_is_such_a_stream(connect, server):
    client = connect(server, methods=everywhere(attempt_timeout=0.02))
    assert client.upload([request("Upload", delay=0.15)]).attempt == 1
    assert [reply.attempt for reply in client.chat([request("Chat", delay=0.15)])] == [1]


def test_a_streams_attempt_timeout_ends_with_its_first_response(connect, server):
    client = connect(server, methods=everywhere(attempt_timeout=0.15)).ready()
    assert numbers(client.download(count=2, pace={"interval": 0.3})) == [0, 1]


def test_a_stream_whose_first_response_never_comes_moves_to_another_backend(connect, servers):
    hung, good = servers(2)
    hung.set_faults(delay=NEVER)
    client = connect([hung, good], methods=everywhere(attempt_timeout=0.2), balance="round_robin").ready(2)
    for _ in range(2):
        assert [reply.server for reply in client.download(count=2)] == [good.name] * 2
    assert hung.stats().calls
