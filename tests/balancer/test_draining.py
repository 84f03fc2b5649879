"""Servers stop under load without losing a call."""

import threading

import pytest

from grpc_slow.testing import wait_for
from grpc_slow.v1.slow_pb2 import Reply
from grpc_steady import Budget
from grpc_steady.events import Close, Retrying
from tests.harness.clients import request
from tests.harness.helpers import everywhere, numbers, shares, uploading, with_futures
from tests.harness.load import Load


@pytest.fixture
def draining(connect, servers):
    """A client whose next call goes to a server that refuses it, and the server that takes it instead."""
    leaving, staying = servers(2, drain_notice=30)
    no_retries = {"methods": everywhere(retry=None), "retry_budget": Budget(ratio=0, burst=1)}
    client = connect([leaving, staying], balance="first", heartbeat=None, **no_retries).ready()
    leaving.drain(wait=False)
    leaving.stats()  # it is answered after the drain has begun
    return client, leaving, staying


def test_every_server_is_restarted_by_sigterm_and_no_call_fails(connect, kit):
    cluster = kit.cluster(2, drain_notice=0.1)
    client = connect(cluster.target, outage_wait=10).ready(2)
    with Load(client, delay=0.02) as load:
        cluster[0].drain()
        cluster[0].restart()
        cluster[1].drain()
        load.more(10)
    load.assert_flawless(cluster)
    wait_for(lambda: len({close.address for close in client.events(Close, reason="draining")}) == 2)
    assert load.replies[-1].server == cluster[0].name


@with_futures
def test_the_only_server_restarts_and_no_call_fails(connect, kit):
    server = kit.server(in_process=True, drain_notice=0.1)
    client = connect(server, outage_wait=10).ready()
    with Load(client, rate=200, delay=0.01) as load:
        server.drain()
        server.restart()
        load.more(10)
    load.assert_flawless(server)


def test_a_bare_graceful_stop_fails_no_read(connect, scripted):
    backends = [scripted(Get=lambda request, context: Reply()) for _ in range(5)]
    client = connect(backends).ready(5)
    with Load(client, "Get", rate=1000) as load:
        for backend in backends[1:]:
            load.more(30)
            backend.stop(5).wait()
    assert not load.failures


@with_futures
def test_a_refused_write_moves_on_and_that_costs_no_attempt(draining):
    client, leaving, staying = draining
    reply = client.post(id="write")
    assert (reply.server, reply.attempt) == (staying.name, 1)
    assert (leaving.runs("write"), staying.runs("write")) == (0, 1)
    assert [retrying.reason for retrying in client.events(Retrying)] == ["not run"]
    assert client.snapshot().retry_budget == 1
    assert shares(client, 10, "Post") == {staying.name: 10}
    assert len(client.events(Retrying)) == 1


@uploading
@pytest.mark.parametrize(("count", "size"), [(0, 0), (50, 10), (20, 1_000_000)])
def test_a_refused_upload_arrives_whole_elsewhere(draining, count, size):
    client, leaving, staying = draining
    reply = client.upload(request("Upload", id="upload", payload=bytes(size)) for _ in range(count))
    assert (reply.server, reply.received, reply.received_bytes) == (staying.name, count, count * size)
    assert leaving.runs("upload") == 0


def test_a_refused_chat_arrives_whole_elsewhere(draining):
    client, _, staying = draining
    replies = list(client.chat(request("Chat", size=size) for size in (1, 2, 3)))
    assert [(reply.server, len(reply.payload)) for reply in replies] == [(staying.name, n) for n in (1, 2, 3)]


@uploading
def test_calls_that_are_open_finish_on_the_server_that_drains(connect, servers):
    leaving, staying = servers(2, drain_notice=0)
    client, go_on = connect([leaving, staying], balance="first").ready(), threading.Event()

    def requests():
        yield request("Upload")
        go_on.wait(10)
        yield request("Upload")

    upload, download = client.start_upload(requests()), client.download(count=20, size=1_000_000)
    wait_for(lambda: leaving.stats().calls == 2)
    leaving.drain(wait=False)
    wait_for(lambda: client.connections("closing"))
    go_on.set()
    assert (upload.result().server, upload.result().received) == (leaving.name, 2)
    assert numbers(download) == list(range(20))
    assert staying.stats().calls == 0
