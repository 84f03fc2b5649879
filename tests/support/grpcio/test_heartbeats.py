"""What lets a heartbeat tell a dead connection from a busy one.

grpcio asks a request iterator for its second message only once the first has been written to the socket.
"""

import inspect
import threading
import time

import grpc
import pytest
from grpc import ChannelConnectivity

from grpc_slow.testing import async_wait_for
from grpc_steady import Policy
from grpc_steady._sync.runtime import SyncChannel
from grpc_steady.aio._runtime import AioChannel
from tests.conformance.peer import A_WHILE, METHOD, PATIENCE, hang
from tests.support.grpcio.plain import our_options, state


@pytest.fixture(params=["sync", "aio"])
async def channel_to(request):
    channels = []

    def make(address):
        options = our_options(Policy(max_connections_per_address=1))
        module, kind = (grpc, SyncChannel) if request.param == "sync" else (grpc.aio, AioChannel)
        channels.append(module.insecure_channel(address, options))
        return kind(channels[-1])

    yield make
    for channel in channels:
        if inspect.isawaitable(closing := channel.close()):
            await closing


async def heartbeat(channel, timeout):
    """Whether it ran out of time, and whether it was sent."""
    sent, statuses = threading.Event(), []
    started = time.monotonic()
    channel.heartbeat(timeout, sent.set, statuses.append)
    await async_wait_for(lambda: statuses)
    # The code cannot tell: in grpc.aio a write that meets the end of the call makes it INTERNAL.
    return time.monotonic() - started > 0.9 * timeout, sent.is_set()


async def occupy(channel, peer):
    peer.behaviour = hang
    stream = channel.grpcio.unary_stream(METHOD)(b"")
    await async_wait_for(lambda: peer.calls)
    return stream


async def test_a_server_with_no_thread_free_answers_an_unknown_method(channel_to, peers):
    peer = peers(workers=1)
    channel = channel_to(peer.address)
    stream = await occupy(channel, peer)
    expired, _ = await heartbeat(channel, PATIENCE / 2)
    assert not expired
    assert stream.cancel()


async def test_a_heartbeat_into_a_black_hole_counts_as_sent(kit, channel_to, peer):
    relay = kit.relay(peer.address)
    channel = channel_to(relay.address)
    await heartbeat(channel, PATIENCE)
    relay.black_hole()
    for timeout in (A_WHILE, 2):  # a loaded machine may need the second
        if (end := await heartbeat(channel, timeout))[1]:
            break
    assert end == (True, True)
    assert state(channel.grpcio) is ChannelConnectivity.READY


async def test_one_that_queues_at_the_stream_limit_does_not(channel_to, peers):
    peer = peers(options=[("grpc.max_concurrent_streams", 1)])
    channel = channel_to(peer.address)
    stream = await occupy(channel, peer)
    assert await heartbeat(channel, A_WHILE) == (True, False)
    assert state(channel.grpcio) is ChannelConnectivity.READY
    assert stream.cancel()


async def test_nor_does_one_that_waits_for_a_connection(channel_to, silent):
    assert await heartbeat(channel_to(silent), A_WHILE) == (True, False)


async def test_a_goaway_takes_the_channel_out_of_ready_while_its_calls_go_on(channel_to, peer):
    channel = channel_to(peer.address)
    stream = await occupy(channel, peer)
    peer.stop(PATIENCE)
    await async_wait_for(lambda: state(channel.grpcio) is ChannelConnectivity.IDLE)
    assert stream.cancel()
