import contextlib
import itertools
import logging
import queue
import threading
import time

import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

from grpc_slow.proxy.upstream import MAX_CONNECTIONS
from grpc_slow.settings import Settings
from grpc_slow.testing import Server, StartError, wait_for
from grpc_slow.testing.runners import ThreadRunner
from grpc_slow.v1.slow_pb2 import ChatRequest, DownloadRequest, GetRequest, UploadRequest
from grpc_steady import Cause, explain
from tests.server.calls import RETRYING, code_of, error_of, ms, plain_channel, read_all, slow_stub
from tests.server.test_reflection import VERSIONS, listed_services
from tests.tools.probe import peers


def test_all_four_kinds_of_call_pass(proxy, server):
    with slow_stub(proxy.address) as stub:
        assert stub.Get(GetRequest(size=3_000_000, payload=bytes(3_000_000))).server == server.name
        assert [reply.number for reply in stub.Download(DownloadRequest(count=50))] == list(range(50))
        assert stub.Upload(iter([UploadRequest(payload=b"ab")] * 50)).received_bytes == 100
        assert stub.Upload(iter([])).received == 0
        turns = queue.SimpleQueue()
        chat = stub.Chat(iter(turns.get, None))
        for number in range(3):
            turns.put(ChatRequest())
            assert next(chat).number == number
        turns.put(None)
        assert read_all(chat) == ([], StatusCode.OK)


@pytest.mark.parametrize("code", [StatusCode.OK, StatusCode.NOT_FOUND])
def test_metadata_headers_trailers_and_status_are_unchanged(in_front_of, code):
    sent = (("a", "1"), ("a", "2"), ("b-bin", b"\x00\xff"))
    trailers = (("t", "x"), ("grpc-status-details-bin", b"\x08\x05rich"))

    def echo(requests, context):
        request = next(requests)
        context.send_initial_metadata([item for item in context.invocation_metadata() if item.key[0] in "ab"])
        context.set_trailing_metadata(trailers)
        context.set_code(code)
        context.set_details("Олена\n100%")
        yield request

    with plain_channel(in_front_of(echo).address) as channel:
        call = channel.unary_stream("/any.Service/Method")(b"", metadata=sent)
        assert read_all(call) == ([b""], code)
    assert call.initial_metadata() == sent
    assert call.trailing_metadata() == trailers
    assert code == StatusCode.OK or call.details() == "Олена\n100%"


def test_empty_headers_arrive_before_any_reply(in_front_of):
    def greet(requests, context):
        context.send_initial_metadata(())
        yield from requests

    with plain_channel(in_front_of(greet).address) as channel:
        turns = queue.SimpleQueue()
        call = channel.stream_stream("/any.Service/Method")(iter(turns.get, None), timeout=10)
        call.initial_metadata()
        turns.put(b"x")
        turns.put(None)
        assert read_all(call) == ([b"x"], StatusCode.OK)


def test_a_failure_without_headers_can_still_be_retried_by_grpcio(proxy):
    with slow_stub(proxy.address, RETRYING) as stub:
        assert stub.Get(GetRequest(id="a", failure={"fail_first": 2})).id == "a"


def test_a_refusal_in_the_middle_of_an_upload_keeps_its_status(proxy):
    requests = [UploadRequest(failure={"status": "ABORTED", "details": "no"})]
    with slow_stub(proxy.address) as stub:
        for _ in range(40):
            ballast = itertools.repeat(UploadRequest(payload=bytes(200_000)), 1000)
            error = error_of(stub.Upload, itertools.chain(requests, ballast))
            assert (error.code(), error.details()) == (StatusCode.ABORTED, "no")


def test_the_deadline_passes_less_the_delay(proxy):
    proxy.set_faults(delay=0.1)
    with slow_stub(proxy.address) as stub:
        assert 0 < stub.Get(GetRequest(), timeout=5).deadline_left.ToMilliseconds() < 4950
        assert not stub.Get(GetRequest()).HasField("deadline_left")


def test_a_cancel_reaches_the_upstream(proxy, server):
    with slow_stub(proxy.address) as stub:
        call = stub.Get.future(GetRequest(delay=ms(60_000)))
        wait_for(lambda: server.stats().open_calls)
        call.cancel()
        wait_for(lambda: server.stats().cancelled == 1)


def test_a_cancelled_upload_is_never_passed_on_as_a_whole_one(proxy, server):
    with slow_stub(proxy.address) as stub:
        for number in range(1, 21):
            turns = queue.SimpleQueue()
            call = stub.Upload.future(iter(turns.get, None))
            turns.put(UploadRequest(id="half"))
            wait_for(lambda number=number: server.runs("half") == number)
            call.cancel()
            turns.put(None)
    wait_for(lambda: server.stats().cancelled == 20)


def test_a_reader_that_stops_holds_the_upstream_back(in_front_of):
    sent = []
    stopped = threading.Event()

    def flood(requests, context):
        context.add_callback(stopped.set)
        for number in range(1000):
            sent.append(number)
            yield bytes(1_000_000)

    def has_stalled():
        before = len(sent)
        time.sleep(0.2)
        return len(sent) == before

    with plain_channel(in_front_of(flood).address) as channel:
        call = channel.unary_stream("/any.Service/Method")(b"")
        next(call)
        wait_for(has_stalled)
        assert len(sent) < 100
    assert stopped.wait(10)


