"""OpenTelemetry's gRPC instrumentation patches grpcio's factories. It must see each logical call once."""

import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry import trace
from opentelemetry.instrumentation.grpc import GrpcAioInstrumentorClient, GrpcInstrumentorClient

import grpc_steady
from grpc_slow.testing import async_wait_for
from grpc_slow.v1.slow_pb2 import DownloadRequest
from grpc_slow.v1.slow_pb2_grpc import SlowStub
from grpc_steady import Method, Policy
from grpc_steady._support import wire
from tests.environment.helpers import get, plain_server
from tests.harness.helpers import fails
from tests.neighbours.telemetry import Telemetry


class Recorder(grpc.GenericRpcHandler):
    """Get fails twice, then succeeds. Download sends one message, and lasts until it is cancelled."""

    def __init__(self):
        self.traceparents, self.heartbeat, self.stream_ended = [], threading.Event(), threading.Event()
        self.wait_for_heartbeat = False

    def service(self, details):
        if details.method == wire.HEARTBEAT_METHOD:
            self.heartbeat.set()
            return None
        self.traceparents.append(dict(details.invocation_metadata).get("traceparent"))
        if details.method.endswith("Download"):
            return grpc.unary_stream_rpc_method_handler(self.download)
        return grpc.unary_unary_rpc_method_handler(self.get)

    def get(self, request, context):
        if len(self.traceparents) <= 2:
            context.abort(grpc.StatusCode.UNAVAILABLE, "not yet")
        if self.wait_for_heartbeat:
            self.heartbeat.wait(10)
        return b""

    def download(self, request, context):
        context.add_callback(self.stream_ended.set)
        yield b""
        self.stream_ended.wait(20)


@pytest.fixture
def recorder():
    recorder = Recorder()
    with plain_server(recorder) as port:
        recorder.address = f"127.0.0.1:{port}"
        yield recorder


@pytest.fixture
def telemetry(steady, monkeypatch):
    telemetry = Telemetry()
    # The sync instrumentor takes only the global provider, which can be set just once in a process.
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: telemetry.tracers)
    instrumentor = GrpcInstrumentorClient() if steady is grpc_steady else GrpcAioInstrumentorClient()
    instrumentor.instrument()
    yield telemetry
    instrumentor.uninstrument()


async def test_a_retried_call_is_one_span_and_every_attempt_carries_it(recorder, telemetry, connect):
    with telemetry.tracer.start_as_current_span("request"):
        await get(connect(recorder.address))
    span, request = await async_wait_for(lambda: len(telemetry.spans()) >= 2 and telemetry.spans())
    assert (span.parent, span.status.is_ok) == (request.context, True)
    assert [int(header.split("-")[2], 16) for header in recorder.traceparents] == [span.context.span_id] * 3


async def test_a_secure_channel_is_traced_too(kit, telemetry, connect):
    certificates = kit.certificates()
    server = kit.server(in_process=True, **certificates.server_settings())
    await get(connect(server.address, certificates.channel_credentials()))
    [span] = await async_wait_for(telemetry.spans)
    assert span.name.endswith("slow.v1.Slow/Get")


async def test_a_channel_made_where_there_is_no_loop_is_traced_too(recorder, telemetry, connect):
    with ThreadPoolExecutor(1) as thread:
        channel = thread.submit(connect, recorder.address).result()
    await get(channel)
    assert len(await async_wait_for(telemetry.spans)) == 1


async def test_heartbeats_make_no_spans(recorder, telemetry, connect):
    channel = connect(recorder.address, policy=Policy(heartbeat=True))
    await get(channel)
    recorder.wait_for_heartbeat = True
    await get(channel)
    assert recorder.heartbeat.is_set()
    await async_wait_for(lambda: len(telemetry.spans()) >= 2)
    assert [span.name.rpartition("/")[2] for span in telemetry.spans()] == ["Get", "Get"]


async def test_our_span_goes_under_the_instrumentations(recorder, telemetry, connect):
    await get(connect(recorder.address, on_event=telemetry.hook))
    ours, theirs = await async_wait_for(lambda: len(telemetry.spans()) >= 2 and telemetry.spans())
    assert (ours.parent, ours.attributes["grpc_steady.attempts"]) == (theirs.context, 3)


async def test_a_stream_can_be_cancelled_as_on_plain_grpcio(recorder, telemetry, connect):
    stream = SlowStub(connect(recorder.address)).Download(DownloadRequest())
    if isinstance(stream, grpc.aio.Call):
        await anext(aiter(stream))
        assert stream.cancel()
    else:
        # The sync instrumentation hands back a generator, which has no cancel().
        with grpc.insecure_channel(recorder.address) as plain:
            assert type(SlowStub(plain).Download(DownloadRequest())) is type(stream)
        next(stream)
        stream.close()
    await async_wait_for(recorder.stream_ended.is_set)
    assert recorder.traceparents[0]


async def test_the_channel_can_still_cancel_its_own_attempts(recorder, telemetry, connect):
    channel = connect(recorder.address, policy=Policy(methods={"*": Method(message_timeout=0.3, retry=None)}))
    stream = SlowStub(channel).Download(DownloadRequest())
    with fails("DEADLINE_EXCEEDED", "message_timeout"):
        [reply async for reply in stream] if isinstance(stream, grpc.aio.Call) else list(stream)
    await async_wait_for(recorder.stream_ended.is_set)
