"""With no heartbeats: a dead peer's calls end, a busy one's go on, and servers see no call of ours."""

import threading

import pytest

from grpc_slow.testing import wait_for
from grpc_slow.v1.slow_pb2 import Reply
from grpc_steady import Keepalive, Method
from grpc_steady.events import Close, Eject, Restore
from tests.harness.clients import PATIENCE, request
from tests.harness.helpers import NEVER, fails, numbers, shares, wait_open, with_futures
from tests.harness.load import Load

# grpcio's bandwidth probe is a ping, and could end the connection first.
NO_PROBES = [("grpc.http2.bdp_probe", 0)]


@with_futures
def test_every_kind_of_call_on_a_dead_peer_ends_and_no_write_is_repeated(connect, kit, server):
    relay = kit.relay(server.address)
    client = connect(relay, keepalive=Keepalive(timeout=0.5), options=NO_PROBES, outage_wait=None).ready()
    download, chat = client.download(pace={"stall_after": 1}), client.chat([request("Chat", delay=NEVER)])
    next(download)
    upload = client.start_upload([request("Upload", delay=NEVER)])
    wait_open(server, 3)
    relay.black_hole()
    write = client.start("Post")
    for outcome in write.result, upload.result, download.__next__, chat.__next__:
        with fails("UNAVAILABLE", "stopped answering", relay.address):
            outcome()
    wait_for(lambda: client.events(Close, reason="unresponsive"))
    relay.heal()
    assert client.post(wait_for_ready=True).attempt == 1
    assert server.stats().calls <= 5


def test_a_frozen_backend_is_taken_out_and_comes_back_with_its_calls(connect, kit, servers):
    frozen = kit.server(name="frozen")
    client = connect([frozen, *servers(2)]).ready(3)
    shares(client, 15, "Post")
    frozen.freeze()
    with Load(client, "Post", rate=50) as load:
        wait_for(lambda: client.events(Eject, address=frozen.address, reason="unresponsive"))
        assert frozen.name not in shares(client, 10, "Post")
        frozen.thaw()
        wait_for(lambda: client.events(Restore, address=frozen.address))
    assert not load.failures


def test_a_stream_that_can_resume_moves_when_its_connection_is_taken_out(connect, kit, servers):
    def after(asked, last):
        asked.start = last.number + 1
        return asked

    hidden, other = servers(2)
    relay = kit.relay(hidden.address)
    listed = [relay.address]
    client = connect("orders:1", resolver=listed.copy, methods={"*/Download": Method(resume=after)})
    stream = client.download(count=2, pace={"stall_after": 1})
    first = next(stream)
    relay.black_hole()
    listed.append(other.address)
    stuck = client.start("Post")
    second = next(stream)
    stream.cancel()
    relay.heal()
    assert (numbers([first, second]), second.server) == ([0, 1], other.name)
    assert stuck.result().server == hidden.name


@pytest.mark.parametrize("health_service", [None, ""])
def test_a_server_whose_workers_are_all_busy_is_alive(connect, kit, scripted, health_service):
    over = threading.Event()
    busy = scripted(workers=1, Post=lambda request, context: over.wait(PATIENCE) and Reply())
    relay = kit.relay(busy.address)
    client = connect(relay, keepalive=Keepalive(timeout=2), health_service=health_service).ready()
    calls = [client.start("Post") for _ in range(2)]
    wait_for(lambda: relay.connections >= 3)
    over.set()
    assert [call.result() for call in calls] == [Reply()] * 2
    assert not client.events(Close)


@with_futures
def test_a_call_goes_on_behind_a_proxy_that_takes_no_more_connections(connect, kit, server):
    relay = kit.relay(server.address)
    client = connect(relay, keepalive=Keepalive(timeout=1), options=NO_PROBES).ready()
    relay.connect_delay = NEVER
    assert client.post(delay=4).attempt == 1
    assert relay.connections > 9
