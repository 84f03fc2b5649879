"""A standard service config keeps its standard meaning. Where it can, plain grpcio is the reference."""

import grpc
import pytest

from grpc_slow.testing import wait_for
from grpc_slow.v1 import slow_pb2_grpc
from grpc_steady.events import Attempt, Retrying
from tests.harness.clients import request
from tests.harness.helpers import NEVER, as_option, fails, seconds_left, shares, with_futures

ALL, SLOW = [{}], [{"service": "slow.v1.Slow"}]
GET, POST = ([{"service": "slow.v1.Slow", "method": method}] for method in ("Get", "Post"))
RETRY = {
    "maxAttempts": 3,
    "initialBackoff": "0.02s",
    "maxBackoff": "0.02s",
    "backoffMultiplier": 1,
    "retryableStatusCodes": ["UNAVAILABLE"],
}


def entries(*configs, **top):
    return as_option(methodConfig=list(configs), **top)


@pytest.fixture
def both(connect, server):
    """Make the calls on plain grpcio and on our channel. Return the one list of (code, attempts)."""

    def outcomes(call, calls):
        for method, fields in calls:
            before, code = server.stats().calls, "OK"
            try:
                call(method, **fields)
            except grpc.RpcError as error:
                code = error.code().name
            yield code, server.stats().calls - before

    def both(options, *calls):
        with grpc.insecure_channel(server.address, options) as channel:
            stub = slow_pb2_grpc.SlowStub(channel)

            def call(method, **fields):
                getattr(stub, method)(request(method, **fields), timeout=10)

            expected = list(outcomes(call, calls))
        assert list(outcomes(connect(server, options=options).ready().call, calls)) == expected
        return expected

    return both


def test_a_retry_policy_covers_writes_and_attempts_do_not_multiply(both):
    assert both(
        entries({"name": ALL, "retryPolicy": RETRY}),
        ("Post", {"failure": {"fail_first": 1}}),
        ("Post", {"failure": {"status": "ABORTED"}}),
        ("Post", {"failure": {"pushback": -1}}),
        ("Get", {"failure": {}}),
    ) == [("OK", 2), ("ABORTED", 1), ("UNAVAILABLE", 1), ("UNAVAILABLE", 3)]


def test_response_headers_commit_a_write(connect, scripted):
    runs = []

    def post(request, context):
        runs.append(None)
        context.send_initial_metadata([("order", "17")])
        context.abort(grpc.StatusCode.UNAVAILABLE, "too late")

    with fails("UNAVAILABLE", "too late"):
        connect(scripted(Post=post), options=entries({"name": ALL, "retryPolicy": RETRY})).ready().post()
    assert len(runs) == 1


def test_more_than_five_attempts_mean_five(both):
    options = entries({"name": ALL, "retryPolicy": RETRY | {"maxAttempts": 9}})
    assert both(options, ("Get", {"failure": {}})) == [("UNAVAILABLE", 5)]


def test_only_the_most_specific_entry_applies(both):
    options = entries({"name": SLOW, "retryPolicy": RETRY}, {"name": POST, "timeout": "10s"})
    assert both(options, ("Post", {"failure": {}})) == [("UNAVAILABLE", 1)]


def test_retry_throttling_stops_retries_and_successes_bring_them_back(both):
    options = entries(
        {"name": ALL, "retryPolicy": RETRY}, retryThrottling={"maxTokens": 6, "tokenRatio": 1.5}
    )
    fail, succeed = ("Get", {"failure": {}}), ("Get", {})
    attempts = [count for _, count in both(options, fail, fail, succeed, succeed, fail)]
    assert attempts == [3, 1, 1, 1, 2]


def test_size_limits_hold_for_their_methods_alone(both):
    options = entries(
        {"name": SLOW, "maxRequestMessageBytes": 100, "maxResponseMessageBytes": 1000}, {"name": POST}
    )
    outcomes = both(
        options,
        ("Get", {"size": 2000}),
        ("Get", {"size": 10}),
        ("Post", {"size": 2000, "payload": bytes(200)}),
    )
    assert [code for code, _ in outcomes] == ["RESOURCE_EXHAUSTED", "OK", "OK"]


def test_a_request_over_the_size_limit_is_not_run(connect, server):
    client = connect(server, options=entries({"name": ALL, "maxRequestMessageBytes": 100})).ready()
    with fails("RESOURCE_EXHAUSTED", "100"):
        client.post(id="large", payload=bytes(200))
    assert server.runs("large") == 0


def test_the_option_that_turns_retries_off_beats_the_config(both):
    options = [("grpc.enable_retries", 0), *entries({"name": ALL, "retryPolicy": RETRY})]
    assert both(options, ("Get", {"failure": {}})) == [("UNAVAILABLE", 1)]


@with_futures
def test_timeout_caps_the_callers_and_replaces_the_default(connect, server):
    client = connect(server, options=entries({"name": SLOW, "timeout": "100s"}, {"name": POST})).ready()
    assert 90 < seconds_left(client.get()) < 102
    assert 90 < seconds_left(client.get(timeout=500)) < 102
    assert seconds_left(client.get(timeout=10)) < 11
    assert [90 < seconds_left(reply) < 102 for reply in client.download(count=1)] == [True]
    assert seconds_left(client.post(timeout=500)) > 400
    assert seconds_left(client.post()) is None


@with_futures
def test_a_hedging_policy_sends_its_attempts_and_cancels_them_all(connect, server):
    options = entries({"name": POST, "hedgingPolicy": {"maxAttempts": 3, "hedgingDelay": "0.01s"}})
    with fails("DEADLINE_EXCEEDED"):
        connect(server, options=options).ready().post(delay=NEVER, timeout=0.4)
    wait_for(lambda: server.stats().cancelled == server.stats().calls == 3)


@with_futures
def test_a_non_fatal_code_starts_the_next_hedge_and_a_fatal_one_ends_the_call(connect, server):
    hedging = {"maxAttempts": 3, "hedgingDelay": "3600s", "nonFatalStatusCodes": ["ABORTED"]}
    client = connect(server, options=entries({"name": GET, "hedgingPolicy": hedging}), follow=True).ready()
    assert client.get(failure={"status": "ABORTED", "fail_first": 2}).attempt == 3
    with fails("ABORTED", "attempt 3"):
        client.get(failure={"status": "ABORTED"})
    with fails("ABORTED", "attempt 1"):
        client.get(failure={"status": "ABORTED", "pushback": -1})
    with fails("UNAVAILABLE", "attempt 1"):
        client.get(failure={})
    assert len(client.events(Attempt)) == 8


def test_throttling_holds_hedges_back(connect, server):
    hedging = {"maxAttempts": 5, "hedgingDelay": "3600s", "nonFatalStatusCodes": ["UNAVAILABLE"]}
    throttling = {"maxTokens": 4, "tokenRatio": 0.1}
    client = connect(
        server, options=entries({"name": GET, "hedgingPolicy": hedging}, retryThrottling=throttling)
    )
    for last_attempt in (2, 1):
        with fails("UNAVAILABLE", f"attempt {last_attempt}"):
            client.get(failure={})
    assert len(client.events(Retrying)) == 1


@pytest.mark.parametrize(("name", "expected"), [("pick_first", {"a": 6}), ("round_robin", {"a": 3, "b": 3})])
def test_the_load_balancing_config_is_followed(connect, servers, name, expected):
    options = as_option(loadBalancingConfig=[{"unheard_of": {}}, {name: {}}])
    client = connect(servers(2), options=options, heartbeat=None).ready(len(expected))
    wait_for(lambda: client.get().server == "a")
    assert shares(client, 6) == expected
