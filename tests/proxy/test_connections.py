"""The proxy keeps a gRPC server's rules for connections."""

import socket
from concurrent.futures import ThreadPoolExecutor

import h2.events
import pytest
from grpc import StatusCode
from h2.errors import ErrorCodes

import grpc_steady
from grpc_slow.proxy.session import Session
from grpc_slow.testing import wait_for
from grpc_slow.v1.slow_pb2 import DownloadRequest, GetRequest, PostRequest
from grpc_slow.v1.slow_pb2_grpc import SlowStub
from tests.proxy import bare
from tests.server.calls import code_of, error_of, ms, read_all, slow_stub
from tests.tools.probe.test_limits import assert_within_jitter, survey

SLOW_STREAM = DownloadRequest(count=5, pace={"interval": ms(100)})


@pytest.fixture
def proxy_with(kit, server):
    return lambda **settings: kit.server(upstream=server.address, in_process=True, **settings)


async def test_the_probe_finds_its_limits(proxy_with):
    proxy = proxy_with(max_connection_age=1.2, max_connection_idle=0.6, max_concurrent_streams=3)
    found = await survey(proxy.address, watch_for=6)
    assert (found.status, found.max_concurrent_streams) == ("healthy", 3)
    assert_within_jitter(found.limits.max_connection_age, 1.2)
    assert_within_jitter(found.limits.max_connection_idle, 0.6)


@pytest.mark.parametrize(("grace", "code"), [(None, StatusCode.OK), (0.05, StatusCode.UNAVAILABLE)])
def test_a_call_outlives_the_max_age_but_not_its_grace(proxy_with, grace, code):
    with slow_stub(proxy_with(max_connection_age=0.2, max_connection_age_grace=grace).address) as stub:
        assert read_all(stub.Download(DownloadRequest(count=8, pace={"interval": ms(100)})))[1] == code


@pytest.mark.parametrize(
    ("settings", "answered"),
    [
        ({}, 4),
        ({"max_ping_strikes": 0}, 10),
        ({"keepalive_min_time": 0, "keepalive_permit_without_calls": True}, 10),
    ],
)
def test_ping_strikes(proxy_with, settings, answered):
    with bare.Client(proxy_with(**settings)) as client:
        for _ in range(10):
            client.session.ping(bytes(8))
        acks = 0
        for event in client.events():
            acks += isinstance(event, h2.events.PingAckReceived)
            if isinstance(event, h2.events.ConnectionTerminated):
                assert (event.error_code, event.additional_data) == (
                    ErrorCodes.ENHANCE_YOUR_CALM,
                    b"too_many_pings",
                )
            if acks == 10:
                break
    assert acks == answered


def test_keepalive_spares_a_quiet_client_and_drops_one_that_is_gone(kit, proxy_with, server):
    relay = kit.relay(proxy_with(keepalive_time=0.05, keepalive_timeout=0.5).address)
    with slow_stub(relay.address) as stub:
        assert code_of(stub.Get, GetRequest(delay=ms(700))) == StatusCode.OK
        call = stub.Get.future(GetRequest(delay=ms(60_000)))
        wait_for(lambda: server.stats().open_calls)
        relay.black_hole()
        wait_for(lambda: server.stats().cancelled == 1)
        call.cancel()


def test_a_stream_past_the_limit_is_refused_and_the_others_go_on(proxy_with):
    with bare.Client(proxy_with(max_concurrent_streams=1)) as client:
        client.session.send_headers(1, bare.request_headers("/slow.v1.Slow/Get"))
        assert client.call("/slow.v1.Slow/Get").reset == ErrorCodes.REFUSED_STREAM
        client.session.send_data(1, bare.EMPTY_MESSAGE, end_stream=True)
        answer = bare.Seen()
        assert any(map(answer.take, client.events()))
    assert (b"grpc-status", b"0") in answer.trailers


def test_a_request_size_limit(proxy_with, server):
    with slow_stub(proxy_with(max_request_size=1000).address) as stub:
        error = error_of(stub.Post, PostRequest(id="large", payload=bytes(1000)))
        assert code_of(stub.Post, PostRequest(payload=bytes(900))) == StatusCode.OK
    assert grpc_steady.explain(error).cause is grpc_steady.Cause.REQUEST_TOO_LARGE_FOR_SERVER
    assert server.runs("large") == 0


@pytest.mark.parametrize(
    "sent",
    [b"GET / HTTP/1.1\r\n\r\n", bare.lax_session(True).data_to_send() + b"\xff" * 9],
    ids=["HTTP/1", "huge frame"],
)
def test_a_client_that_does_not_speak_http2_is_hung_up_on(proxy, sent, caplog):
    with socket.create_connection((proxy.host, proxy.port), timeout=10) as peer:
        peer.sendall(sent)
        assert len(peer.makefile("rb").read()) < 200
    assert not caplog.records


def test_a_drain_fails_no_call_of_a_channel_with_another_proxy(proxy_with, server):
    leaving, staying = proxy_with(), proxy_with()

    def write(worker):
        number = 0
        while leaving.running:
            stub.Post(PostRequest(id=f"{worker}-{(number := number + 1)}"), timeout=10)
        return number

    with (
        grpc_steady.insecure_channel(f"ipv4:{leaving.address},{staying.address}") as channel,
        ThreadPoolExecutor(2) as pool,
    ):
        stub = SlowStub(channel)
        writers = [pool.submit(write, worker) for worker in range(2)]
        wait_for(lambda: leaving.stats().calls)
        leaving.drain()
        written = sum(writer.result() for writer in writers)
    assert list(server.run_counts().values()) == [1] * written


def test_a_drain_waits_for_open_calls(proxy_with):
    proxy = proxy_with(drain_notice=0)
    with slow_stub(proxy.address) as stub:
        call = stub.Download(SLOW_STREAM)
        next(call)
        proxy.drain()
        assert len(list(call)) == 4


def test_a_session_forgets_closed_streams_and_leaves_the_limit_to_its_user():
    """Pins what `Session` assumes about h2."""
    client, server = Session(client_side=True), Session(client_side=False, stream_limit=1)
    client.initiate_connection()
    for number in range(200):
        stream = client.get_next_available_stream_id()
        client.send_headers(stream, bare.request_headers("/a.B/C"))
        if number >= 5:
            client.reset_stream(stream)
        server.receive_data(client.data_to_send())
    assert 5 <= len(client.streams) == len(server.streams) <= 12
