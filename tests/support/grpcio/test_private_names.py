"""The private names that grpcio_internals uses."""

import asyncio
import functools
import queue
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import pytest
from grpc import ChannelConnectivity, StatusCode

from grpc_slow.testing import async_wait_for, wait_for
from grpc_steady._support import grpcio_internals as internals
from grpc_steady._support.status import CANCELLED, Status
from grpc_steady.aio._interceptors import KINDS
from tests.conformance.peer import METHOD, PATIENCE, failing, hang, tls
from tests.support.grpcio.plain import OWN_CONNECTION, call, failure, state

FACTORIES = [grpc.insecure_channel, grpc.secure_channel, grpc.aio.insecure_channel, grpc.aio.secure_channel]
NO_COMPRESSION = ("grpc.compression_enabled_algorithms_bitset", 1)
HEADERS, TRAILERS = (("header", "h"),), (("trailer-bin", b"\xff"),)


async def test_channels_made_from_the_classes_take_options_credentials_and_compression(kit, peers):
    certificates = kit.certificates("orders.test")
    peer = peers(credentials=tls(certificates), options=[NO_COMPRESSION])
    settings = peer.address, [("grpc.default_authority", "orders.test")], certificates.channel_credentials()
    with internals.sync_channel(*settings, None) as channel:
        assert call(channel) == b"x"
    async with internals.aio_channel(*settings, None) as channel:
        assert await call(channel) == b"x"
    peer.behaviour = hang
    with internals.sync_channel(*settings, grpc.Compression.Gzip) as channel:
        assert failure(channel).code is StatusCode.UNIMPLEMENTED
    async with internals.aio_channel(*settings, grpc.Compression.Gzip) as channel:
        assert await call(channel).code() is StatusCode.UNIMPLEMENTED


def test_streams_end_unread_even_if_single_threaded_ones_were_asked_for(peer):
    peer.behaviour = failing(StatusCode.ABORTED)
    with internals.sync_channel(peer.address, [("SingleThreadedUnaryStream", 1)], None, None) as channel:
        ended = threading.Event()
        stream = channel.unary_stream(METHOD)(b"")
        stream.add_done_callback(lambda _: ended.set())
        assert ended.wait(PATIENCE)


def test_a_sync_channels_state_can_be_read_without_a_thread(dial, silent, peer):
    threads = set(threading.enumerate())
    for address, expected in (silent, "CONNECTING"), (peer.address, "READY"):
        channel = dial(address)
        assert state(channel) is ChannelConnectivity.IDLE
        internals.state_reader(channel)(True)
        wait_for(lambda channel=channel, expected=expected: state(channel).name == expected)
    assert internals.state_reader(channel)(False) == internals.READY
    assert set(threading.enumerate()) <= threads


def python_run_by(action):
    """A signal handler's exception can come only where Python code runs."""
    names = set()
    sys.setprofile(lambda frame, event, _: names.add(frame.f_code.co_name) if event == "call" else None)
    try:
        action()
    finally:
        sys.setprofile(None)
    return names


def test_an_inner_channels_lock_is_taken_and_released_where_no_signal_can_interrupt(dial, peer):
    guard = {"__enter__", "__exit__"}
    assert guard <= python_run_by(functools.partial(internals.state_reader(dial(peer.address)), False))
    with internals.sync_channel(peer.address, [], None, None) as channel:
        assert not guard & python_run_by(functools.partial(internals.state_reader(channel), False))
        # Its _UninterruptibleCondition is still a condition: close() waits on it for its calls.
        peer.behaviour = hang
        future = channel.unary_unary(METHOD).future(b"")
        peer.wait_for_calls()
    assert future.code() is StatusCode.CANCELLED


async def test_an_aio_channels_state_is_read_the_same_way(peer):
    async with grpc.aio.insecure_channel(peer.address, [OWN_CONNECTION]) as channel:
        assert state(channel) is ChannelConnectivity.IDLE
        internals.state_reader(channel)(True)
        await async_wait_for(lambda: state(channel) is ChannelConnectivity.READY)


@pytest.mark.parametrize("factory", FACTORIES)
def test_a_patched_factory_can_be_told_from_grpcios(factory):
    assert not internals.is_patched(factory)
    assert internals.is_patched(functools.wraps(factory)(lambda: None))
    assert internals.is_patched(lambda: None)


