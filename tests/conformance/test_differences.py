"""The rows of docs/differences.md. Most tests show what grpcio does as well."""

import asyncio
import threading
import time

import grpc
import pytest
from grpc import StatusCode

import grpc_steady
from grpc_slow.testing import async_wait_for, wait_for
from grpc_slow.v1 import slow_pb2, slow_pb2_grpc
from grpc_steady import Keepalive, Policy
from grpc_steady._support import wire
from tests.conformance.clients import only
from tests.conformance.configs import RETRY, config, for_all_methods
from tests.conformance.interceptors import aio_interceptor, aio_interceptors
from tests.conformance.peer import A_WHILE, METHOD, PATIENCE, echo, failing, hang, join
from tests.conformance.styles import KINDS, argument_for, responses_of, start

on_both = only("grpcio", "fresh")


@pytest.fixture
def ours(clients):
    return clients.variant.library is grpc_steady


def future(channel, **options):
    return channel.unary_unary(METHOD).future(b"x", **options)


def connections(peer):
    return len({seen.connection for seen in peer.calls})


def fail(_):
    raise RuntimeError("as asked")


# Calls.


@on_both
def test_idempotent_methods_are_retried(ours, clients, server):
    stub, failure = slow_pb2_grpc.SlowStub(clients.sync(server.address)), {"fail_first": 1}
    assert (stub.Get.future(slow_pb2.GetRequest(failure=failure)).code() is StatusCode.OK) == ours
    assert stub.Post.future(slow_pb2.PostRequest(failure=failure)).code() is StatusCode.UNAVAILABLE


@on_both
def test_a_call_waits_out_a_short_outage(ours, clients, peers, refusing):
    channel = clients.sync(refusing)
    assert future(channel, wait_for_ready=False).code() is StatusCode.UNAVAILABLE
    call = future(channel)
    peers(address=refusing)
    assert call.code() is (StatusCode.OK if ours else StatusCode.UNAVAILABLE)


@on_both
def test_the_channels_own_errors_have_their_own_text(ours, clients, refusing):
    details = future(clients.sync(refusing), wait_for_ready=False).details()
    assert details.startswith("grpc-steady: no backend for" if ours else "failed to connect to all addresses")


@on_both
def test_a_call_on_a_dead_server_ends(ours, clients, peer, kit):
    assert Keepalive().timeout == 20
    relay, peer.behaviour = kit.relay(peer.address), hang
    settings = {"policy": Policy(keepalive=Keepalive(timeout=0.3))} if ours else {}
    # grpcio's bandwidth probe is a ping, and could end the connection first.
    channel = clients.sync(relay.address, options=[("grpc.http2.bdp_probe", 0)], **settings)
    grpc.channel_ready_future(channel).result(PATIENCE)
    relay.black_hole()
    call = future(channel)
    if ours:
        assert "stopped answering" in call.exception(PATIENCE).details()
    else:
        with pytest.raises(grpc.FutureTimeoutError):
            call.result(1)
        call.cancel()


@on_both
def test_calls_are_not_of_grpcios_private_classes(ours, channel):
    assert isinstance(future(channel), grpc._channel._MultiThreadedRendezvous) != ours


# Connections.


@on_both
def test_every_address_gets_calls(ours, clients, peers):
    both = peers(), peers()
    channel = clients.sync(f"ipv4:{both[0].address},{both[1].address}")
    if ours:
        wait_for(lambda: future(channel).result() and all(peer.calls for peer in both))
    else:
        assert all(future(channel).result() for _ in range(10))
        assert not all(peer.calls for peer in both)


@on_both
def test_a_name_is_looked_up_again_and_never_for_txt_records(ours, clients, kit, peer):
    dns = kit.dns()
    dns.set("orders.test", ["127.0.0.1"])
    settings = {"policy": Policy(dns_refresh=0.05)} if ours else {}
    options = [("grpc.service_config_disable_resolution", 0)]
    future(clients.sync(dns.target("orders.test", peer.port), options=options, **settings)).result()
    if ours:
        wait_for(lambda: dns.count() > 1)
    assert (dns.count() > 1, dns.count(type="TXT") > 0) == (ours, not ours)


@on_both
def test_a_stream_limit_brings_more_connections(ours, clients, peers):
    peer = peers(options=[("grpc.max_concurrent_streams", 1), ("grpc.http.overload_protection", 0)])
    peer.behaviour, channel = hang, clients.sync(peer.address)
    calls = [future(channel), future(channel)]
    peer.wait_for_calls(2 if ours else 1)
    time.sleep(A_WHILE)
    assert len(peer.calls) == connections(peer) == (2 if ours else 1)
    assert all(call.cancel() for call in calls)


