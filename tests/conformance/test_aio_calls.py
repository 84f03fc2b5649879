"""grpc.aio's calls. An interceptor wraps each in a class of its own, so most tests run with one as well."""

import asyncio
import contextvars

import grpc
import pytest
from grpc import StatusCode

from grpc_slow.testing import async_wait_for
from tests.conformance.clients import direct, only, unconnected
from tests.conformance.interceptors import aio_interceptors
from tests.conformance.peer import METHOD, answer_then_hang, failing, hang, join, once_set
from tests.conformance.styles import KINDS, argument_for, responses_of, start

with_proxy = only("grpcio", "fresh", "proxied")


@pytest.fixture(params=["bare", "intercepted"])
def interceptors(request):
    return aio_interceptors() if request.param == "intercepted" else None


@pytest.fixture
async def channel(clients, peer, interceptors):
    return await clients.aio(peer.address, interceptors=interceptors)


def begin(channel, kind, **options):
    return start(channel, kind, argument_for(kind), METHOD, **options)


def begin_all(channel, **options):
    return [begin(channel, kind, **options) for kind in KINDS]


async def all_ended(peer):
    await async_wait_for(lambda: peer.calls and all(seen.ended.is_set() for seen in peer.calls))


async def assert_cancelled(call):
    assert await call.code() is StatusCode.CANCELLED
    assert await call.details() == "Locally cancelled by application!"
    assert (call.cancelled(), call.done(), call.cancel()) == (True, True, False)
    assert not await call.trailing_metadata()
    with pytest.raises(asyncio.CancelledError):
        await responses_of(call)


@unconnected
async def test_a_call_from_start_to_success(channel, peer, gate):
    peer.behaviour, told = once_set(gate), []
    calls = begin_all(channel)
    await async_wait_for(lambda: len(peer.calls) == len(calls))  # nothing has awaited them
    for call in calls:
        assert (call.done(), call.cancelled()) == (False, False)
        call.add_done_callback(told.append)
    gate.set()
    for call in calls:
        assert await responses_of(call) == [b"x"]
        assert (await call.code(), await call.details()) == (StatusCode.OK, "")
        assert (call.done(), call.cancelled(), call.cancel()) == (True, False, False)
        assert isinstance(await call.initial_metadata(), grpc.aio.Metadata)
        assert isinstance(await call.trailing_metadata(), grpc.aio.Metadata)
        await call.wait_for_connection()
        call.add_done_callback(told.append)
        assert told.count(call) == 2
        assert await responses_of(call) == ([] if hasattr(call, "__aiter__") else [b"x"])


@unconnected
async def test_a_call_that_failed(channel, peer):
    peer.behaviour = failing(StatusCode.ABORTED, trailers=[("key", "v")])
    for call in begin_all(channel):
        with pytest.raises(grpc.aio.AioRpcError, match=r"(?s)ABORTED.*as asked") as raised:
            await responses_of(call)
        assert raised.value.trailing_metadata()["key"] == (await call.trailing_metadata())["key"] == "v"
        assert "as asked" in raised.value.debug_error_string()
        assert "as asked" in await call.debug_error_string()
        assert (await call.code(), call.done(), call.cancelled()) == (StatusCode.ABORTED, True, False)
        with pytest.raises(grpc.aio.AioRpcError):
            await call.wait_for_connection()


@unconnected
async def test_the_servers_cancelled_is_an_error_and_no_cancellation_of_the_task(channel, peer):
    peer.behaviour = failing(StatusCode.CANCELLED)
    for call in begin_all(channel):
        with pytest.raises(grpc.aio.AioRpcError):
            await responses_of(call)
        assert call.cancelled()


@unconnected
async def test_time_remaining(aio_channel, peer):
    peer.behaviour = hang
    assert all(80 < call.time_remaining() <= 100 for call in begin_all(aio_channel, timeout=100))
    assert begin(aio_channel, "unary_stream").time_remaining() is None


@unconnected
@pytest.mark.parametrize("pause", [None, 0.01], ids=["at once", "while connecting"])
async def test_cancel_before_the_server_has_it(clients, silent, interceptors, pause):
    calls, told = begin_all(await clients.aio(silent, interceptors=interceptors)), []
    if pause:
        await asyncio.sleep(pause)
    for call in calls:
        call.add_done_callback(told.append)
        assert call.cancel()
    for call in calls:
        await assert_cancelled(call)
        assert not await call.initial_metadata()
    await async_wait_for(lambda: told == calls)


