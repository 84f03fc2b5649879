import grpc
import pytest
from grpc import StatusCode
from h2.errors import ErrorCodes

from grpc_slow import messages
from grpc_slow.faults import Fault, Faults
from grpc_slow.testing import wait_for
from grpc_slow.v1 import slow_pb2, slow_pb2_grpc
from grpc_slow.v1.slow_pb2 import ChatRequest, DownloadRequest, GetRequest, PostRequest
from tests.proxy import bare
from tests.server.calls import RETRYING, code_of, error_of, ms, plain_channel, read_all, slow_stub


def test_a_fault_hits_its_methods_before_they_run_and_can_be_cleared(proxy, server):
    proxy.set_faults(method="slow.v1.Slow/Po*", status="RESOURCE_EXHAUSTED", pushback=0.25)
    with slow_stub(proxy.address) as stub:
        error = error_of(stub.Post, PostRequest(id="a"))
        assert error.code() == StatusCode.RESOURCE_EXHAUSTED
        assert dict(error.trailing_metadata())["grpc-retry-pushback-ms"] == "250"
        assert code_of(stub.Get, GetRequest()) == StatusCode.OK
        assert server.runs("a") == 0
        proxy.set_faults()
        assert code_of(stub.Post, PostRequest()) == StatusCode.OK


def test_a_lost_reply_shows_that_retries_write_twice(proxy, server):
    proxy.set_faults(lose_reply=True, fail_first=1)
    with slow_stub(proxy.address, RETRYING) as stub:
        stub.Post(PostRequest(id="pay"))
    assert server.runs("pay") == 2


def test_a_lost_reply_hides_the_upstreams_headers_and_status(in_front_of):
    def refuse(requests, context):
        context.send_initial_metadata([("secret", "header")])
        context.abort(StatusCode.NOT_FOUND, "gone")

    with plain_channel(in_front_of(refuse, lose_reply=True).address) as channel:
        error = error_of(channel.unary_unary("/any.Service/Method"), b"")
    assert (error.code(), error.initial_metadata()) == (StatusCode.UNAVAILABLE, ())


def test_a_stream_can_be_broken_or_stalled(proxy):
    with slow_stub(proxy.address) as stub:
        proxy.set_faults(break_after=2)
        replies, code = read_all(stub.Download(DownloadRequest()))
        assert (len(replies), code) == (2, StatusCode.UNAVAILABLE)
        assert code_of(stub.Get, GetRequest()) == StatusCode.OK
        proxy.set_faults(stall_after=0)
        assert read_all(stub.Download(DownloadRequest(), timeout=0.1)) == ([], StatusCode.DEADLINE_EXCEEDED)


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("cancel", StatusCode.CANCELLED),
        ("Enhance-Your-Calm", StatusCode.RESOURCE_EXHAUSTED),
        ("2", StatusCode.INTERNAL),
    ],
)
def test_a_reset_comes_before_the_call_runs_or_in_place_of_its_reply(proxy, server, code, status):
    with slow_stub(proxy.address) as stub:
        proxy.set_faults(reset=code)
        assert code_of(stub.Post, PostRequest(id="refused")) == status
        proxy.set_faults(reset=code, lose_reply=True)
        assert code_of(stub.Post, PostRequest(id="lost")) == status
    assert (server.runs("refused"), server.runs("lost"), proxy.stats().connections) == (0, 1, 1)


def test_a_reset_in_the_middle_of_a_stream(proxy):
    proxy.set_faults(reset="no_error", break_after=2)
    with bare.Client(proxy) as client:
        answer = client.call("/slow.v1.Slow/Download")
    assert (len(answer.messages), answer.trailers, answer.reset) == (2, None, ErrorCodes.NO_ERROR)


def test_a_graceful_goaway_fails_no_call_and_moves_the_next(proxy):
    proxy.set_faults(goaway="no_error", details="max_age")
    with slow_stub(proxy.address) as stub:
        for _ in range(3):
            assert len(list(stub.Download(DownloadRequest(count=3, pace={"interval": ms(10)})))) == 3
    assert proxy.stats().connections == 3


def test_a_goaway_with_an_error_cuts_every_call_of_the_connection(proxy, server):
    proxy.set_faults(method="*/Post", goaway="enhance_your_calm", details="too_many_pings")
    with slow_stub(proxy.address) as stub:
        bystander = stub.Get.future(GetRequest(delay=ms(60_000)))
        wait_for(lambda: server.stats().open_calls)
        assert code_of(stub.Post, PostRequest(id="a")) == bystander.code() == StatusCode.UNAVAILABLE
    with bare.Client(proxy) as client:
        assert client.call("/slow.v1.Slow/Post").goaway == (ErrorCodes.ENHANCE_YOUR_CALM, b"too_many_pings")
    assert server.runs("a") == 0


@pytest.mark.parametrize(
    "fault",
    [
        Fault(reset="no_error"),
        Fault(goaway="no_error", details="bye", fail_first=1),
        Fault(goaway="cancel", break_after=0),
    ],
)
def test_frames_survive_the_admin_service(fault):
    assert messages.faults_from(messages.faults_message(Faults([fault]))).all == (fault,)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"reset": "unavailable"}, "not an HTTP/2 error code"),
        ({"reset": "cancel", "status": "aborted"}, "status does not go with reset"),
        ({"reset": "cancel", "goaway": "no_error"}, "goaway does not go with reset"),
        ({"goaway": "cancel", "pushback": 0}, "pushback does not go with goaway"),
        ({"goaway": "no_error", "break_after": 0}, "break_after does not go with goaway NO_ERROR"),
    ],
)
def test_frames_beside_what_they_cannot_carry_are_refused(fault, message):
    with pytest.raises(ValueError, match=message):
        Fault(**fault)


def test_only_a_proxy_sends_frames(server):
    with pytest.raises(grpc.RpcError, match="are for a proxy"):
        server.set_faults(reset="cancel")


def test_a_size_is_refused(proxy):
    with pytest.raises(grpc.RpcError, match="size is not for a proxy"):
        proxy.set_faults(size=10)


def test_admin_on_the_main_port_is_the_proxys_own(kit, server):
    proxy = kit.server(upstream=server.address, admin=True, in_process=True)
    with plain_channel(proxy.address) as channel:
        slow_pb2_grpc.AdminStub(channel).SetFaults(slow_pb2.Faults(faults=[{"failure": {}}]))
        assert code_of(slow_pb2_grpc.SlowStub(channel).Get, GetRequest()) == StatusCode.UNAVAILABLE
        set_faults = channel.unary_unary("/slow.v1.Admin/SetFaults")
        for request in (b"\xff", slow_pb2.Faults(faults=[{"size": 1}]).SerializeToString()):
            assert code_of(set_faults, request) == StatusCode.INVALID_ARGUMENT
    assert server.stats().calls == 0


def test_calls_that_are_cut_at_any_point_leave_nothing_open_and_nothing_in_the_log(kit):
    server = kit.server()
    proxy = kit.server(upstream=server.address, break_after=3, probability=0.5, seed=1)
    with slow_stub(proxy.address) as stub:
        for number in range(200):
            call = stub.Chat(iter([ChatRequest(size=10_000)] * 20), timeout=0.001 * (1 + number % 10))
            read_all(call)
    wait_for(lambda: proxy.stats().open_calls == server.stats().open_calls == 0)
    assert proxy.stats().cancelled
    assert proxy.output() == server.output() == ""
