"""The advice runs as pasted, fits the findings, and draws no GOAWAY."""

import asyncio
import json
import tomllib

import grpc
import pytest
from grpc_health.v1 import health, health_pb2_grpc
from hypothesis import given, settings
from hypothesis import strategies as st

import grpc_steady
from grpc_steady._policy import config_file
from grpc_steady_tools.probe.advice import advise
from grpc_steady_tools.probe.findings import Backend, Findings, Limits, PingTolerance
from tests.tools.cli.running import run
from tests.tools.probe import peers
from tests.tools.probe.test_limits import survey


def pasted(advice):
    names = {}
    exec(f"{advice.policy_code()}\n{advice.options_code()}", names)
    return names["policy"], names["options"]


def advice_for(*backends, **found):
    healthy = [Backend(address="127.0.0.1:1", status="healthy", **backend) for backend in backends]
    return advise(Findings(target="orders:1", backends=healthy, **found), "")


def tolerating(interval):
    return PingTolerance(tolerated=interval, refused=None, during_call=True)


def test_nothing_seen_leaves_the_defaults():
    policy, options = pasted(advice_for({}, dns_ttl=600))
    assert policy == grpc_steady.Policy()
    assert dict(options)["grpc.keepalive_time_ms"] > 300_000


@settings(derandomize=True, max_examples=50, deadline=None)
@given(limit=st.floats(0.05, 10_000), jitter=st.floats(0.9, 1.1))
def test_the_client_acts_first_whatever_the_jitter(limit, jitter):
    seen = Limits(max_connection_age=limit * jitter, max_connection_idle=limit * jitter)
    policy, options = pasted(advice_for({"limits": Limits()}, {"limits": seen}))
    assert policy.connection_lifetime * 1.1 < limit * 0.9
    assert policy.idle_timeout < limit * 0.9
    assert 2 * dict(options)["grpc.client_idle_timeout_ms"] / 1000 < limit * 0.9


@pytest.mark.parametrize(
    ("tolerated", "interval"), [((0,), 10), ((1, 30), 33), ((1, None), 305), ((300,), 305)]
)
def test_pings_are_only_as_fast_as_every_backend_was_seen_to_tolerate(tolerated, interval):
    policy, options = pasted(advice_for(*({"pings": tolerating(one)} for one in tolerated)))
    assert policy.keepalive.interval == interval == dict(options)["grpc.keepalive_time_ms"] / 1000


def test_a_silent_drop_is_met_with_pings_or_else_with_a_note():
    limits = Limits(silent_drop=12, silence_survived=6)
    policy, _ = pasted(advice_for({"limits": limits, "pings": tolerating(1)}))
    assert policy.idle_timeout == policy.keepalive.interval == 4
    assert "--pings" in advice_for({"limits": limits}).notes[0]


def test_several_backends_with_a_stream_limit():
    backend = {"health": "SERVING", "health_watch": "SERVING", "max_concurrent_streams": 2}
    policy, options = pasted(advice_for(backend, backend))
    config = dict(options)["grpc.service_config"]
    assert policy.health_service == ""
    assert set(json.loads(config)) == {"loadBalancingConfig", "healthCheckConfig", "connectionScaling"}
    with (
        peers.grpcio_server(add=peers.standard_services()) as target,
        grpc.insecure_channel(target, options) as channel,
    ):
        assert channel.unary_unary("/t.T/Echo")(b"hello", timeout=10) == b"hello"


def guarded_health(refuses):
    """`refuses(method, metadata)` says whether a health call is turned away."""

    class Guarded(health.HealthServicer):
        def Check(self, request, context):
            self._guard("Check", context)
            return super().Check(request, context)

        def Watch(self, request, context):
            self._guard("Watch", context)
            return super().Watch(request, context)

        def _guard(self, method, context):
            if refuses(method, dict(context.invocation_metadata())):
                context.abort(grpc.StatusCode.UNAUTHENTICATED, "no")

    return lambda server: health_pb2_grpc.add_HealthServicer_to_server(Guarded(False), server)