@with_proxy
@pytest.mark.parametrize("through", ["call", "task"])
async def test_cancel_while_the_server_works(channel, peer, through):
    peer.behaviour, calls = hang, begin_all(channel)
    tasks = [asyncio.create_task(responses_of(call)) for call in calls]
    await async_wait_for(lambda: len(peer.calls) == len(calls))
    assert all([each.cancel() for each in (calls if through == "call" else tasks)])  # noqa: C419
    await asyncio.wait(tasks)
    assert all(task.cancelled() for task in tasks)
    await all_ended(peer)
    assert [await call.code() for call in calls] == [StatusCode.CANCELLED] * len(calls)


@with_proxy
async def test_cancel_in_the_middle_of_a_stream(channel, peer):
    peer.behaviour = answer_then_hang
    for kind in ("unary_stream", "stream_stream"):
        call = begin(channel, kind)
        assert await call.read() == b"x"
        assert call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call.read()
        assert (await call.initial_metadata())["header"] == "h"
    await all_ended(peer)


@unconnected
async def test_giving_up_on_the_status_does_not_cancel(channel, peer, gate):
    peer.behaviour, calls = once_set(gate), begin_all(channel)
    await async_wait_for(lambda: len(peer.calls) == len(calls))
    for call in calls:
        for accessor in (call.code, call.initial_metadata):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(accessor(), 0.001)
    gate.set()
    assert [await responses_of(call) for call in calls] == [[b"x"]] * len(calls)


@with_proxy
async def test_headers_come_before_any_response(channel, peer):
    def behaviour(requests, context):
        context.send_initial_metadata([("header", "h")])
        hang(requests, context)

    peer.behaviour = behaviour
    for kind in KINDS[1:]:
        call = start(channel, kind, None if kind.startswith("stream") else b"", METHOD)
        await call.wait_for_connection()
        assert (await call.initial_metadata())["header"] == "h"
        assert call.cancel()


@direct
async def test_requests_may_be_any_iterable(channel, peer):
    async def produced():
        for request in (b"a", b"b"):
            await asyncio.sleep(0)
            yield request

    peer.behaviour = join
    for kind in ("stream_unary", "stream_stream"):
        for requests in ([b"a", b"b"], iter([b"a", b"b"]), produced()):
            assert await responses_of(start(channel, kind, requests, METHOD)) == [b"ab"]


@direct
async def test_a_request_iterator_that_raises_cancels_the_call(channel, peer):
    async def broken():
        yield b"a"
        raise RuntimeError("as asked")

    peer.behaviour = hang
    for kind in ("stream_unary", "stream_stream"):
        await assert_cancelled(start(channel, kind, broken(), METHOD))


@with_proxy
async def test_the_server_may_answer_before_the_requests_end(channel, peer):
    peer.behaviour = lambda requests, context: [next(requests)]
    for kind in ("stream_unary", "stream_stream"):
        call = start(channel, kind, None, METHOD)
        await call.write(b"x")
        assert await responses_of(call) == [b"x"]
        with pytest.raises(asyncio.InvalidStateError, match="already finished"):
            await call.write(b"y")
        await call.done_writing()


@direct
async def test_one_task_may_read_while_another_writes(channel):
    call, requests = channel.stream_stream(METHOD)(), [b"%d" % number for number in range(20)]
    reading = asyncio.create_task(responses_of(call))
    for request in requests:
        await call.write(request)
    await call.done_writing()
    assert await reading == requests


@unconnected
async def test_writing_after_the_half_close_or_a_cancel(channel, peer):
    peer.behaviour = lambda requests, context: hang(list(requests), context)
    for kind in ("stream_unary", "stream_stream"):
        call = start(channel, kind, None, METHOD)
        await call.write(b"x")
        await call.done_writing()
        await call.done_writing()
        await async_wait_for(lambda: peer.calls and peer.calls[-1].requests)
        with pytest.raises(asyncio.InvalidStateError, match="half closed"):
            await call.write(b"y")
        call.cancel()
        with pytest.raises(asyncio.InvalidStateError, match="already finished"):
            await call.write(b"y")
        peer.calls.clear()


