"""`deadline()` bounds the calls in its block, and no others."""

import asyncio
from datetime import timedelta

import pytest

import grpc_steady
from grpc_slow.v1.slow_pb2 import DownloadRequest
from grpc_slow.v1.slow_pb2_grpc import SlowStub
from grpc_steady import deadline
from tests.environment.helpers import done, get
from tests.harness.helpers import fails, seconds_left


async def test_calls_in_a_block_share_its_time(connect, server):
    channel = connect(server.address)
    with deadline(timedelta(seconds=5)):
        await get(channel, timeout=None, delay={"nanos": 300_000_000})
        assert seconds_left(await get(channel, timeout=None)) < 4.9
    assert seconds_left(await get(channel, timeout=None)) is None


async def test_it_ends_a_stream_and_later_calls_are_not_sent(connect, server):
    channel = connect(server.address)
    with deadline(0.1):
        stream = SlowStub(channel).Download(DownloadRequest(delay={"seconds": 60}))
        assert (await done(stream.code())).name == "DEADLINE_EXCEEDED"
        with fails("DEADLINE_EXCEEDED"):
            await get(channel, id="late")
    assert server.runs("late") == 0


async def test_it_follows_tasks_made_in_the_block_and_no_others(server):
    async with grpc_steady.aio.insecure_channel(server.address) as channel:
        outside = asyncio.create_task(get(channel, timeout=None))
        with deadline(10):
            inside = asyncio.create_task(get(channel, timeout=None))
            await asyncio.sleep(0)
        assert seconds_left(await inside) < 11
        assert seconds_left(await outside) is None


@pytest.mark.parametrize("seconds", ["soon", float("nan")])
def test_a_deadline_that_is_no_duration(seconds):
    with pytest.raises((TypeError, ValueError), match="deadline"), deadline(seconds):
        pass