def test_an_intercepted_channel_can_be_grafted_onto_another(dial, peer, refusing):
    seen = []

    class Note(grpc.UnaryUnaryClientInterceptor):
        def intercept_unary_unary(self, continuation, details, request):
            seen.append(details.method)
            return continuation(details, request)

    patched = grpc.intercept_channel(grpc.insecure_channel(refusing), Note(), Note())
    assert call(internals.graft(patched, dial(peer.address))) == b"x"
    assert seen == [METHOD, METHOD]


def test_a_wrapper_that_cannot_be_seen_through_is_closed_and_left_out():
    closed, factories = [], object()
    assert internals.graft(SimpleNamespace(close=lambda: closed.append(True)), factories) is factories
    assert closed


@pytest.mark.parametrize("kind", internals.KINDS)
async def test_an_aio_channel_keeps_its_interceptors_in_a_list_for_each_kind(refusing, kind):
    interceptor = type("Interceptor", (KINDS[kind],), {f"intercept_{kind}": None})()
    async with grpc.aio.insecure_channel(refusing, interceptors=[interceptor]) as channel:
        assert internals.interceptors_of(channel, kind) == [interceptor]


def test_a_made_error_is_like_a_real_one(dial, peer):
    peer.behaviour = failing(StatusCode.ABORTED, "Олена", headers=HEADERS, trailers=TRAILERS)
    with pytest.raises(grpc.RpcError) as raised:
        call(dial(peer.address))
    real = raised.value
    status = internals.sync_status(real)
    assert status[:4] == (StatusCode.ABORTED, "Олена", HEADERS, TRAILERS)
    made = internals.sync_error(status)
    assert (type(made), repr(made)) == (type(real), repr(real))
    for name in ("initial_metadata", "trailing_metadata", "debug_error_string", "done", "cancelled"):
        assert getattr(made, name)() == getattr(real, name)()
    assert made.exception() is made
    assert internals.sync_error(Status(StatusCode.UNKNOWN, "bare")).details() == "bare"


@pytest.mark.parametrize("kind", internals.KINDS)
def test_a_status_can_be_read_in_a_done_callback(dial, peer, kind):
    peer.behaviour, statuses = failing(StatusCode.ABORTED, trailers=TRAILERS), queue.SimpleQueue()
    method = getattr(dial(peer.address), kind)(METHOD)
    raw = getattr(method, "future", method)(iter([b""]) if kind.startswith("stream") else b"")
    raw.add_done_callback(lambda raw: statuses.put(internals.sync_status(raw)))
    assert statuses.get(timeout=PATIENCE)[:4] == (StatusCode.ABORTED, "as asked", (), TRAILERS)


@pytest.mark.parametrize("kind", ["unary_unary", "stream_unary"])
@pytest.mark.parametrize("when", ["before", "during"])
def test_another_thread_can_cancel_a_blocking_call(dial, peer, kind, when):
    peer.behaviour = hang
    method = getattr(dial(peer.address), kind)(METHOD)
    interrupter = internals.Interrupter(method)
    if when == "before":
        interrupter.cancel()
    with ThreadPoolExecutor(1) as pool:
        blocked = pool.submit(method.with_call, b"" if kind == "unary_unary" else iter([b""]), PATIENCE)
        if when == "during":
            peer.wait_for_calls()
            interrupter.cancel()
        assert blocked.exception().code() is StatusCode.CANCELLED
        assert blocked.exception().details() == CANCELLED.details


@pytest.mark.parametrize("kind", internals.KINDS)
@pytest.mark.parametrize("end", ["failed", "cancelled", "expired"])
async def test_an_aio_call_that_is_done_answers_without_waiting(peer, kind, end):
    peer.behaviour = failing(StatusCode.CANCELLED) if end == "failed" else hang
    async with grpc.aio.insecure_channel(peer.address) as channel:
        # grpcio cancels a call whose half-close comes after the deadline, so one that expires sends none.
        requests = (None if end == "expired" else []) if kind.startswith("stream") else b""
        raw = getattr(channel, kind)(METHOD)(requests, timeout=0.01 if end == "expired" else None)
        statuses = []
        raw.add_done_callback(lambda raw: statuses.append(internals.aio_status(raw)))
        if end == "cancelled":
            raw.cancel()
        [status] = await async_wait_for(lambda: statuses)
    codes = {"failed": "CANCELLED", "cancelled": "CANCELLED", "expired": "DEADLINE_EXCEEDED"}
    assert status.code.name == codes[end]
    assert internals.aio_failure(raw) is not None
    assert internals.aio_was_cancelled_here(raw) == (end == "cancelled")


