"""Connectivity, closing, and stubs."""

import asyncio
import queue
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc import ChannelConnectivity as State
from grpc import StatusCode

from grpc_slow.testing import async_wait_for, wait_for
from grpc_slow.v1 import slow_pb2, slow_pb2_grpc
from tests.conformance.clients import direct, unconnected
from tests.conformance.interceptors import aio_interceptors, sync_interceptor
from tests.conformance.peer import METHOD, PATIENCE, hang, once_set
from tests.conformance.styles import KINDS, STYLES, argument_for, everyone, expect, responses_of, start

QUICK_REDIAL = [("grpc.initial_reconnect_backoff_ms", 100), ("grpc.max_reconnect_backoff_ms", 100)]
with_and_without_interceptors = pytest.mark.parametrize(
    "interceptors", [None, aio_interceptors()], ids=["bare", "intercepted"]
)


def begin_all(channel):
    return [start(channel, kind, argument_for(kind), METHOD) for kind in KINDS]


@unconnected
async def test_channels_and_methods_are_of_grpcios_types(channel, aio_channel):
    for module, each in (grpc, channel), (grpc.aio, aio_channel):
        assert isinstance(each, module.Channel)
        for kind in KINDS:
            method = getattr(each, kind)(METHOD)
            assert isinstance(method, getattr(module, kind.title().replace("_", "") + "MultiCallable"))
            method.__name__ = "client libraries set attributes"


async def test_a_generated_stub(clients, server):
    stub = slow_pb2_grpc.SlowStub(clients.sync(server.address))
    assert stub.Post(slow_pb2.PostRequest(id="a")).id == "a"
    assert [reply.number for reply in stub.Download(slow_pb2.DownloadRequest(count=3))] == [0, 1, 2]
    assert stub.Upload(iter([slow_pb2.UploadRequest()] * 2)).received == 2
    assert len(list(stub.Chat(iter([slow_pb2.ChatRequest()] * 2)))) == 2
    stub = slow_pb2_grpc.SlowStub(await clients.aio(server.address))
    assert (await stub.Post(slow_pb2.PostRequest(id="a"))).id == "a"
    assert [reply.number async for reply in stub.Download(slow_pb2.DownloadRequest(count=3))] == [0, 1, 2]
    assert (await stub.Upload([slow_pb2.UploadRequest()] * 2)).received == 2
    assert len(await responses_of(stub.Chat([slow_pb2.ChatRequest()] * 2))) == 2


@direct
@pytest.mark.parametrize("extra", [{}, {"_registered_method": True}], ids=["old", "new"])
async def test_stubs_of_old_and_new_generators(channel, aio_channel, extra):
    codecs = {"request_serializer": str.encode, "response_deserializer": bytes.decode}
    wrapped = grpc.intercept_channel(
        channel, sync_interceptor(lambda go, details, request: go(details, request))
    )
    for kind in KINDS:
        for each in channel, wrapped:
            result = getattr(each, kind)(METHOD, **codecs, **extra)(argument_for(kind, "x"))
            assert list(result) == ["x"]
        call = getattr(aio_channel, kind)(METHOD, **codecs, **extra)(argument_for(kind, "x"))
        assert await responses_of(call) == ["x"]


@direct
async def test_a_stub_outlives_the_name_of_its_channel(clients, peer):
    library = clients.variant.library
    method = library.insecure_channel(peer.address).unary_unary(METHOD)
    aio_method = library.aio.insecure_channel(peer.address).unary_unary(METHOD)
    assert method(b"x") == await aio_method(b"x") == b"x"
    call, aio_call = method.future(b"y"), aio_method(b"y")
    del method, aio_method
    assert call.result() == await aio_call == b"y"


@unconnected
def test_a_subscriber_follows_the_state(channel, peer):
    states, leaver = [], queue.SimpleQueue()
    channel.subscribe(states.append)
    channel.subscribe(leaver.put)
    assert leaver.get(timeout=PATIENCE) is State.IDLE
    channel.unsubscribe(leaver.put)
    channel.unsubscribe(print)
    channel.unary_unary(METHOD)(b"")
    wait_for(lambda: states[-1:] == [State.READY])
    assert states in ([State.IDLE, State.READY], [State.IDLE, State.CONNECTING, State.READY])
    assert leaver.empty()
    peer.stop()
    wait_for(lambda: states[-1] is not State.READY)
    channel.unsubscribe(states.append)


