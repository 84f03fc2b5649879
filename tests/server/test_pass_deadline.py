"""In A -> B -> C, C gets only what is left. B is the server under test, and C is grpc-slow."""

import asyncio
import contextlib
import threading
import time

import grpc
import pytest

import grpc_steady
from grpc_slow.v1.slow_pb2 import GetRequest
from grpc_slow.v1.slow_pb2_grpc import SlowStub
from tests.server.calls import code_of, plain_channel
from tests.server.own_server import aio_server, sync_server

SPENT = 0.1


def time_left_at(address):
    with grpc_steady.insecure_channel(address) as channel:
        return SlowStub(channel).Get(GetRequest()).deadline_left.ToMilliseconds() / 1000


def behaviours(address):
    def report():
        time.sleep(SPENT)
        return str(time_left_at(address)).encode()

    def generator(request, context):
        yield b"first"
        yield report()

    async def coroutine(request, context):
        return await asyncio.to_thread(report)

    async def async_generator(request, context):
        yield b"first"
        yield await asyncio.to_thread(report)

    async def writer(request, context):
        await context.write(await asyncio.to_thread(report))

    return {
        "function": grpc.unary_unary_rpc_method_handler(lambda request, context: report()),
        "generator": grpc.stream_stream_rpc_method_handler(generator),
        "eager": grpc.unary_stream_rpc_method_handler(lambda request, context: iter([report()])),
        "coroutine": grpc.stream_unary_rpc_method_handler(coroutine),
        "async_generator": grpc.unary_stream_rpc_method_handler(async_generator),
        "writer": grpc.stream_stream_rpc_method_handler(writer),
    }


@pytest.mark.parametrize(
    ("own_server", "style"),
    [(sync_server, style) for style in ("function", "generator", "eager")]
    + [(aio_server, style) for style in ("function", "generator", "coroutine", "async_generator", "writer")],
)
def test_the_next_call_gets_what_is_left_and_a_later_one_is_not_bound_by_it(server, own_server, style):
    with (
        own_server(behaviours(server.address), threads=1) as middle,
        plain_channel(middle.address) as channel,
    ):
        method = channel.unary_stream(f"/own.Service/{style}")
        assert 0 < float(list(method(b"", timeout=3))[-1]) < 3 - SPENT / 2
        assert float(list(method(b""))[-1]) == 0  # no deadline


@pytest.mark.parametrize("own_server", [sync_server, aio_server])
def test_an_unknown_method_stays_unimplemented(own_server):
    with own_server({}) as middle, plain_channel(middle.address) as channel:
        assert code_of(channel.unary_unary("/own.Service/None"), b"") == grpc.StatusCode.UNIMPLEMENTED


def test_a_cancelled_stream_leaves_its_own_deadline_block_cleanly():
    left = threading.Event()

    def generator(request, context):
        # In any variables but those that it was entered in, the block would raise ValueError.
        with contextlib.suppress(GeneratorExit), grpc_steady.deadline(5):
            for _ in range(100_000):
                yield bytes(1000)
        left.set()

    methods = {"Stream": grpc.unary_stream_rpc_method_handler(generator)}
    with sync_server(methods) as middle, plain_channel(middle.address) as channel:
        call = channel.unary_stream("/own.Service/Stream")(b"", timeout=30)
        next(call)
        call.cancel()
        assert left.wait(10)
