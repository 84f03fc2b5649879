"""Other ways to a backend: the user's resolver, a mesh's proxy, a Unix socket."""

import os
import socket
import tempfile
import threading

import grpc
import pytest

from grpc_slow.v1.slow_pb2 import Reply
from grpc_steady import Policy
from tests.environment.helpers import call_until, get, plain_server, run
from tests.harness.helpers import fails


async def test_a_resolver_is_followed_again_after_it_raised_and_hung(connect, kit):
    first, second = kit.cluster(2, in_process=True)
    hanging, released = threading.Event(), threading.Event()

    def hang():
        hanging.set()
        released.wait(30)
        return [second.address]

    answer = lambda: [first.address]  # noqa: E731
    channel = connect("orders", resolver=lambda: answer(), policy=Policy(dns_refresh=0.02))
    await get(channel)
    answer = lambda: 1 / 0  # noqa: E731
    await call_until(channel, lambda _: "ZeroDivisionError" in str(channel.snapshot().lookup_error))
    answer = hang
    await call_until(channel, lambda _: hanging.is_set())
    assert (await get(channel)).server == first.name
    released.set()
    await call_until(channel, lambda reply: reply.server == second.name)
    assert channel.snapshot().lookup_error is None


async def test_a_call_ends_by_its_deadline_while_the_first_answer_hangs(connect):
    released = threading.Event()
    with fails("DEADLINE_EXCEEDED", "the look-up has not answered"):
        await get(connect("orders", resolver=lambda: released.wait(30)), timeout=0.05)
    released.set()


async def test_behind_a_mesh_there_is_no_balancing_and_no_retry(connect, kit):
    cluster = kit.cluster(2, in_process=True)
    channel = connect("orders", resolver=cluster.addresses, policy=Policy.behind_mesh())
    assert len({(await get(channel)).server for _ in range(20)}) == 1
    with fails("UNAVAILABLE"):
        await get(channel, id="read", failure={"status": "UNAVAILABLE", "fail_first": 1})
    assert cluster.runs("read") == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_runs_a_watch_of_its_own(kit):
    servers = [kit.server(in_process=True, name=name) for name in "ab"]
    assert run("forking_watch.py", *(server.address for server in servers)).stdout.split() == ["a", "b", "a"]


@pytest.mark.skipif(not hasattr(socket, "AF_UNIX"), reason="needs Unix sockets")
@pytest.mark.parametrize("scheme", ["unix:", "unix://"])
async def test_a_unix_socket_is_one_backend_whose_connection_is_rotated(connect, scheme):
    handler = grpc.unary_unary_rpc_method_handler(lambda *_: Reply(server="local").SerializeToString())
    service = grpc.method_handlers_generic_handler("slow.v1.Slow", {"Get": handler})
    # Not tmp_path: a socket's path may be only about 100 bytes long.
    with tempfile.TemporaryDirectory() as folder, plain_server(service, f"unix:{folder}/socket"):
        channel = connect(f"{scheme}{folder}/socket", policy=Policy(connection_lifetime=0.02))
        reply = await call_until(channel, lambda _: channel.snapshot().connections[0].number > 1)
    assert reply.server == "local"