@pytest.mark.parametrize("kind", internals.KINDS)
@pytest.mark.parametrize("when", ["before", "during"])
async def test_a_cancel_without_a_leak_ends_the_call_and_lets_grpcios_task_finish(peer, kind, when):
    """grpcio frees a request only when the task that sent it resumes, which a cancelled task never does."""
    peer.behaviour = hang
    async with internals.aio_channel(peer.address, [], None, None) as channel:
        before = asyncio.all_tasks()
        raw = getattr(channel, kind)(METHOD)(None if kind.startswith("stream") else b"")
        tasks = asyncio.all_tasks() - before
        if when == "during":
            await async_wait_for(lambda: peer.calls)
        internals.cancel_without_leak(raw)
        assert internals.aio_was_cancelled_here(raw)
        assert internals.aio_status(raw)[:2] == (StatusCode.CANCELLED, CANCELLED.details)
        assert tasks
        await asyncio.wait_for(asyncio.gather(*tasks), PATIENCE)


@pytest.mark.parametrize("public", [True, False])
async def test_only_the_public_cancel_abandons_the_batch_that_holds_the_request(peer, public):
    peer.behaviour = hang
    async with internals.aio_channel(peer.address, [], None, None) as channel:
        raw = call(channel)
        await async_wait_for(lambda: peer.calls)
        task = raw._call_response
        batch = task._fut_waiter
        raw.cancel() if public else internals.cancel_without_leak(raw)
        await asyncio.wait([task])
        assert batch.cancelled() == public


def test_a_sync_calls_failure_is_none_if_it_succeeded(dial, peer):
    method = dial(peer.address).unary_unary(METHOD)
    assert internals.sync_failure(method.with_call(b"")[1]) is None
    peer.behaviour = failing(StatusCode.ABORTED)
    assert internals.sync_failure(method.future(b"").exception()).code is StatusCode.ABORTED


def test_aios_poller_thread_shows_whether_aio_is_in_use(refusing):
    program = f"""
import asyncio, grpc
from grpc_steady._support.grpcio_internals import aio_is_running

async def main():
    before = aio_is_running()
    async with grpc.aio.insecure_channel({refusing!r}):
        print(before, aio_is_running())

asyncio.run(main())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["False", "True"]


async def test_an_aio_channel_closes_without_waiting(peer):
    peer.behaviour, channel = hang, grpc.aio.insecure_channel(peer.address)
    raw = call(channel)
    await async_wait_for(lambda: peer.calls)
    with pytest.raises(RuntimeError, match="waited"):
        internals.finished(raw.code())
    internals.finished(channel.close())
    assert channel.get_state() is ChannelConnectivity.SHUTDOWN
    assert await raw.code() is StatusCode.CANCELLED


async def test_aio_messages_pass_as_bytes(peer):
    async with grpc.aio.insecure_channel(peer.address) as channel:
        raw = channel.stream_stream(METHOD, str.encode, bytes.decode)()
        await asyncio.sleep(0)  # one turn of the loop is enough for grpcio to send the headers
        for message in b"x", b"":
            assert await internals.send(raw, message)
            assert await internals.receive(raw) == message
        assert await internals.send(raw, None)
        assert await internals.receive(raw) is grpc.aio.EOF
        assert await raw.code() is StatusCode.OK
        assert internals.aio_failure(raw) is None


async def test_a_send_that_meets_the_end_of_the_call_keeps_the_servers_status(peer):
    peer.behaviour = lambda requests, context: context.abort(StatusCode.ABORTED, "enough")
    async with grpc.aio.insecure_channel(peer.address) as channel:
        raw = channel.stream_stream(METHOD)(timeout=PATIENCE)
        await asyncio.sleep(0)
        while await internals.send(raw, bytes(1_000_000)):
            assert raw.time_remaining() > 0
        assert (await raw.code(), await raw.details()) == (StatusCode.ABORTED, "enough")


async def test_a_receive_that_meets_a_cancel_gives_eof(peer):
    peer.behaviour = hang
    async with grpc.aio.insecure_channel(peer.address) as channel:
        raw = channel.stream_stream(METHOD)()
        await raw.wait_for_connection()
        asyncio.get_running_loop().call_soon(raw.cancel)
        assert await internals.receive(raw) is grpc.aio.EOF