@unconnected
async def test_an_iterator_and_write_do_not_mix(channel):
    for kind in ("stream_unary", "stream_stream"):
        call = begin(channel, kind)
        with pytest.raises(grpc.aio.UsageError, match="may not be mixed"):
            await call.write(b"y")
        with pytest.raises(grpc.aio.UsageError, match="may not be mixed"):
            await call.done_writing()
        assert await responses_of(call) == [b"x"]


@unconnected
async def test_iteration_and_read_do_not_mix(aio_channel, peer):
    peer.behaviour = answer_then_hang
    read, iterated = begin(aio_channel, "unary_stream"), begin(aio_channel, "unary_stream")
    assert await read.read() == await anext(aiter(iterated))
    with pytest.raises(grpc.aio.UsageError, match="may not be mixed"):
        aiter(read)
    with pytest.raises(grpc.aio.UsageError, match="may not be mixed"):
        await iterated.read()


@unconnected
async def test_read_after_the_end_gives_eof_again(channel):
    call = begin(channel, "unary_stream")
    assert [await call.read() for _ in range(3)] == [b"x", grpc.aio.EOF, grpc.aio.EOF]


@unconnected
async def test_metadata_may_be_a_tuple_a_list_or_a_metadata_object(channel, peer):
    for metadata in (("key", "v"),), [("key", "v")], grpc.aio.Metadata(("key", "v")):
        await begin(channel, "unary_unary", metadata=metadata)
    assert all(("key", "v") in seen.metadata for seen in peer.calls)


@direct
async def test_arguments_of_the_wrong_type(channel):
    method = channel.unary_unary(METHOD)
    for arguments, options in [
        (["text"], {}),
        ([b"", 1], {}),
        ([b""], {"timeout": "1"}),
        ([b""], {"metadata": [("key", 1)]}),
        ([b""], {"metadata": [("key-bin", "text")]}),
    ]:
        with pytest.raises(TypeError):
            await method(*arguments, **options)
    assert await method(b"x") == b"x"


@direct
async def test_call_credentials_on_a_plaintext_channel(channel, peer):
    with pytest.raises((grpc.aio.UsageError, grpc.aio.AioRpcError)):
        await begin(channel, "unary_unary", credentials=grpc.access_token_call_credentials("t"))
    assert not peer.calls


@direct
async def test_a_request_iterator_has_the_callers_context_variables(channel):
    caller = contextvars.ContextVar("caller", default=b"nobody")

    async def requests():
        yield caller.get()

    caller.set(b"me")
    assert await channel.stream_unary(METHOD)(requests()) == b"me"


@unconnected
async def test_wait_for_connection_waits_for_one_and_reports_a_failure(clients, silent, refusing):
    hanging, refused = await clients.aio(silent), await clients.aio(refusing)
    for kind in KINDS:
        request = None if kind.startswith("stream") else b""
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(start(hanging, kind, request, METHOD).wait_for_connection(), 0.005)
        call = start(refused, kind, request, METHOD, wait_for_ready=False)
        assert await call.code() is StatusCode.UNAVAILABLE
        with pytest.raises(grpc.aio.AioRpcError):
            await call.wait_for_connection()


@unconnected
async def test_cancelling_a_write_that_is_held_up_cancels_the_call(aio_channel, peer):
    peer.behaviour, call = hang, aio_channel.stream_unary(METHOD)()
    await call.write(b"")
    writing = asyncio.create_task(call.write(bytes(30_000_000)))
    await asyncio.sleep(0)
    await async_wait_for(lambda: peer.calls)
    assert writing.cancel()
    await assert_cancelled(call)
    await all_ended(peer)


@pytest.mark.parametrize(
    ("clients", "interceptors"),
    [("grpcio", "bare"), ("fresh", "bare"), ("fresh", "intercepted")],  # intercepted, 1.84 leaks a task
    indirect=True,
)
async def test_a_write_that_is_held_up_ends_with_the_call(channel, peer):
    async def write_for_ever():
        while True:
            await call.write(bytes(3_000_000))

    peer.behaviour, call = hang, channel.stream_unary(METHOD)()
    writing = asyncio.create_task(write_for_ever())
    await async_wait_for(lambda: peer.calls)
    peer.stop()
    with pytest.raises((grpc.aio.AioRpcError, asyncio.InvalidStateError)):
        await writing