@on_both
def test_equal_channels_have_their_own_connections(ours, clients, peer):
    make = clients.variant.library.insecure_channel
    with make(peer.address) as one, make(peer.address) as other:
        assert future(one).result() == future(other).result()
    assert connections(peer) == (2 if ours else 1)


@only("fresh")
def test_connections_are_replaced_closed_when_idle_and_pinged(clients, peer):
    default = Policy()
    assert (default.connection_lifetime, default.idle_timeout, default.keepalive.interval) == (300, 100, 305)
    channel = clients.sync(peer.address, policy=Policy(connection_lifetime=0.1))
    wait_for(lambda: future(channel).result() and connections(peer) > 1)


# What a server sees.


@on_both
def test_the_user_agent_has_a_nonce(ours, channel, peer):
    future(channel).result()
    assert bool(wire.nonce_in(dict(peer.calls[0].metadata)["user-agent"])) == ours


@on_both
def test_retries_are_numbered_in_another_header(ours, clients, peer):
    peer.behaviour = failing(StatusCode.UNAVAILABLE)
    future(clients.sync(peer.address, options=[for_all_methods(retryPolicy=RETRY)])).code()
    header = "steady-previous-attempts" if ours else "grpc-previous-rpc-attempts"
    assert [dict(seen.metadata).get(header) for seen in peer.calls] == [None, "1"]


@on_both
def test_a_quiet_connection_draws_a_spare_dial_and_no_call(ours, clients, peer, kit):
    relay = kit.relay(peer.address)
    channel = clients.sync(relay.address)
    future(channel).result()
    peer.behaviour = hang
    call = future(channel)
    wait_for(lambda: len(peer.calls) == 2 and relay.connections >= 1 + ours)
    assert not peer.unknown_methods
    assert call.cancel()


# Service configs.


@on_both
def test_a_hedging_policy_is_carried_out(ours, clients, peer):
    peer.behaviour = hang
    options = [for_all_methods(hedgingPolicy={"maxAttempts": 2, "hedgingDelay": "0.02s"})]
    call = future(clients.sync(peer.address, options=options))
    peer.wait_for_calls(2 if ours else 1)
    time.sleep(A_WHILE)
    assert len(peer.calls) == (2 if ours else 1)
    call.cancel()


@on_both
def test_a_balancer_that_only_grpcio_has_gives_way_with_a_warning(ours, clients, peer, caplog):
    options = [config(loadBalancingConfig=[{"weighted_round_robin": {}}])]
    channel = clients.sync(peer.address, options=options)
    assert future(channel).result() == b"x"
    assert ("weighted_round_robin" in caplog.text) == ours
    if ours:
        assert channel.snapshot().policy.balance == Policy().balance


@on_both
def test_servers_see_a_configs_timeout_as_the_deadline(ours, clients, peer):
    future(clients.sync(peer.address, options=[for_all_methods(timeout="100s")])).result()
    assert (peer.calls[0].time_remaining < 102) == ours


# Mistakes.


@on_both
def test_an_invalid_service_config_is_refused_at_once(ours, clients, peer):
    options = [("grpc.service_config", "{")]
    if ours:
        with pytest.raises(ValueError, match="service_config"):
            clients.sync(peer.address, options=options)
    else:
        assert future(clients.sync(peer.address, options=options)).code() is StatusCode.INVALID_ARGUMENT


@on_both
def test_so_is_a_malformed_target(ours, clients):
    if ours:
        with pytest.raises(ValueError, match="invalid target"):
            clients.sync("ipv4:127.0.0.1:99999")
    else:
        assert future(clients.sync("ipv4:127.0.0.1:99999"), timeout=PATIENCE).code() is not StatusCode.OK


@only("fresh")
def test_a_new_stub_on_a_closed_channel_raises_when_called(channel):
    future(channel).result()
    channel.close()
    with pytest.raises(ValueError, match="closed"):
        slow_pb2_grpc.SlowStub(channel).Get(slow_pb2.GetRequest())


# aio.


