"""`snapshot()` and `repr`."""

from grpc import ChannelConnectivity

from grpc_slow.testing import async_wait_for
from grpc_slow.v1.slow_pb2 import DownloadRequest
from grpc_slow.v1.slow_pb2_grpc import SlowStub
from grpc_steady import Method, Policy
from tests.environment.helpers import done, get
from tests.harness.helpers import as_option


async def test_it_shows_addresses_connections_and_why_a_dial_failed(connect, server, kit):
    dead = kit.reserved_port().address
    channel = connect("orders", resolver=lambda: [server.address, dead])
    assert (channel.snapshot().state, channel.snapshot().connections) == (ChannelConnectivity.IDLE, ())
    await get(channel, delay={"nanos": 20_000_000})
    stream = SlowStub(channel).Download(DownloadRequest(delay={"seconds": 60}))
    await async_wait_for(lambda: channel.snapshot().dial_errors)

    snapshot = channel.snapshot()
    [connection] = [each for each in snapshot.connections if each.address == server.address]
    assert set(snapshot.addresses) == {server.address, dead}
    assert "refused" in snapshot.dial_errors[dead].lower()
    assert (connection.state, connection.open_calls) == ("ready", 1)
    assert connection.age >= connection.latency >= 0.02
    assert "orders READY, addresses: 2, ready connections: 1 of" in repr(channel)
    assert "open calls: 1>" in repr(channel)

    stream.cancel()
    await done(channel.close())
    assert "orders SHUTDOWN" in repr(channel)
    assert channel.snapshot().connections == ()


async def test_it_shows_what_retries_have_spent(connect, server):
    channel = connect(server.address)
    before = channel.snapshot().retry_budget
    await get(channel, failure={"status": "UNAVAILABLE", "fail_first": 1})
    assert channel.snapshot().retry_budget < before


async def test_it_shows_the_policy_in_force_for_a_method(connect):
    channel = connect(
        "orders",
        options=as_option(methodConfig=[{"name": [{"service": "shop.Orders"}], "timeout": "3s"}]),
        policy=Policy(methods={"*/Get*": Method(attempt_timeout=1)}),
    )
    method = channel.snapshot().policy.for_method("shop.Orders/GetOrder")
    assert (method.max_timeout, method.attempt_timeout) == (3, 1)
