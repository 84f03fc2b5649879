"""Which failures are tried again, when, where and how often."""

import time
from contextlib import suppress

import grpc
import pytest

from grpc_slow.v1.slow_pb2 import Reply
from grpc_steady import Budget, Method, Policy, Retry
from grpc_steady.events import Eject, Retrying
from tests.harness.helpers import NEVER, QUICK, everywhere, fails, wait_open, with_futures

pytestmark = with_futures


@pytest.mark.parametrize("method", ["Get", "Put"])
def test_methods_that_the_proto_calls_idempotent_are_retried(connect, server, method):
    assert connect(server).ready().call(method, failure={"fail_first": 1}).attempt == 2


def test_the_policy_overrules_the_proto(connect, server):
    methods = {"*/Post": Method(idempotent=True), "*/Get": Method(idempotent=False)}
    client = connect(server, methods=methods).ready()
    assert client.post(failure={"fail_first": 1}).attempt == 2
    with fails("UNAVAILABLE", "attempt 1"):
        client.get(failure={"fail_first": 1})


def test_more_than_five_attempts(connect, server):
    client = connect(server, methods=everywhere(retry=Retry(max_attempts=8, **QUICK))).ready()
    assert client.get(failure={"fail_first": 7}).attempt == 8
    assert server.stats().calls == 8


def test_the_last_failure_surfaces_as_the_server_sent_it(connect, scripted):
    attempts = []

    def get(request, context):
        attempts.append(None)
        context.send_initial_metadata([("head", "h")])
        context.set_trailing_metadata([("why-bin", b"\0\1")])
        context.abort(grpc.StatusCode.UNAVAILABLE, f"failure {len(attempts)}")

    with fails("UNAVAILABLE") as caught:
        connect(scripted(Get=get), methods=everywhere()).ready().get()
    assert caught.value.details() == "failure 4"
    assert list(caught.value.initial_metadata()) == [("head", "h")]
    assert list(caught.value.trailing_metadata()) == [("why-bin", b"\0\1")]


def test_only_the_listed_codes_are_retried(connect, server):
    client = connect(server, methods=everywhere(retry=Retry(codes=["aborted"], **QUICK))).ready()
    assert client.get(failure={"fail_first": 1, "status": "ABORTED"}).attempt == 2
    for code in ("UNAVAILABLE", "INTERNAL", "CANCELLED", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED"):
        with fails(code, "attempt 1"):
            client.get(failure={"fail_first": 1, "status": code})


def test_a_failure_after_the_headers_is_retried(connect, server):
    client = connect(server, methods=everywhere()).ready()
    assert client.get(failure={"fail_first": 1, "headers_first": True}).attempt == 2


def test_backoff_grows_to_its_cap_and_is_waited_for(connect, server):
    retry = Retry(max_attempts=5, initial_backoff=0.01, multiplier=2, max_backoff=0.05, jitter=0.1)
    client = connect(server, methods=everywhere(retry=retry)).ready()
    started = time.monotonic()
    client.get(failure={"fail_first": 4})
    delays = [retrying.delay for retrying in client.events(Retrying, reason="backoff")]
    assert delays == pytest.approx([0.01, 0.02, 0.04, 0.05], rel=0.101)
    assert time.monotonic() - started >= sum(delays)


def test_a_retry_goes_to_a_backend_not_yet_tried(connect, servers):
    *bad, good = servers(3)
    for server in bad:
        server.set_faults(status="UNAVAILABLE")
    methods = everywhere(retry=Retry(max_attempts=3, **QUICK))
    client = connect([*bad, good], methods=methods, balance="round_robin", heartbeat=None).ready(3)
    assert {client.get().server for _ in range(4)} == {good.name}


def test_pushback_replaces_the_backoff(connect, server):
    client = connect(
        server, methods=everywhere(retry=Retry(initial_backoff=NEVER, max_backoff=NEVER))
    ).ready()
    started = time.monotonic()
    assert client.get(failure={"fail_first": 1, "pushback": 0.1}).attempt == 2
    assert time.monotonic() - started >= 0.1
    assert [(each.reason, each.delay) for each in client.events(Retrying)] == [("pushback", 0.1)]


def test_pushback_that_is_negative_garbled_or_past_the_deadline_ends_the_call(connect, scripted):
    seen = []

    def get(request, context):
        seen.append(request.id)
        context.set_trailing_metadata([("grpc-retry-pushback-ms", request.id)])
        context.abort(grpc.StatusCode.UNAVAILABLE, "busy")

    client, values = connect(scripted(Get=get)).ready(), ["-1", "soon", "1.5", "3600000"]
    for value in values:
        with fails("UNAVAILABLE", "busy"):
            client.get(id=value)
    assert seen == values


def test_retries_cannot_multiply_an_overload(connect, servers):
    backends = servers(2, status="UNAVAILABLE")
    client = connect(backends, methods=everywhere()).ready(2)
    for _ in range(100):
        with fails("UNAVAILABLE", "as asked"):
            client.get()
    assert 100 < sum(server.stats().calls for server in backends) <= 125
    assert not client.events(Eject)


def test_calls_earn_the_budget_back(connect, server):
    client = connect(server, methods=everywhere(), retry_budget=Budget(ratio=0.25, burst=1)).ready()
    assert client.get(failure={"fail_first": 1}).attempt == 2
    with fails("UNAVAILABLE", "attempt 1"):
        client.get(failure={"fail_first": 1})
    for _ in range(3):
        client.get()
    assert client.get(failure={"fail_first": 1}).attempt == 2


def test_failover_from_a_lost_connection_needs_no_budget(connect, kit, server):
    relay = kit.relay(server.address)
    client = connect(relay, methods=everywhere(), retry_budget=Budget(ratio=0, burst=1)).ready()
    with suppress(grpc.RpcError):
        client.get(failure={})
    assert client.snapshot().retry_budget == 0
    server.set_faults(delay=NEVER)
    calls = [client.start("Get") for _ in range(20)]
    wait_open(server, 20)
    server.set_faults()
    relay.reset()
    assert [call.result().attempt for call in calls] == [2] * 20


def test_every_attempt_carries_the_callers_metadata(connect, scripted):
    seen = []

    def get(request, context):
        seen.append(dict(context.invocation_metadata()))
        return Reply() if len(seen) == 3 else context.abort(grpc.StatusCode.UNAVAILABLE, "not yet")

    connect(scripted(Get=get), methods=everywhere()).ready().get(metadata=[("authorization", "Bearer t")])
    assert [each["authorization"] for each in seen] == ["Bearer t"] * 3
    assert [each.get("steady-previous-attempts") for each in seen] == [None, "1", "2"]


def test_a_message_that_is_too_large_gets_one_attempt_and_names_the_side(connect, server):
    client = connect(server).ready()
    with fails("RESOURCE_EXHAUSTED", "SERVER"):
        client.get(payload=bytes(5_000_000))
    with fails("RESOURCE_EXHAUSTED", "CLIENT"):
        client.get(size=5_000_000)
    assert not client.events(Retrying)


@pytest.mark.parametrize("methods", [{}, {"*": Method(default_timeout=5)}])
def test_behind_a_mesh_retries_are_left_to_the_mesh(connect, server, methods):
    with fails("UNAVAILABLE", "attempt 1"):
        connect(server, policy=Policy.behind_mesh(methods=methods)).get(failure={"fail_first": 1})
