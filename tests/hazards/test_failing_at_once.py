"""As in grpcio, no call ends inside the function that starts it. Loops on failure rely on that."""

import asyncio
import socket
import sys
import threading

import grpc
import pytest

import grpc_steady
from tests.harness.clients import PATIENCE


@pytest.fixture
def nobody():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unheard.getsockname()[1]}"


@pytest.mark.parametrize("timeout", [None, 0], ids=["outage", "expired"])
@pytest.mark.parametrize("streams", [False, True])
async def test_a_call_that_fails_at_once_lets_other_tasks_run(nobody, streams, timeout):
    async with grpc_steady.aio.insecure_channel(nobody) as channel:
        method = (channel.unary_stream if streams else channel.unary_unary)("/own.Service/Work")
        for _ in range(3):
            turn = asyncio.Event()
            asyncio.get_running_loop().call_soon(turn.set)
            call = method(b"", timeout=timeout, wait_for_ready=False)
            with pytest.raises(grpc.RpcError):
                await (call.read() if streams else call)
            assert turn.is_set()


def test_done_callbacks_that_each_start_the_next_call_do_not_recurse(nobody):
    left, ended = iter(range(sys.getrecursionlimit())), threading.Event()

    def go_on(_):
        if next(left, None) is None:
            ended.set()
        else:
            method.future(b"", wait_for_ready=False).add_done_callback(go_on)

    with grpc_steady.insecure_channel(nobody) as channel:
        method = channel.unary_unary("/own.Service/Work")
        go_on(None)
        assert ended.wait(PATIENCE)
