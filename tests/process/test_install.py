"""After install(), grpcio's own factories make steady channels."""

import itertools

import grpc
import pytest
from grpc import insecure_channel as imported_beforehand
from opentelemetry.instrumentation.grpc import GrpcAioInstrumentorClient, GrpcInstrumentorClient
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import grpc_steady
from grpc_steady import Policy
from grpc_steady.events import CallEnd
from tests.process.calls import get, is_plain

FAIL_ONCE = {"failure": {"fail_first": 1}}


async def test_all_four_factories_with_their_arguments(kit, server):
    certificates = kit.certificates()
    tls = kit.server(in_process=True, **certificates.server_settings())
    options, events, intercepted = [("grpc.client_idle_timeout_ms", 7000)], [], []

    class Note(grpc.aio.UnaryUnaryClientInterceptor):
        async def intercept_unary_unary(self, continuation, details, request):
            intercepted.append(details.method)
            return await continuation(details, request)

    grpc_steady.install(policy=Policy(dns_refresh=3), on_event=events.append)
    for name, arguments in {
        "insecure_channel": [server.address],
        "secure_channel": [tls.address, certificates.channel_credentials()],
    }.items():
        with getattr(grpc, name)(*arguments, iter(options), grpc.Compression.Gzip) as channel:
            assert get(channel, **FAIL_ONCE).attempt == 2
        async with getattr(grpc.aio, name)(*arguments, options=options, interceptors=[Note()]) as aio_channel:
            assert (await get(aio_channel, **FAIL_ONCE)).attempt == 2
        for made in channel, aio_channel:
            assert made.snapshot().policy == Policy(dns_refresh=3, idle_timeout=7)
    assert len(intercepted) == 2
    assert sum(isinstance(event, CallEnd) for event in events) == 4


def test_tls_is_still_verified(kit):
    tls = kit.server(in_process=True, **kit.certificates().server_settings())
    grpc_steady.install(policy=Policy(outage_wait=0))
    with grpc.secure_channel(tls.address, kit.certificates().channel_credentials()) as channel:
        assert isinstance(channel, grpc_steady.Channel)
        with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            get(channel)


@pytest.mark.parametrize(
    ("target", "ours"),
    [
        ("orders:1", True),
        ("dns:///Orders:2", True),
        ("[::1]:1", True),
        ("1:1", False),
        ("my-orders:1", False),
    ],
)
def test_only_the_targets_that_match(target, ours):
    grpc_steady.install(["orders:*", "[::1]:*"])
    with imported_beforehand(target) as channel:
        assert is_plain(channel) is not ours


def test_both_can_be_called_twice_and_channels_outlive_it(server):
    grpc_steady.uninstall()
    grpc_steady.install("other:*")
    grpc_steady.install()
    with grpc.insecure_channel(server.address) as ours:
        grpc_steady.uninstall()
        grpc_steady.uninstall()
        with grpc.insecure_channel(server.address) as plain:
            assert is_plain(plain)
            assert (get(plain).attempt, get(ours, **FAIL_ONCE).attempt) == (1, 2)


@pytest.mark.parametrize(
    "arguments", [{"targets": [1]}, {"policy": {}}, {"on_event": 1}, {"config": "no-such-file.toml"}], ids=str
)
def test_a_mistake_is_raised_by_install_itself(arguments):
    with pytest.raises((TypeError, ValueError), match=next(iter(arguments))):
        grpc_steady.install(**arguments)
    with grpc.insecure_channel("orders:1") as channel:
        assert is_plain(channel)


@pytest.mark.parametrize(
    ("target", "options"), [("http://unused:1", []), ("unused:1", [("grpc.service_config", "{")])]
)
def test_a_channel_that_only_grpcio_would_make_is_left_to_it(caplog, target, options):
    grpc_steady.install()
    with grpc.insecure_channel(target, options) as channel:
        assert is_plain(channel)
    assert "left to plain grpcio" in caplog.text


@pytest.mark.parametrize(
    "steps",
    [
        steps
        for steps in itertools.permutations(["install", "instrument", "uninstall", "uninstrument"])
        if all(steps.index(name) < steps.index(f"un{name}") for name in ("install", "instrument"))
    ],
    ids=" ".join,
)
async def test_in_any_order_with_opentelemetry_each_call_is_one_span(request, monkeypatch, server, steps):
    spans, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    instrumentors = GrpcInstrumentorClient(), GrpcAioInstrumentorClient()
    # The sync one takes only the global provider, which can be set once.
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)
    for instrumentor in instrumentors:
        request.addfinalizer(instrumentor.uninstrument)
    on = dict.fromkeys(["install", "instrument"], False)
    for step in steps:
        on[step.removeprefix("un")] = not step.startswith("un")
        if "install" in step:
            getattr(grpc_steady, step)()
        else:
            for instrumentor in instrumentors:
                getattr(instrumentor, step)()
        for library in (grpc, grpc_steady):
            spans.clear()
            with library.insecure_channel(server.address) as channel:
                async with library.aio.insecure_channel(server.address) as aio_channel:
                    get(channel)
                    await get(aio_channel)
                    ours = [one for one in grpc_steady.snapshots() if one.target == server.address]
            assert len(ours) == 2 * (on["install"] or library is grpc_steady)
            assert len(spans.get_finished_spans()) == 2 * on["instrument"]


def test_snapshots_are_those_of_the_open_channels():
    def targets():
        return [snapshot.target for snapshot in grpc_steady.snapshots() if "listed" in snapshot.target]

    with grpc_steady.insecure_channel("listed-b:1"), grpc_steady.insecure_channel("listed-a:1"):
        assert targets() == ["listed-a:1", "listed-b:1"]
    assert targets() == []
