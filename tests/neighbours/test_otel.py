"""Our own metrics and spans."""

import subprocess
import sys

import grpc
import pytest
from opentelemetry.trace import SpanKind, StatusCode

from grpc_slow.testing import async_wait_for
from grpc_steady import Hedge, Method, Policy, Retry, events
from grpc_steady.otel import _hook as hook
from grpc_steady.otel import _metrics as metrics
from grpc_steady.otel._labels import canonical_target
from tests.environment.helpers import call_until, done, get
from tests.harness.helpers import fails
from tests.neighbours.telemetry import Telemetry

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


async def test_a_call_that_found_no_backend_is_an_error_span(connect, kit, telemetry):
    with fails("UNAVAILABLE"):
        await get(connect(kit.reserved_port().address, on_event=telemetry.hook), wait_for_ready=False)
    [span] = telemetry.spans()
    assert (span.status.status_code, span.attributes["grpc_steady.attempts"]) == (StatusCode.ERROR, 0)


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
    assert "grpc.client.call.retries" not in found


def test_method_labels_and_calls_that_never_end_are_bounded(telemetry, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_METHODS", 2)
    monkeypatch.setattr(hook, "MAX_OPEN_CALLS", 2)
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