@on_both
async def test_an_interceptor_of_four_kinds_fires_for_each_and_once_for_all_attempts(ours, clients, peer):
    fired = []

    def note(continuation, details, request):
        fired.append(details.method.decode())
        return continuation(details, request)

    peer.behaviour = lambda *call: (failing(StatusCode.UNAVAILABLE) if len(peer.calls) % 2 else echo)(*call)
    options = [for_all_methods(retryPolicy=RETRY)]
    channel = await clients.aio(peer.address, options=options, interceptors=[aio_interceptor(note)])
    for kind in KINDS:
        assert await responses_of(start(channel, kind, argument_for(kind), f"/test.Peer/{kind}")) == [b"x"]
    assert len(peer.calls) == 2 * len(KINDS)
    assert fired == [f"/test.Peer/{kind}" for kind in (KINDS if ours else KINDS[:1])]


@on_both
async def test_an_intercepted_call_knows_its_time_remaining(ours, clients, peer):
    call = (await clients.aio(peer.address, interceptors=aio_interceptors())).unary_unary(METHOD)(
        b"", timeout=100
    )
    await call
    if ours:
        assert 80 < call.time_remaining() <= 100
    else:
        with pytest.raises(NotImplementedError):
            call.time_remaining()


@on_both
async def test_write_works_while_an_interceptor_awaits_the_response(ours, clients, peer):
    async def waiting(continuation, details, requests):
        await (call := await continuation(details, requests))
        return call

    peer.behaviour = join
    call = (await clients.aio(peer.address, interceptors=aio_interceptors(waiting))).stream_unary(METHOD)()
    writing = asyncio.create_task(call.write(b"x"))
    await asyncio.wait([writing], timeout=PATIENCE if ours else A_WHILE)
    assert writing.done() == ours
    if ours:
        await call.done_writing()
        assert await call == b"x"
    call.cancel()
    await asyncio.gather(writing, return_exceptions=True)


@on_both
async def test_a_channel_binds_to_a_loop_when_first_used(ours, clients, peer):
    made = []

    async def make():
        made.append(clients.variant.library.aio.insecure_channel(peer.address))

    thread = threading.Thread(target=asyncio.run, args=[make()])
    thread.start()
    thread.join()
    async with made[0] as channel:
        if ours:
            assert await channel.unary_unary(METHOD)(b"x") == b"x"
        else:
            assert channel._loop is not asyncio.get_running_loop()


@on_both
async def test_a_request_is_serialized_when_the_call_is_made(ours, aio_channel):
    request = bytearray(b"before")
    call = aio_channel.unary_unary(METHOD, bytes)(request)
    request[:] = b"after"
    assert await call == (b"before" if ours else b"after")


@on_both
async def test_a_request_that_cannot_be_serialized_is_not_sent(ours, aio_channel, peer):
    assert await aio_channel.unary_unary(METHOD, fail)(b"x").code() is (
        StatusCode.INTERNAL if ours else StatusCode.OK
    )
    assert [seen.requests for seen in peer.calls] == ([] if ours else [[b""]])


@on_both
async def test_a_streamed_response_that_cannot_be_parsed_is_an_error(ours, aio_channel):
    call = aio_channel.unary_stream(METHOD, None, fail)(b"x")
    if ours:
        with pytest.raises(grpc.aio.AioRpcError, match="INTERNAL"):
            await responses_of(call)
    else:
        assert await responses_of(call) == [None]


@on_both
async def test_forbidden_metadata_is_an_rpc_error(ours, aio_channel):
    with pytest.raises(grpc.aio.AioRpcError if ours else grpc.aio.InternalError):
        await aio_channel.unary_unary(METHOD)(b"x", metadata=[("Upper", "v")])


@on_both
async def test_a_write_that_meets_the_end_of_the_call_keeps_the_servers_status(ours, aio_channel, peer, gate):
    def behaviour(requests, context):
        gate.wait()
        context.abort(StatusCode.ABORTED, "enough")

    peer.behaviour = behaviour
    call = aio_channel.stream_unary(METHOD)([bytes(30_000_000)])
    await async_wait_for(lambda: peer.calls)
    gate.set()
    # In grpcio it depends on which of the two events comes first.
    assert await call.code() in ({StatusCode.ABORTED} if ours else {StatusCode.ABORTED, StatusCode.INTERNAL})


@on_both
async def test_a_request_iterator_is_cancelled_when_its_call_ends(ours, aio_channel, peer):
    more, ended = asyncio.Event(), []

    async def requests():
        try:
            yield b"x"
            await more.wait()
        finally:
            ended.append(True)

    peer.behaviour = lambda requests, context: [next(requests)]
    await aio_channel.stream_unary(METHOD)(requests())
    await asyncio.sleep(0.01)
    assert bool(ended) == ours
    more.set()
