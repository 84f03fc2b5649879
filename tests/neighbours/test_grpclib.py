"""Against a server that shares no code with grpcio."""

import asyncio
import gc
import socket
import threading

import grpc
import grpclib.server
import pytest
from grpclib import GRPCError, Status
from grpclib.const import Cardinality, Handler

from grpc_slow.testing import async_wait_for
from grpc_slow.v1.slow_pb2 import ChatRequest, GetRequest, Reply
from grpc_slow.v1.slow_pb2_grpc import SlowStub
from grpc_steady import Heartbeat, Policy
from grpc_steady._balancer.liveness import Liveness
from grpc_steady._support import wire
from tests.environment.helpers import call_until, done, get
from tests.harness.helpers import fails


class Slow:
    def __init__(self):
        self.cancelled = False

    def __mapping__(self):
        return {
            "/slow.v1.Slow/Get": Handler(self.get, Cardinality.UNARY_UNARY, GetRequest, Reply),
            "/slow.v1.Slow/Chat": Handler(self.chat, Cardinality.STREAM_STREAM, ChatRequest, Reply),
        }

    async def get(self, stream):
        request = await stream.recv_message()
        attempt = int(stream.metadata.get(wire.PREVIOUS_ATTEMPTS_HEADER, 0)) + 1
        if attempt <= request.failure.fail_first:
            raise GRPCError(Status(request.failure.status), "as asked")
        try:
            await asyncio.sleep(request.delay.ToNanoseconds() / 1e9)
        except asyncio.CancelledError:
            self.cancelled = True
            raise
        await stream.send_message(Reply(attempt=attempt, connection=str(stream.peer.addr())))

    async def chat(self, stream):
        async for request in stream:
            await stream.send_message(Reply(id=request.id))


@pytest.fixture
def slow():
    """On a thread, since the sync channel blocks the test's own loop."""
    slow, stop = Slow(), threading.Event()
    listener = socket.create_server(("127.0.0.1", 0))
    slow.address = f"127.0.0.1:{listener.getsockname()[1]}"

    async def serve():
        async with grpclib.server.Server([slow]) as server:
            await server.start(sock=listener)
            await asyncio.to_thread(stop.wait)

    thread = threading.Thread(target=asyncio.run, args=(serve(),))
    thread.start()
    yield slow
    # The server waits for its connections. With grpc.aio, the traceback of a caught error keeps one open.
    gc.collect()
    stop.set()
    thread.join()


async def test_retries_errors_deadlines_and_streams(slow, connect):
    channel = connect(slow.address)
    assert (await get(channel, failure={"status": "UNAVAILABLE", "fail_first": 2})).attempt == 3
    with fails("NOT_FOUND", "as asked"):
        await get(channel, failure={"status": "NOT_FOUND", "fail_first": 1})
    with fails("DEADLINE_EXCEEDED"):
        await get(channel, timeout=0.2, delay={"seconds": 60})
    await async_wait_for(lambda: slow.cancelled)
    chat = SlowStub(channel).Chat(ChatRequest(id=name) for name in "abc")
    replies = [reply async for reply in chat] if isinstance(chat, grpc.aio.Call) else list(chat)
    assert ([reply.id for reply in replies], await done(chat.code())) == (list("abc"), grpc.StatusCode.OK)


async def test_connections_rotate_without_a_failure(slow, connect):
    channel, connections = connect(slow.address, policy=Policy(connection_lifetime=0.02)), set()
    await call_until(channel, lambda reply: connections.add(reply.connection) or len(connections) == 4)
    assert channel.snapshot().retry_budget == Policy().retry_budget.burst


async def test_it_is_used_although_it_has_no_health_service(slow, connect):
    assert (await get(connect(slow.address, policy=Policy(health_service="")))).attempt == 1


async def test_its_answer_to_a_heartbeat_counts(slow, connect, monkeypatch):
    answers, heard = [], Liveness.heard
    monkeypatch.setattr(Liveness, "heard", lambda *arguments: answers.append(heard(*arguments)))
    channel = connect(slow.address, policy=Policy(heartbeat=Heartbeat(timeout=10)))
    await get(channel)
    method = SlowStub(channel).Get
    stuck = getattr(method, "future", method)(GetRequest(delay={"seconds": 60}))
    await async_wait_for(lambda: answers)
    assert not stuck.done()
    stuck.cancel()