@pytest.mark.parametrize(
    ("refuses", "streams", "followed"),
    [
        (lambda method, metadata: False, 100, ""),
        (lambda method, metadata: "authorization" not in metadata, 100, None),
        (lambda method, metadata: method == "Watch", 100, None),
        (lambda method, metadata: False, 1, None),
    ],
    ids=["open", "wants a token", "no watch", "one stream"],
)
def test_health_is_followed_only_if_a_channel_can(refuses, streams, followed):
    limit = {"grpc.max_concurrent_streams": streams, "grpc.http.overload_protection": 0}
    with peers.grpcio_server(limit, add=guarded_health(refuses)) as target:
        advice = run("probe", target, "-plaintext", "-json", "-H", "authorization: t").json["advice"]
        exec(advice["python"], names := {})
        with grpc_steady.insecure_channel(target, policy=names["policy"]) as channel:
            assert channel.unary_unary("/t.T/Echo")(b"hello", timeout=10) == b"hello"
    assert names["policy"].health_service == followed
    assert any("Do not let the channel follow" in note for note in advice["notes"]) == (followed is None)


def test_the_advice_as_a_config_file():
    seen = {"limits": Limits(max_connection_age=3), "pings": tolerating(0)}
    backend = Backend(address="a:1", status="healthy", health="SERVING", health_watch="SERVING", **seen)
    advice = advise(Findings(target="a:1", backends=[backend]), 'é"\\\n')
    loaded = config_file.parse("advice", advice.config_file("[::1]:1").encode()).policy("[::1]:1")
    assert loaded == pasted(advice)[0]
    assert (loaded.connection_lifetime, loaded.keepalive.interval) == (2, 10)


def test_toml_is_all_that_stdout_holds_even_with_no_server():
    with peers.grpcio_server() as target, peers.closed_port() as closed:
        assert tomllib.loads(run("probe", target, "-plaintext", "-toml").out) == {"targets": {target: {}}}
        failed = run("probe", closed, "-plaintext", "-toml")
    assert (failed.code, tomllib.loads(failed.out), "refused" in failed.out) == (3, {}, True)


async def assert_advice_draws_no_goaway(server, limit, *, busy):
    """Run the advised policy beside the default one, until well after that has drawn a GOAWAY."""
    advised, default = [], []

    def goaways(events):
        return [event for event in events if getattr(event, "reason", None) in ("goaway", "lost")]

    with server({limit: 1200}) as target:
        policy, _ = pasted(advise(await survey(target, watch_for=1.6), ""))
        async with (
            grpc_steady.aio.insecure_channel(target, policy=policy, on_event=advised.append) as ours,
            grpc_steady.aio.insecure_channel(target, on_event=default.append) as control,
        ):
            rounds_after_goaway = 0
            for number in range(400):
                if busy or number == 0:
                    await asyncio.gather(*(one.unary_unary("/t.T/Echo")(b"") for one in (ours, control)))
                await asyncio.sleep(0.05)
                for one in ours, control:
                    one.get_state()  # an idle channel looks at its connections only when asked
                rounds_after_goaway += bool(goaways(default))
                if rounds_after_goaway == 10:  # longer than the jitter between two connections
                    break
    assert goaways(default)
    assert goaways(advised) == []


async def test_the_advice_applied_draws_no_goaway():
    await asyncio.gather(
        assert_advice_draws_no_goaway(peers.grpcio_server, "grpc.max_connection_age_ms", busy=True),
        assert_advice_draws_no_goaway(peers.grpcio_server, "grpc.max_connection_idle_ms", busy=False),
    )


async def test_the_advice_applied_draws_no_goaway_from_grpc_js():
    await assert_advice_draws_no_goaway(peers.grpc_js_server, "grpc.max_connection_age_ms", busy=True)
