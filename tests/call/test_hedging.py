"""A slow read is sent again; the first answer wins, and the rest are cancelled."""

import threading

import pytest

from grpc_slow.testing import wait_for
from grpc_slow.v1.slow_pb2 import Reply
from grpc_steady import Budget, Hedge, Method
from grpc_steady.events import Attempt, CallEnd
from tests.harness.helpers import NEVER, everywhere, fails, wait_open, with_futures

pytestmark = with_futures


@pytest.fixture
def pair(servers):
    return servers(2)


@pytest.fixture
def hedged(connect, pair):
    """Each call starts on the first of `pair`, and is hedged on the second."""

    def hedged(hedge=None, **fields):
        methods = everywhere(hedge=hedge or Hedge(delay=0.02))
        client = connect(pair, methods=methods, heartbeat=None, follow=True, balance="round_robin", **fields)
        client.ready(2)
        wait_for(lambda: client.post().server == pair[1].name)
        return client

    return hedged


def attempts(client):
    return [(each.kind, each.code.name) for each in client.events(Attempt, method="slow.v1.Slow/Get")]


def test_the_hedge_wins_and_the_first_attempt_is_cancelled(hedged, pair):
    client = hedged()
    pair[0].set_faults(delay=NEVER)
    reply = client.get()
    assert (reply.server, reply.attempt) == (pair[1].name, 2)
    assert sorted(attempts(client)) == [("first", "CANCELLED"), ("hedge", "OK")]
    assert client.open_calls() == 0
    wait_open(pair[0], 0)


def test_the_first_attempt_wins_and_the_hedge_is_cancelled(hedged, pair):
    client = hedged()
    pair[0].set_faults(delay=0.25)
    pair[1].set_faults(delay=NEVER)
    assert client.get().server == pair[0].name
    wait_for(lambda: pair[1].stats().cancelled == 1)


def test_a_hedge_that_fails_leaves_the_first_attempt_to_finish(hedged, pair):
    client = hedged()
    pair[0].set_faults(delay=0.25)
    pair[1].set_faults(status="UNAVAILABLE")
    assert client.get().server == pair[0].name
    assert attempts(client) == [("hedge", "UNAVAILABLE"), ("first", "OK")]


def test_a_first_attempt_that_fails_leaves_the_hedge_to_finish(hedged, pair):
    client = hedged()
    pair[0].set_faults(delay=0.15, status="UNAVAILABLE")
    pair[1].set_faults(delay=0.25)
    assert client.get().server == pair[1].name
    assert attempts(client) == [("first", "UNAVAILABLE"), ("hedge", "OK")]


def test_a_definite_answer_ends_the_call_even_if_it_is_an_error(hedged, pair):
    client = hedged()
    pair[0].set_faults(delay=NEVER)
    pair[1].set_faults(status="NOT_FOUND")
    with fails("NOT_FOUND"):
        client.get()
    wait_open(pair[0], 0)


def test_a_prompt_answer_is_not_hedged(hedged):
    client = hedged(Hedge(delay=10))
    client.get()
    assert attempts(client) == [("first", "OK")]


def test_a_write_is_never_hedged(hedged, pair):
    hedged(Hedge(delay=0)).post(id="write", delay=0.05)
    assert sum(server.runs("write") for server in pair) == 1


def test_hedges_stop_at_their_budget(hedged):
    client = hedged(Hedge(delay=0), hedge_budget=Budget(ratio=0, burst=2))
    for _ in range(5):
        client.get(delay=0.04)
    assert [kind for kind, _ in attempts(client)].count("hedge") == 2


def test_the_delay_is_learnt_for_each_method(connect, pair):
    client = connect(pair, methods={"*": Method(hedge=Hedge())}, heartbeat=None, follow=True).ready(2)
    for _ in range(12):
        client.get()
    client.call("Put", delay=0.15)
    assert client.events(CallEnd)[-1].attempts == 1
    pair[0].set_faults(delay=NEVER)
    wait_for(lambda: client.get(timeout=10).attempt == 2 and pair[0].stats().cancelled)


@pytest.mark.parametrize("delay", [None, 0.06])
def test_a_stalled_call_is_hedged_on_the_only_backend(connect, scripted, delay):
    """Behind a proxy that balances, a second attempt on the same connection reaches another server."""
    stalled, release = [], threading.Event()

    def get(request, context):
        if request.id and not stalled:
            stalled.append(None)
            release.wait(10)
        return Reply()

    client = connect(scripted(Get=get), methods=everywhere(hedge=Hedge(delay=delay))).ready()
    for _ in range(12):
        client.get()
    try:
        assert client.get(id="stalls", timeout=3) == Reply()
    finally:
        release.set()
