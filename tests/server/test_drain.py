import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

from grpc_slow.testing import wait_for
from grpc_slow.v1.slow_pb2 import PostRequest
from grpc_steady._support import wire
from grpc_steady.server import _notice as rules
from tests.server.calls import error_of, plain_channel, slow_stub
from tests.server.own_server import aio_server, sync_server

NONCE = "0123456789abcdef"
STEADY = [("grpc.primary_user_agent", wire.user_agent(NONCE))]


def is_refusal(error):
    trailers = dict(error.trailing_metadata())
    return error.code() == StatusCode.UNAVAILABLE and trailers.get(wire.NOT_RUN_TRAILER) == NONCE


def refuses(channel):
    return is_refusal(error_of(channel.unary_unary(wire.HEARTBEAT_METHOD), b"", timeout=10))


def arrival(method="/a.B/C", agent=STEADY[0][1]):
    return SimpleNamespace(method=method, invocation_metadata=(("user-agent", agent),))


def length_of_notice(calls):
    """Run a notice of 1 s on a fake clock, with `calls` arriving just before each wait ends."""
    now = 0
    notice = rules.Notice(1, clock=lambda: now)
    notice.give()
    calls = iter(calls)
    for wait in notice.waits():
        now += wait
        if call := next(calls, None):
            notice.refusal(call)
    return now


@pytest.mark.parametrize(
    ("calls", "length"),
    [
        ([], 1),
        ([arrival()] * 2, 1 + 2 * rules.QUIET),
        ([arrival()] * 1000, 1 + rules.MAX_OVERTIME),
        ([arrival(wire.HEARTBEAT_METHOD), arrival(agent="grpc-go")], 1),
    ],
)
def test_the_notice_lasts_until_refusals_die_down_within_a_bound(calls, length):
    assert length_of_notice(calls) == pytest.approx(length)


@pytest.mark.parametrize("own_server", [sync_server, aio_server])
def test_it_refuses_steady_callers_even_with_a_full_pool_and_finishes_open_calls(own_server):
    ran, release = [], threading.Event()

    def hold(request, context):
        ran.append(request)
        release.wait(30)
        return request

    with (
        own_server({"Hold": grpc.unary_unary_rpc_method_handler(hold)}, threads=1, notice=1) as server,
        plain_channel(server.address, STEADY) as channel,
    ):
        method = channel.unary_unary("/own.Service/Hold")
        open_call = method.future(b"before")
        wait_for(lambda: ran)
        assert not refuses(channel)
        stopped = server.drain()
        wait_for(lambda: refuses(channel))
        assert is_refusal(error_of(method, bytes(1_000_000), timeout=10))
        assert not stopped.done()
        release.set()
        assert open_call.result() == b"before"
        stopped.result(10)
    assert ran == [b"before"]


@pytest.mark.parametrize("own_server", [sync_server, aio_server])
def test_other_callers_are_told_by_health_and_still_served(own_server):
    echo = grpc.unary_unary_rpc_method_handler(lambda request, context: request)
    with own_server({"Echo": echo}, notice=1) as server, plain_channel(server.address) as channel:
        watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
        stopped = server.drain()
        assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
        assert channel.unary_unary("/own.Service/Echo")(b"x") == b"x"
        watch.cancel()
        stopped.result(10)


@pytest.mark.parametrize("proxied", [False, True])
def test_a_health_watch_does_not_hold_grpc_slow_up(kit, server, proxied):
    watched = kit.server(in_process=True, upstream=server.address if proxied else None, drain_notice=0)
    with plain_channel(watched.address) as channel:
        watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        next(watch)
        watched.drain(wait=False)
        wait_for(lambda: not watched.running)
        assert error_of(list, watch).details() == "the server is shutting down"


def test_under_load_every_write_either_ran_once_or_is_known_not_to_have_run(slow_server):
    def write_until_refused(worker):
        written = []
        with slow_stub(slow_server.address, STEADY) as stub:
            for number in range(1_000_000):
                try:
                    written.append(stub.Post(PostRequest(id=f"{worker}-{number}")).id)
                except grpc.RpcError as error:
                    return written, error
        return written, None

    with ThreadPoolExecutor(8) as pool:
        outcomes = pool.map(write_until_refused, range(8))
        wait_for(lambda: slow_server.stats().connections == 8)
        slow_server.drain()
        written, errors = zip(*outcomes, strict=True)
    assert all(map(is_refusal, errors))
    assert slow_server.run_counts() == {call_id: 1 for ids in written for call_id in ids}
