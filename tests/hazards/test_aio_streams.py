"""Writing to an aio stream that has ended, and waiting for one that has not."""

import asyncio

import grpc
import pytest
from grpc import ChannelConnectivity, StatusCode

import grpc_steady
from grpc_slow.testing import async_wait_for, wait_for
from grpc_slow.v1.slow_pb2 import ChatRequest, Reply, UploadRequest
from grpc_slow.v1.slow_pb2_grpc import SlowStub
from grpc_steady.aio import _calls as calls
from tests.harness.clients import PATIENCE
from tests.harness.helpers import NEVER, fails


@pytest.fixture(params=[StatusCode.OK, StatusCode.ABORTED], ids=lambda code: code.name)
def code(request):
    return request.param


@pytest.fixture
async def curt(scripted, code, monkeypatch):
    """A stub whose server answers the first message twice, and then ends the call."""
    monkeypatch.setattr(calls, "_STATUS_WAIT", 0.01)

    def chat(requests, context):
        next(requests)
        context.set_code(code)
        yield from (Reply(number=1), Reply(number=2))

    async with grpc_steady.aio.insecure_channel(scripted(Chat=chat).address) as channel:
        yield SlowStub(channel)


async def read_to_the_end(call):
    return (await call.read()).number, (await call.read()).number, await call.code()


async def test_a_write_behind_unread_responses_fails_and_loses_none_of_them(curt, code):
    async def write_on():
        while True:
            await call.write(ChatRequest())

    call = curt.Chat()
    with pytest.raises(grpc.aio.AioRpcError, match="read on"):
        await asyncio.wait_for(write_on(), PATIENCE)
    assert await read_to_the_end(call) == (1, 2, code)


async def test_an_iterator_behind_unread_responses_is_dropped_and_loses_none_of_them(curt, code):
    dropped = []

    def requests():
        try:
            while True:
                yield ChatRequest()
        finally:
            dropped.append(True)

    call = curt.Chat(requests())
    await async_wait_for(lambda: dropped)
    assert await read_to_the_end(call) == (1, 2, code)


async def test_a_write_that_meets_a_lost_connection_raises_its_status(kit, server, monkeypatch):
    monkeypatch.setattr(calls, "_STATUS_WAIT", PATIENCE)
    relay = kit.relay(server.address)
    async with grpc_steady.aio.insecure_channel(relay.address) as channel:
        call = SlowStub(channel).Chat()
        await call.write(ChatRequest())
        await call.read()
        relay.reset()
        # This blocks the loop, so the status cannot come in before the write.
        wait_for(lambda: channel.get_state() is not ChannelConnectivity.READY)
        with fails("UNAVAILABLE"):
            await call.write(ChatRequest())


async def test_an_upload_that_we_end_does_not_cancel_the_task_that_awaits_it(server):
    async def requests():
        yield UploadRequest()
        yield "no message"

    async with grpc_steady.aio.insecure_channel(server.address) as channel:
        await channel.channel_ready()

        async def upload():
            with fails("INTERNAL", "serializ"):
                await SlowStub(channel).Upload(requests())

        task = asyncio.create_task(upload())
        await asyncio.wait([task])
        assert not task.cancelled()
        task.result()


async def test_waiters_that_gave_up_do_not_pile_up_on_a_long_stream(server):
    async with grpc_steady.aio.insecure_channel(server.address) as channel:
        call = SlowStub(channel).Chat(timeout=NEVER)
        await call.wait_for_connection()
        for _ in range(20):
            waiter = asyncio.create_task(call.code())
            await asyncio.sleep(0)
            waiter.cancel()
        assert len(call._call._watchers) <= 1
