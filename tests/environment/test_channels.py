"""`Channels` and `aio.Channels`."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

import grpc
import pytest

import grpc_steady
from grpc_slow.v1.slow_pb2 import GetRequest
from grpc_slow.v1.slow_pb2_grpc import SlowStub
from grpc_steady import Method, Policy
from tests.environment.helpers import done, get
from tests.harness.helpers import fails


async def enter(stack, manager):
    if hasattr(manager, "__aenter__"):
        return await stack.enter_async_context(manager)
    return stack.enter_context(manager)


@pytest.fixture
async def channels(steady, kit):
    async with AsyncExitStack() as stack:
        yield await enter(stack, steady.Channels())


async def test_asking_on_every_request_costs_one_connection(channels, server, kit):
    relay = kit.relay(server.address)
    channels.add("slow", relay.address)
    for _ in range(200):
        async with AsyncExitStack() as request:
            await get(await enter(request, channels.channel("slow")))
    assert (relay.connections, relay.open_connections) == (1, 1)


async def test_each_name_has_its_own_target_credentials_and_policy(channels, server, kit):
    certificates = kit.certificates()
    secure = kit.server(in_process=True, **certificates.server_settings())
    channels.add("plain", server.address, policy=Policy(methods={"*": Method(retry=None)}))
    channels.add("secure", secure.address, certificates.channel_credentials())
    flaky = GetRequest(failure={"status": "UNAVAILABLE", "fail_first": 1})
    assert (await done(channels.stub("secure", SlowStub).Get(flaky))).server == secure.name
    with fails("UNAVAILABLE"):
        await done(channels.stub("plain", SlowStub).Get(flaky))
    assert channels.channel("secure").snapshot().addresses == (secure.address,)
    assert secure.address in repr(channels.channel("secure"))


async def test_stubs_are_made_once_and_nothing_is_dialled_for_them(channels, server):
    channels.add("slow", server.address)
    assert channels.stub("slow", SlowStub) is channels.stub("slow", SlowStub)
    assert channels.channel("slow").snapshot().state is grpc.ChannelConnectivity.IDLE


async def test_mistakes_are_named_and_change_nothing(channels, server):
    channels.add("slow", server.address)
    with pytest.raises(ValueError, match="'slow' already"):
        channels.add("slow", "127.0.0.1:1")
    with pytest.raises(ValueError, match="invalid target"):
        channels.add("bad", "http://orders")
    with pytest.raises(TypeError, match="polcy"):
        channels.add("bad", server.address, polcy=Policy())
    with pytest.raises(KeyError, match=r"'bad'.*\['slow'\]"):
        channels.stub("bad", SlowStub)
    assert ("slow" in channels, "bad" in channels) == (True, False)
    assert (await get(channels.channel("slow"))).server == server.name


async def test_closing_closes_every_channel(channels, server):
    for name in "ab":
        channels.add(name, server.address)
    shared = [channels.channel(name) for name in "ab"]
    await get(shared[0])
    await done(channels.close())
    assert {channel.snapshot().state for channel in shared} == {grpc.ChannelConnectivity.SHUTDOWN}
    for use in (lambda: channels.stub("a", SlowStub), lambda: channels.add("c", server.address)):
        with pytest.raises(ValueError, match="closed"):
            use()


def test_threads_share_one_channel_that_grpcios_helpers_accept(server):
    with grpc_steady.Channels() as channels, ThreadPoolExecutor(8) as threads:
        channels.add("slow", server.address)
        replies = threads.map(lambda _: channels.stub("slow", SlowStub).Get(GetRequest()), range(64))
        assert len({reply.connection for reply in replies}) == 1
        assert isinstance(channels.channel("slow"), grpc.Channel)
        grpc.channel_ready_future(channels.channel("slow")).result(10)


async def test_a_shared_aio_channel_tells_its_state_and_closes_with_grace(server):
    channels = grpc_steady.aio.Channels()
    channels.add("slow", server.address)
    channel = channels.channel("slow")
    assert isinstance(channel, grpc.aio.Channel)
    changed = asyncio.create_task(channel.wait_for_state_change(channel.get_state()))
    await channel.channel_ready()
    await changed
    call = channels.stub("slow", SlowStub).Get(GetRequest(delay={"nanos": 50_000_000}))
    await channels.close(grace=10)
    assert (await call).server == server.name