@unconnected
def test_channel_ready_future(clients, peer, refusing):
    channel = clients.sync(peer.address)
    for each in channel, grpc.intercept_channel(channel, sync_interceptor(None)):
        assert grpc.channel_ready_future(each).result(PATIENCE) is None

    channel, states = clients.sync(refusing), []
    future = grpc.channel_ready_future(channel)
    channel.subscribe(states.append)
    wait_for(lambda: State.TRANSIENT_FAILURE in states)
    with pytest.raises(grpc.FutureTimeoutError):
        future.result(0.001)
    assert future.cancel()
    channel.unsubscribe(states.append)


@unconnected
def test_a_subscriber_may_raise_or_make_calls(channel):
    responses = queue.SimpleQueue()

    def subscriber(state):
        if state is not State.READY:
            raise RuntimeError("as asked")
        channel.unsubscribe(subscriber)
        responses.put(channel.unary_unary(METHOD).future(b"x").result())

    channel.subscribe(subscriber, try_to_connect=True)
    assert responses.get(timeout=PATIENCE) == b"x"


@unconnected
async def test_the_state_of_an_aio_channel(clients, peer, refusing, silent):
    for address, end in (silent, State.CONNECTING), (refusing, State.TRANSIENT_FAILURE), (peer.address, None):
        channel = await clients.aio(address)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(channel.wait_for_state_change(State.IDLE), 0.005)
        assert channel.get_state(try_to_connect=True) is State.IDLE
        while (state := channel.get_state()) is not (end or State.READY):
            await channel.wait_for_state_change(state)
    await channel.channel_ready()
    peer.stop()
    await channel.wait_for_state_change(State.READY)
    await channel.close()
    assert channel.get_state() is State.SHUTDOWN
    with pytest.raises(grpc.aio.UsageError):
        await channel.channel_ready()


@unconnected
async def test_wait_for_ready_outlasts_a_server_that_is_not_there_yet(clients, peers, refusing):
    callers = await everyone(clients, refusing, options=QUICK_REDIAL)
    first = await callers.call(styles=["unary_unary", "unary_unary.aio"], wait_for_ready=False)
    expect(first, code=StatusCode.UNAVAILABLE)
    waiting = asyncio.create_task(callers.call(wait_for_ready=True))
    await asyncio.sleep(0.02)
    peer = peers(address=refusing)
    expect(await waiting, responses=[b"x"])
    assert len(peer.calls) == len(STYLES)


async def test_a_connection_that_breaks_under_calls(clients, kit, peer):
    relay = kit.relay(peer.address)
    peer.behaviour = lambda requests, context: hang(next(requests), context)
    calling = asyncio.create_task((await everyone(clients, relay.address)).call())
    await async_wait_for(lambda: sum(len(seen.requests) for seen in peer.calls) == len(STYLES))
    relay.reset()
    expect(await calling, code=StatusCode.UNAVAILABLE)
    assert len(peer.calls) == len(STYLES)


@direct
def test_close_ends_open_calls(channel, peer):
    peer.behaviour, ended = hang, threading.Event()
    calls = begin_all(channel)
    calls[0].add_callback(ended.set)
    with ThreadPoolExecutor(2) as pool:
        blocked = [pool.submit(getattr(channel, kind)(METHOD), argument_for(kind)) for kind in KINDS[::2]]
        peer.wait_for_calls(6)
        channel.close()
    for call in (*calls, *(each.exception() for each in blocked)):
        assert (call.code(), call.details()) == (StatusCode.CANCELLED, "Channel closed!")
        assert not call.cancelled()
    with pytest.raises(grpc.RpcError):
        next(calls[1])
    assert ended.wait(PATIENCE)
    assert peer.saw_all_end()


