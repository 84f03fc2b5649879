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
from grpc_steady._sync.runtime import SyncLink
from grpc_steady.aio._runtime import AioLink
from tests.conformance.peer import A_WHILE, METHOD, PATIENCE, hang
from tests.support.grpcio.plain import our_options, state


@pytest.fixture(params=["sync", "aio"])
async def link_to(request):
    channels = []

    def link(address):
        options = our_options(Policy(max_connections_per_address=1))
        module, kind = (grpc, SyncLink) if request.param == "sync" else (grpc.aio, AioLink)
        channels.append(module.insecure_channel(address, options))
        return kind(channels[-1])

    yield link
    for channel in channels:
        if inspect.isawaitable(closing := channel.close()):
            await closing


async def heartbeat(link, timeout):
    """Whether it ran out of time, and whether it was sent."""
    sent, statuses = threading.Event(), []
    started = time.monotonic()
    link.heartbeat(timeout, sent.set, statuses.append)
    await async_wait_for(lambda: statuses)
    # The code cannot tell: in grpc.aio a write that meets the end of the call makes it INTERNAL.
    return time.monotonic() - started > 0.9 * timeout, sent.is_set()


async def occupy(link, peer):
    peer.behaviour = hang
    stream = link.channel.unary_stream(METHOD)(b"")
    await async_wait_for(lambda: peer.calls)
    return stream


async def test_a_server_with_no_thread_free_answers_an_unknown_method(link_to, peers):
    peer = peers(workers=1)
    link = link_to(peer.address)
    stream = await occupy(link, peer)
    expired, _ = await heartbeat(link, PATIENCE / 2)
    assert not expired
    assert stream.cancel()


async def test_a_heartbeat_into_a_black_hole_counts_as_sent(kit, link_to, peer):
    relay = kit.relay(peer.address)
    link = link_to(relay.address)
    await heartbeat(link, PATIENCE)
    relay.black_hole()
    for timeout in (A_WHILE, 2):  # a loaded machine may need the second
        if (end := await heartbeat(link, timeout))[1]:
            break
    assert end == (True, True)
    assert state(link.channel) is ChannelConnectivity.READY


async def test_one_that_queues_at_the_stream_limit_does_not(link_to, peers):
    peer = peers(options=[("grpc.max_concurrent_streams", 1)])
    link = link_to(peer.address)
    stream = await occupy(link, peer)
    assert await heartbeat(link, A_WHILE) == (True, False)
    assert state(link.channel) is ChannelConnectivity.READY
    assert stream.cancel()


async def test_nor_does_one_that_waits_for_a_connection(link_to, silent):
    assert await heartbeat(link_to(silent), A_WHILE) == (True, False)


async def test_a_goaway_takes_the_channel_out_of_ready_while_its_calls_go_on(link_to, peer):
    link = link_to(peer.address)
    stream = await occupy(link, peer)
    peer.stop(PATIENCE)
    await async_wait_for(lambda: state(link.channel) is ChannelConnectivity.IDLE)
    assert stream.cancel()
