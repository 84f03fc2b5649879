"""Our own metrics and spans."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import grpc
import pytest
from opentelemetry.semconv.attributes import (
    error_attributes,
    network_attributes,
    rpc_attributes,
    server_attributes,
)
from opentelemetry.trace import SpanKind, StatusCode

from grpc_slow.testing import async_wait_for, wait_for
from grpc_steady import Hedge, Method, Policy, Retry, events
from grpc_steady.otel import AdmissionMetrics
from grpc_steady.otel import _hook as hook
from grpc_steady.otel import _metrics as metrics
from grpc_steady.otel._labels import canonical_target
from grpc_steady.server import Admission
from tests.environment.helpers import call_until, done, get
from tests.harness.helpers import fails
from tests.neighbours.telemetry import Telemetry
from tests.server.calls import plain_channel

FLAKY = {"status": "UNAVAILABLE", "fail_first": 2}
STEADY_BACKOFF = Policy(methods={"*": Method(retry=Retry(initial_backoff=0.01, jitter=0))})
UNAVAILABLE = grpc.StatusCode.UNAVAILABLE


@pytest.fixture
def telemetry():
    return Telemetry()


def by(label, points):
    return {point.attributes[label]: point.count for point in points}


def call_end(call, method="a.B/C", attempts=1):
    return events.CallEnd(
        target="b:1", method=method, call=call, code=UNAVAILABLE, attempts=attempts, duration=1
    )


def retrying(call, number, reason, delay=0):
    return events.Retrying(
        target="b:1", method="a.B/C", call=call, number=number, delay=delay, code=UNAVAILABLE, reason=reason
    )


async def test_calls_and_attempts_go_under_grpcs_names(connect, server, telemetry):
    channel = connect(server.address, policy=STEADY_BACKOFF, on_event=telemetry.hook)
    await get(channel)
    await get(channel, failure=FLAKY)
    found = telemetry.metrics()
    [started], [retries] = found["grpc.client.attempt.started"], found["grpc.client.call.retries"]
    [delay] = found["grpc.client.call.retry_delay"]
    assert started.attributes == {
        "grpc.method": "slow.v1.Slow/Get",
        "grpc.target": f"dns:///{server.address}",
    }
    assert started.value == server.stats().calls == 4
    assert by("grpc.status", found["grpc.client.attempt.duration"]) == {"OK": 2, "UNAVAILABLE": 2}
    assert by("grpc.status", found["grpc.client.call.duration"]) == {"OK": 2}
    assert (retries.count, retries.sum) == (1, 2)
    assert (delay.count, delay.sum) == (2, pytest.approx(0.03, abs=0.002))
    assert delay.explicit_bounds[:3] == (0, 0.00001, 0.00005)
    assert not found.keys() & {"grpc.client.call.hedges", "grpc.client.call.transparent_retries"}


async def test_a_hedge_is_counted_as_one(connect, server, telemetry):
    policy = Policy(connections_per_address=2, methods={"*": Method(hedge=Hedge(delay=0.001))})
    channel = connect(server.address, policy=policy, on_event=telemetry.hook)
    await call_until(channel, lambda _: "grpc.client.call.hedges" in telemetry.metrics())
    found = telemetry.metrics()
    assert found["grpc.client.call.hedges"][0].sum == 1
    assert "grpc.client.call.retries" not in found


async def test_connections_and_lookups_are_measured(connect, server, kit, telemetry):
    addresses = [server.address, kit.reserved_port().address]
    channel = connect("orders", resolver=lambda: addresses, on_event=telemetry.hook)
    await get(channel)
    await async_wait_for(lambda: len(telemetry.metrics().get("grpc_steady.dial.duration", ())) == 2)
    assert (await async_wait_for(lambda: telemetry.metrics().get("grpc_steady.connection.count")))[
        0
    ].value == 1
    await done(channel.close())
    await async_wait_for(lambda: "grpc_steady.connection.duration" in telemetry.metrics())
    found = telemetry.metrics()
    assert found["grpc_steady.connection.count"][0].value == 0
    assert by("grpc_steady.reason", found["grpc_steady.connection.duration"]) == {"channel closed": 1}
    assert by("grpc_steady.outcome", found["grpc_steady.dial.duration"]).keys() == {"ok", "error"}
    assert by("grpc_steady.outcome", found["grpc_steady.lookup.duration"]).keys() == {"ok"}


async def test_one_span_holds_a_calls_attempts_under_the_callers_span(connect, server, telemetry):
    channel = connect(server.address, policy=STEADY_BACKOFF, on_event=telemetry.hook)
    with telemetry.tracer.start_as_current_span("request"):
        await get(channel, failure=FLAKY)
    span, request = telemetry.spans()
    assert (span.name, span.kind, span.parent) == ("slow.v1.Slow/Get", SpanKind.CLIENT, request.context)
    assert (span.attributes["grpc_steady.attempts"], span.status.is_ok) == (3, True)
    assert [event.name for event in span.events] == ["attempt", "retrying", "attempt", "retrying", "attempt"]
    assert [event.attributes["grpc.status"] for event in span.events[::2]] == [
        "UNAVAILABLE",
        "UNAVAILABLE",
        "OK",
    ]
    times = [request.start_time, span.start_time, *(event.timestamp for event in span.events), span.end_time]
    assert times == sorted(times)


async def test_a_span_follows_the_rpc_conventions(connect, server, telemetry):
    with fails("NOT_FOUND"):
        await get(
            connect(f"localhost:{server.port}", on_event=telemetry.hook), failure={"status": "NOT_FOUND"}
        )
    [span] = telemetry.spans()
    assert span.attributes.items() >= {
        (rpc_attributes.RPC_SYSTEM_NAME, "grpc"),
        (rpc_attributes.RPC_METHOD, "slow.v1.Slow/Get"),
        (rpc_attributes.RPC_STATUS_CODE, "NOT_FOUND"),
        ("rpc.response.status_code", "NOT_FOUND"),
        (error_attributes.ERROR_TYPE, "NOT_FOUND"),
        (server_attributes.SERVER_ADDRESS, "localhost"),
        (server_attributes.SERVER_PORT, server.port),
        (network_attributes.NETWORK_PEER_ADDRESS, server.host),
        (network_attributes.NETWORK_PEER_PORT, server.port),
    }


@pytest.mark.parametrize(
    ("target", "address", "port"),
    [
        ("dns://127.0.0.1:53/orders", "orders", 443),
        ("[::1]:7", "::1", 7),
        ("unix:///run/orders", "/run/orders", None),
        ("ipv4:127.0.0.1:1,127.0.0.2:1", "ipv4:127.0.0.1:1,127.0.0.2:1", None),
    ],
)
def test_the_server_of_a_span(telemetry, target, address, port):
    telemetry.hook(replace(call_end(1), target=target))
    [span] = telemetry.spans()
    assert (span.attributes["server.address"], span.attributes.get("server.port")) == (address, port)


@pytest.mark.parametrize(("wait_for_ready", "code"), [(False, "UNAVAILABLE"), (True, "DEADLINE_EXCEEDED")])
async def test_a_call_that_found_no_backend_is_a_failed_attempt(
    connect, kit, telemetry, wait_for_ready, code
):
    channel = connect(kit.reserved_port().address, on_event=telemetry.hook)
    with fails(code):
        await get(channel, wait_for_ready=wait_for_ready, timeout=0.05 if wait_for_ready else 10)
    [span], found = telemetry.spans(), telemetry.metrics()
    assert (span.status.status_code, span.attributes["grpc_steady.attempts"]) == (StatusCode.ERROR, 0)
    assert "network.peer.address" not in span.attributes
    assert found["grpc.client.attempt.started"][0].value == 1
    assert by("grpc.status", found["grpc.client.attempt.duration"]) == {code: 1}


def test_a_retry_that_found_no_backend_is_one_too(telemetry):
    telemetry.hook(replace(retrying(1, 2, "backoff", delay=1), time=100))
    telemetry.hook(replace(call_end(1, attempts=1), time=103))
    found = telemetry.metrics()
    assert (found["grpc.client.attempt.duration"][0].sum, found["grpc.client.call.retries"][0].sum) == (2, 1)


async def test_metrics_can_tell_the_backends_apart(connect, server, kit, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_ADDRESSES", 2)
    telemetry, other = Telemetry(backend_addresses=True), kit.server(in_process=True)
    channel = connect(f"ipv4:{server.address},{other.address}", on_event=telemetry.hook)
    await call_until(channel, lambda reply: reply.server == server.name)
    await call_until(channel, lambda reply: reply.server == other.name)
    telemetry.hook(events.Eject(target="b:1", address="127.0.0.1:1", connection=1, reason="failing"))
    found = telemetry.metrics()
    served = {one.address: one.stats().calls for one in (server, other)}
    assert by("grpc_steady.address", found["grpc.client.attempt.duration"]) == served
    assert by("grpc_steady.address", found["grpc_steady.dial.duration"]) == dict.fromkeys(served, 1)
    assert found["grpc_steady.connection.ejections"][0].attributes["grpc_steady.address"] == "other"
    assert "grpc_steady.address" not in found["grpc.client.call.duration"][0].attributes


def test_admission_reports_its_line_waits_and_refusals(telemetry):
    def level(name):
        return telemetry.metrics()[f"grpc_steady.admission.{name}"][0].value

    released, hook = threading.Event(), AdmissionMetrics(meter_provider=telemetry.meters)
    methods = {"C": grpc.unary_unary_rpc_method_handler(lambda request, context: released.wait(30) and b"!")}
    with ThreadPoolExecutor(2) as pool, ThreadPoolExecutor(1) as workers:
        admission = Admission(1, max_waiting=1, on_event=hook, threads=workers)
        hook.watch(admission)
        own = grpc.server(pool, [grpc.method_handlers_generic_handler("a.B", methods)], [admission])
        port = own.add_insecure_port("127.0.0.1:0")
        own.start()
        try:
            with plain_channel(f"127.0.0.1:{port}") as channel:
                calls = [channel.unary_unary("/a.B/C").future(b"") for _ in range(3)]
                wait_for(lambda: any(call.done() for call in calls))
                assert [level(name) for name in ("workers", "running", "waiting", "places")] == [1, 1, 1, 0]
                released.set()
                assert sorted(call.code().name for call in calls) == ["OK", "OK", "RESOURCE_EXHAUSTED"]
        finally:
            released.set()
            own.stop(None).wait()
    found = telemetry.metrics()
    [refusals] = found["grpc_steady.admission.refusals"]
    assert (refusals.value, refusals.attributes) == (
        1,
        {"grpc.method": "a.B/C", "grpc_steady.reason": "line full"},
    )
    assert by("grpc_steady.outcome", found["grpc_steady.admission.wait"]) == {"admitted": 2, "refused": 1}
    assert level("waiting") == 0


def test_an_export_of_spans_makes_no_span(telemetry):
    telemetry.hook(call_end(1, "opentelemetry.proto.collector.trace.v1.TraceService/Export"))
    assert (telemetry.spans(), len(telemetry.metrics()["grpc.client.call.duration"])) == ((), 1)


def test_ejections_and_addresses_are_counted(telemetry):
    connection = {"target": "b:1", "address": "127.0.0.1:1", "connection": 1}
    telemetry.hook(events.Eject(reason="failing", **connection))
    telemetry.hook(events.Restore(**connection))
    telemetry.hook(
        events.Lookup(target="b:1", addresses=("x", "y"), added=(), removed=(), duration=0, error="no")
    )
    found = telemetry.metrics()
    assert found["grpc_steady.connection.ejections"][0].attributes["grpc_steady.reason"] == "failing"
    assert found["grpc_steady.connection.restorations"][0].value == 1
    assert found["grpc_steady.lookup.addresses"][0].value == 2
    assert by("grpc_steady.outcome", found["grpc_steady.lookup.duration"]) == {"error": 1}


def test_a_call_that_did_not_run_or_ended_while_backing_off_made_no_retry(telemetry):
    for event in (retrying(1, 2, "not run"), retrying(1, 3, "backoff", delay=60), call_end(1, attempts=2)):
        telemetry.hook(event)
    found = telemetry.metrics()
    assert found["grpc.client.call.transparent_retries"][0].sum == 1
    assert found["grpc.client.call.retry_delay"][0].sum < 60
    assert not found.keys() & {"grpc.client.call.retries", "grpc.client.attempt.started"}


def test_method_labels_and_calls_that_never_end_are_bounded(monkeypatch):
    monkeypatch.setattr(metrics, "MAX_METHODS", 2)
    monkeypatch.setattr(hook, "MAX_OPEN_CALLS", 2)
    telemetry = Telemetry()
    for call in range(4):
        telemetry.hook(retrying(call, 2, "backoff"))
    for call in range(4):
        telemetry.hook(call_end(call, f"a.B/{call}"))
    assert by("grpc.method", telemetry.metrics()["grpc.client.call.duration"]) == {
        "a.B/0": 1,
        "a.B/1": 1,
        "other": 2,
    }
    assert [len(span.events) for span in telemetry.spans()] == [0, 0, 1, 1]


def test_a_target_label_has_a_scheme():
    with_scheme = ["dns:///orders:1", "dns://127.0.0.1:53/orders:1", "ipv4:127.0.0.1:1", "unix:/run/orders"]
    assert [canonical_target(target) for target in with_scheme] == with_scheme
    assert canonical_target("orders:1") == "dns:///orders:1"


def test_without_the_extra_the_error_says_what_to_install():
    program = "import sys; sys.modules['opentelemetry'] = None; import grpc_steady.otel"
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=30)
    assert "pip install 'grpc-steady[otel]'" in finished.stderr.splitlines()[-1]