@unconnected
async def test_close_ends_calls_that_wait_for_a_connection(clients, silent):
    with clients.sync(silent) as channel:
        calls = begin_all(channel)
    assert {(call.code(), call.details()) for call in calls} == {(StatusCode.CANCELLED, "Channel closed!")}
    async with await clients.aio(silent) as channel:
        calls = begin_all(channel)
        await asyncio.sleep(0.01)
    assert all(call.cancelled() for call in calls)


@direct
async def test_a_closed_channel_refuses_calls(channel, aio_channel):
    methods = [(kind, getattr(channel, kind)(METHOD), getattr(aio_channel, kind)(METHOD)) for kind in KINDS]
    for _ in range(2):
        channel.close()
        await aio_channel.close()
    for kind, method, aio_method in methods:
        for invoke in (method, getattr(method, "future", method)):
            with pytest.raises(ValueError, match=r"(?i)closed"):
                invoke(argument_for(kind))
        with pytest.raises(grpc.aio.UsageError, match="closed"):
            aio_method(argument_for(kind))


@direct
def test_a_with_block_passes_exceptions_on(channel):
    with pytest.raises(LookupError), channel as entered:
        raise LookupError
    assert entered is channel


@unconnected
@with_and_without_interceptors
@pytest.mark.parametrize("grace", [None, 0.01])
async def test_aio_close_cancels_open_calls(clients, peer, interceptors, grace):
    peer.behaviour, channel = hang, await clients.aio(peer.address, interceptors=interceptors)
    calls = begin_all(channel)
    await async_wait_for(lambda: len(peer.calls) == len(calls))
    await channel.close(grace)
    for call in calls:
        assert call.cancelled()
        with pytest.raises(asyncio.CancelledError):
            await responses_of(call)
    await async_wait_for(lambda: all(seen.ended.is_set() for seen in peer.calls))


@unconnected
@with_and_without_interceptors
async def test_aio_close_with_grace_lets_calls_finish(clients, peer, gate, interceptors):
    peer.behaviour, channel = once_set(gate), await clients.aio(peer.address, interceptors=interceptors)
    reading = asyncio.gather(*map(responses_of, begin_all(channel)))
    await async_wait_for(lambda: len(peer.calls) == len(KINDS))
    with pytest.raises(ValueError, match="grace"):
        await channel.close(-1)
    closing = asyncio.create_task(channel.close(PATIENCE))
    await asyncio.sleep(0)
    with pytest.raises(grpc.aio.UsageError):
        await channel.unary_unary(METHOD)(b"")
    gate.set()
    assert await reading == [[b"x"]] * len(KINDS)
    await closing


@unconnected
async def test_every_way_to_write_a_target(clients, peers, peer):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        peers(address=f"unix:{folder}/socket")
        targets = [f"{scheme}{peer.address}" for scheme in ("dns:", "dns:///", "ipv4:")]
        for target in (*targets, f"unix:{folder}/socket", f"unix://{folder}/socket"):
            callers = await everyone(clients, target)
            expect(await callers.call(styles=["unary_unary", "unary_unary.aio"]), responses=[b"x"])


@unconnected
async def test_options_that_programs_commonly_set(clients, peer):
    options = {
        "grpc.max_send_message_length": -1,
        "grpc.max_receive_message_length": -1,
        "grpc.keepalive_time_ms": 10_000,
        "grpc.keepalive_timeout_ms": 5000,
        "grpc.keepalive_permit_without_calls": True,
        "grpc.http2.max_pings_without_data": 0,
        "grpc.http2.min_time_between_pings_ms": 10_000,
        "grpc.enable_retries": 0,
        "grpc.enable_http_proxy": False,
        "grpc.lb_policy_name": "round_robin",
        "grpc.service_config": "{}",
        "grpc.default_authority": "orders.test",
        "grpc.initial_reconnect_backoff_ms": 100,
        "grpc.min_reconnect_backoff_ms": 20_000,
        "grpc.max_reconnect_backoff_ms": 1000,
        "grpc.client_idle_timeout_ms": 2**31 - 1,
        "grpc.dns_min_time_between_resolutions_ms": 0,
        "no.such.option": "x",
    }
    callers = await everyone(clients, peer.address, options=options.items())
    expect(await callers.call(), responses=[b"x"])
