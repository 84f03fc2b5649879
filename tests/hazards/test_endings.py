"""The end of a channel, of an event loop and of the interpreter."""

import asyncio
import contextlib
import gc
import weakref
from pathlib import Path

import grpc
import pytest

import grpc_steady
from grpc_slow.testing import async_wait_for, wait_for
from grpc_slow.v1.slow_pb2 import GetRequest
from grpc_slow.v1.slow_pb2_grpc import SlowStub
from tests.environment.helpers import get, run
from tests.harness.helpers import styles


def test_finalizers_that_close_or_call_do_not_hold_up_the_exit(server):
    finished = run(Path(__file__).parent / "programs" / "finalizing.py", server.address)
    closing, calling = sorted(finished.stdout.splitlines())
    assert closing == "closed"
    assert "interpreter shuts down" in calling
    assert not finished.stderr


@styles("future")
def test_a_call_that_loses_the_race_with_close_does_not_revive_the_channel(connect, server):
    client = connect(server)
    core = client.channel._core
    lock = core.lock

    class ClosesFirst:
        locked = lock.locked

        def __enter__(self):
            core.lock = lock
            client.channel.close()
            lock.acquire()

        def __exit__(self, *exception):
            lock.release()

    core.lock = ClosesFirst()
    with pytest.raises(ValueError, match="closed channel"):
        client.start("Get")
    assert not core.balancer.pool.active


@pytest.fixture
def named(kit, server):
    """A relay to count connections, and a name for it. Channels to one name share their look-ups."""
    relay, dns = kit.relay(server.address), kit.dns()
    dns.set("slow.test", [relay.host])
    return relay, dns.target("slow.test", relay.port)


def test_a_channel_used_from_one_loop_after_another_keeps_one_connection(named):
    relay, target = named
    channel = grpc_steady.aio.insecure_channel(target)
    for _ in range(3):
        asyncio.run(get(channel))
    wait_for(lambda: relay.open_connections == 1)
    asyncio.run(channel.close())


def test_calls_left_open_on_a_closed_loop_do_not_fail_those_of_the_next(server):
    channel = grpc_steady.aio.insecure_channel(server.address)

    async def leave_open():
        await get(channel)
        calls = [SlowStub(channel).Get(GetRequest(delay={"seconds": 60})) for _ in range(3)]
        await async_wait_for(lambda: server.stats().open_calls == 3)
        return calls

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        calls = loop.run_until_complete(leave_open())
    asyncio.run(get(channel))
    assert all(call.done() for call in calls)
    asyncio.run(channel.close())


def test_shared_lookups_do_not_keep_a_channel_whose_loop_has_ended(named):
    _, target = named
    with grpc_steady.insecure_channel(target) as other:
        asyncio.run(get(other))
        channel = grpc_steady.aio.insecure_channel(target)
        asyncio.run(get(channel))
        core = weakref.ref(channel._core)
        del channel
        wait_for(lambda: gc.collect() >= 0 and core() is None)


def test_an_aio_channel_whose_loop_stands_still_can_be_closed_from_another(server):
    async def use():
        channel = grpc_steady.aio.insecure_channel(server.address)
        await channel.channel_ready()
        return channel

    with asyncio.Runner() as first:
        channel = first.run(use())
        asyncio.run(channel.close(5))
    assert channel.get_state() is grpc.ChannelConnectivity.SHUTDOWN
