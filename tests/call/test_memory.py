"""What a channel keeps of streams, and for how long."""

import asyncio
import gc
import threading

import grpc
import pytest

import grpc_steady
from grpc_slow.testing import async_wait_for, wait_for
from grpc_slow.v1.slow_pb2 import ChatRequest, DownloadRequest, UploadRequest
from grpc_slow.v1.slow_pb2_grpc import SlowStub
from grpc_steady._balancer.connection import Connection
from grpc_steady._call import replay
from tests.harness.clients import PATIENCE, request
from tests.harness.helpers import everywhere, numbers

MIB = 1024 * 1024


def test_open_uploads_share_one_bound_and_small_ones_are_still_repeated(connect, server, monkeypatch):
    monkeypatch.setattr(replay, "_CHANNEL_KEEPS", 2 * MIB)
    client, over, sent = connect(server, methods=everywhere(idempotent=True)), threading.Event(), []

    def requests():
        yield from [request("Upload", payload=bytes(MIB // 2))] * 3
        sent.append(None)
        over.wait(PATIENCE)

    uploads, memory = [client.start_upload(requests()) for _ in range(4)], client.channel._core.replay_memory
    try:
        wait_for(lambda: len(sent) == 4)
        assert 0 < memory.shared <= 2 * MIB
        assert client.upload([request("Upload", failure={"fail_first": 1})]).attempt == 2
    finally:
        over.set()
    assert [upload.result().received for upload in uploads] == [3] * 4
    assert memory.shared == 0


def test_grpcio_buffers_more_only_for_a_channel_with_large_requests_and_no_uploads():
    memory = replay.ReplayMemory()
    assert memory.transparent_retry_buffer == replay.GRPCIO_KEEPS
    memory.largest_request = 3 * MIB
    assert memory.transparent_retry_buffer > 3 * MIB
    replay.ReplayBuffer(memory)
    assert memory.transparent_retry_buffer == replay.GRPCIO_KEEPS


def test_a_stream_that_resumes_often_lets_go_of_its_old_connections(connect, kit, server):
    def after(asked, last):
        asked.start = last.number + 1
        return asked

    relay = kit.relay(server.address)
    client = connect(relay, methods=everywhere(resume=after))
    stream, replies = client.download(count=15, pace={"stall_after": 1}), []
    for _ in range(14):
        replies.append(next(stream))
        relay.reset()
    replies.append(next(stream))
    gc.collect()
    held = [each for each in gc.get_objects() if type(each) is Connection and each.address == relay.address]
    stream.cancel()
    assert numbers(replies) == list(range(15))
    assert len(held) <= 4


class Passing(grpc.aio.UnaryStreamClientInterceptor, grpc.aio.StreamStreamClientInterceptor):
    async def intercept_unary_stream(self, continuation, details, request):
        return await continuation(details, request)

    intercept_stream_stream = intercept_unary_stream


@pytest.mark.parametrize(
    ("how", "interceptors"),
    [(how, []) for how in ("loop", "read", "unread", "chat", "upload")]
    + [("loop", [Passing()]), ("read", [Passing()])],
)
async def test_a_dropped_aio_stream_is_cancelled(server, how, interceptors):
    async def use_and_drop():
        asked = DownloadRequest(count=3, pace={"stall_after": 1})
        if how == "loop":
            async for _ in stub.Download(asked):
                break
        elif how == "read":
            await stub.Download(asked).read()
        elif how == "unread":
            stub.Download(asked)
        else:
            call = stub.Chat() if how == "chat" else stub.Upload()
            await call.write(ChatRequest() if how == "chat" else UploadRequest())
            await async_wait_for(lambda: server.stats().calls)

    async with grpc_steady.aio.insecure_channel(server.address, interceptors=interceptors) as channel:
        stub = SlowStub(channel)
        await use_and_drop()
        await async_wait_for(
            lambda: gc.collect() >= 0 and server.stats().calls and not server.stats().open_calls
        )
        assert [each.open_calls for each in channel.snapshot().connections] == [0]


async def test_an_aio_stream_lives_on_while_only_its_iterator_is_held(server):
    async with grpc_steady.aio.insecure_channel(server.address) as channel:
        received = []
        async for reply in SlowStub(channel).Download(
            DownloadRequest(count=3, pace={"interval": {"nanos": 10**7}})
        ):
            gc.collect()
            await asyncio.sleep(0)
            received.append(reply.number)
        assert received == [0, 1, 2]