@pytest.mark.parametrize("version", VERSIONS)
def test_health_and_reflection_are_the_upstreams_and_spared_the_faults(proxy, version):
    proxy.set_faults(status="ABORTED")
    with plain_channel(proxy.address) as channel:
        assert "slow.v1.Slow" in listed_services(channel, version)
        check = health_pb2_grpc.HealthStub(channel).Check
        assert code_of(check, health_pb2.HealthCheckRequest(service="slow.v1.Slow")) == StatusCode.OK
        assert code_of(channel.unary_unary("/grpc_steady.Heartbeat/Ping"), b"") == StatusCode.UNIMPLEMENTED
    assert proxy.stats().calls == 0


def test_a_dead_upstream_is_unavailable_with_the_reason_until_it_is_back(proxy, server):
    server.kill()
    with slow_stub(proxy.address) as stub:
        error = error_of(stub.Get, GetRequest())
        assert error.code() == StatusCode.UNAVAILABLE
        assert f"cannot reach upstream {server.address}" in error.details()
        assert "refused" in error.details()
        assert explain(error).cause is Cause.BAD_GATEWAY
        server.restart()
        wait_for(lambda: code_of(stub.Get, GetRequest()) == StatusCode.OK)


def test_proxy_variables_do_not_divert_it(kit, server, monkeypatch):
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.setenv("grpc_proxy", f"http://{kit.reserved_port().address}")
    proxy = kit.server(upstream=server.address, in_process=True)
    with slow_stub(proxy.address, [("grpc.enable_http_proxy", 0)]) as stub:
        assert stub.Get(GetRequest()).server == server.name


def test_it_will_not_forward_to_itself(kit):
    port = kit.reserved_port().port
    with pytest.raises(StartError, match="own address"):
        Server(port=port, upstream=f"localhost:{port}", in_process=True)


def test_mutual_tls_on_both_sides_verifies_the_name(kit):
    inner, outer = kit.certificates("orders.test"), kit.certificates()
    server = kit.server(in_process=True, **inner.server_settings(mutual=True))

    def call_as(authority):
        proxy = kit.server(
            in_process=True,
            upstream=server.address,
            upstream_ca=inner.ca,
            upstream_cert=inner.client.cert,
            upstream_key=inner.client.key,
            upstream_authority=authority,
            **outer.server_settings(mutual=True),
        )
        with slow_stub(proxy.address, credentials=outer.channel_credentials(mutual=True)) as stub:
            return code_of(stub.Get, GetRequest())

    assert call_as("orders.test") == StatusCode.OK
    assert call_as("other.test") == StatusCode.UNAVAILABLE


def test_a_stalled_call_holds_up_no_other(proxy):
    with slow_stub(proxy.address) as stub:
        stalled = stub.Download(DownloadRequest(count=1000, size=1_000_000))
        next(stalled)
        for _ in range(20):
            assert len(stub.Get(GetRequest(size=500_000), timeout=20).payload) == 500_000
        stalled.cancel()


def test_an_upstream_that_dies_in_the_middle_of_a_message_is_unavailable(kit, server):
    relay = kit.relay(server.address)
    with slow_stub(kit.server(upstream=relay.address, in_process=True).address) as stub:
        call = stub.Download(DownloadRequest(count=1000, size=3_000_000))
        next(call)
        relay.reset()
        error = error_of(list, call)
        assert (error.code(), "lost upstream" in error.details()) == (StatusCode.UNAVAILABLE, True)
        assert code_of(stub.Get, GetRequest()) == StatusCode.OK


def test_calls_outlive_the_goaways_of_the_upstream(kit):
    server = kit.server(in_process=True, max_connection_age=0.05)
    with slow_stub(kit.server(upstream=server.address, in_process=True).address) as stub:
        long = stub.Download(DownloadRequest(count=5, pace={"interval": ms(100)}))
        while server.stats().connections < 4:
            stub.Get(GetRequest(), timeout=10)
        assert len(list(long)) == 5


def test_calls_past_the_stream_limit_of_the_upstream_wait_their_turn(kit):
    server = kit.server(in_process=True, max_concurrent_streams=1)
    with slow_stub(kit.server(upstream=server.address, in_process=True).address) as stub:
        calls = [stub.Get.future(GetRequest(delay=ms(100)), timeout=30) for _ in range(40)]
        assert {call.code() for call in calls} == {StatusCode.OK}
    assert 1 < server.stats().connections <= MAX_CONNECTIONS


def test_unix_sockets_on_both_sides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the full path may be too long for a socket
    with (
        peers.grpcio_server(address="unix:upstream.sock") as upstream,
        running(Settings(listen="unix:proxy.sock", upstream=upstream)) as address,
        plain_channel(address) as channel,
    ):
        assert channel.unary_unary("/t.T/Echo")(b"hello", timeout=10) == b"hello"


@contextlib.contextmanager
def running(settings):
    runner = ThreadRunner(settings, log=None)
    try:
        runner.wait_ready()
        yield settings.listen
    finally:
        runner.kill()


def test_an_upstream_that_speaks_something_else_is_named(kit):
    with (
        peers.http1_server() as upstream,
        slow_stub(kit.server(upstream=upstream, in_process=True).address) as stub,
    ):
        assert "does not speak HTTP/2" in error_of(stub.Get, GetRequest(), timeout=10).details()


def test_headers_stay_out_of_a_debug_log(proxy, caplog):
    caplog.set_level(logging.DEBUG)
    with slow_stub(proxy.address) as stub:
        stub.Get(GetRequest(), metadata=[("authorization", "secret")])
    assert "secret" not in caplog.text
