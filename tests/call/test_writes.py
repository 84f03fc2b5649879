"""A write that may have run is never sent again, whatever its failure looks like."""

import threading
import time

import grpc
import pytest
from grpc_health.v1 import health

from grpc_slow.testing import wait_for
from grpc_slow.v1 import slow_pb2, slow_pb2_grpc
from grpc_steady._support import wire
from grpc_steady.events import Retrying
from tests.harness.clients import request
from tests.harness.helpers import NEVER, fails, reach, wait_open, with_futures

pytestmark = with_futures


@pytest.mark.parametrize("failure", [{}, {"headers_first": True}, {"pushback": 0}])
def test_a_write_that_fails_ran_once(connect, server, failure):
    with fails("UNAVAILABLE", "attempt 1"):
        connect(server).ready().post(id="write", failure=failure)
    assert server.runs("write") == 1


def test_a_write_whose_server_crashes_ran_once_and_the_error_surfaces(connect, kit, server):
    doomed = kit.server()
    client = connect([doomed, server], balance="first").ready()
    write = client.start("Post", id="write", delay=NEVER)
    wait_for(lambda: doomed.runs("write"))
    doomed.kill()
    with fails("UNAVAILABLE"):
        write.result()
    assert client.post().server == server.name
    assert (doomed.runs("write"), server.runs("write")) == (1, 0)


def test_a_reset_repeats_no_write_of_any_kind(connect, kit, server):
    relay = kit.relay(server.address)
    client = connect(relay).ready()
    write = client.start("Post", id="post", delay=NEVER)
    upload = client.start_upload([request("Upload", id="upload", delay=NEVER)])
    chat = client.chat([request("Chat", id="chat", delay=NEVER)])
    wait_for(lambda: len(server.run_counts()) == 3)
    relay.reset()
    for outcome in (write.result, upload.result, chat.__next__):
        with fails("UNAVAILABLE"):
            outcome()
    wait_open(server, 0)
    assert server.run_counts() == {"post": 1, "upload": 1, "chat": 1}


def relay_own_call(address, context):
    """What a handler does that passes on the error of a call of its own."""
    with grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
        try:
            slow_pb2_grpc.SlowStub(channel).Get(slow_pb2.GetRequest(), timeout=10)
        except grpc.RpcError as error:
            context.abort(error.code(), error.details())


def test_a_relayed_failed_pick_is_not_taken_for_our_own(connect, kit, scripted):
    runs, down = [], kit.reserved_port()

    def post(request, context):
        runs.append(None)
        relay_own_call(down.address, context)

    with fails("UNAVAILABLE", "failed to connect to all addresses"):
        connect(scripted(Post=post)).ready().post(timeout=10)
    assert len(runs) == 1


@pytest.mark.parametrize(
    "words", ["failed to connect to all addresses", "connections to all backends failing"]
)
def test_a_relayed_failed_pick_may_even_name_the_address_that_we_dialled(connect, server, words):
    details = f"{words}; last error: UNKNOWN: ipv4:{server.address}: Connection refused"
    with fails("UNAVAILABLE", details):
        connect(server).ready().post(id="write", failure={"details": details}, timeout=10)
    assert server.runs("write") == 1


def test_a_write_runs_once_on_a_stopping_server_that_called_itself(connect, scripted, server):
    """The text, the address, the empty metadata and the state of the connection all fit a failed pick."""
    running, stopping = threading.Event(), threading.Event()

    def post(request, context):
        running.set()
        stopping.wait(10)
        relay_own_call(leaving.address, context)

    leaving = scripted(Post=post)
    client = connect([leaving, server], balance="first").ready()
    write = client.start("Post", id="write", timeout=10)
    assert running.wait(10)
    leaving.stop(10)
    wait_for(lambda: client.connections("closing"))
    stopping.set()
    with fails("UNAVAILABLE", "failed to connect"):
        write.result()
    assert server.runs("write") == 0


def test_another_clients_not_run_trailer_is_not_believed(connect, scripted):
    nonces = []

    def post(request, context):
        nonces.append(wire.nonce_in(dict(context.invocation_metadata())["user-agent"]))
        if len(nonces) > 1:
            context.set_trailing_metadata([(wire.NOT_RUN_TRAILER, nonces[0])])
            context.abort(grpc.StatusCode.UNAVAILABLE, "relayed refusal")
        return slow_pb2.Reply()

    backend = scripted(Post=post)
    connect(backend).post()
    client = connect(backend).ready()
    with fails("UNAVAILABLE", "relayed refusal"):
        client.post(timeout=10)
    assert len(nonces) == len(set(nonces)) == 2
    assert not client.events(Retrying)


def test_a_write_that_waited_for_a_backend_is_a_first_attempt(connect, server):
    server.kill()
    client = connect(server, outage_wait=NEVER)
    write = client.start("Post", id="write")
    wait_for(lambda: client.snapshot().dial_errors)
    server.restart()
    assert (write.result().attempt, server.runs("write")) == (1, 1)


def test_a_handler_that_forwards_all_metadata_cannot_relay_a_refusal(connect, kit, scripted):
    leaving, runs = kit.server(in_process=True, drain_notice=30), []
    leaving.drain(wait=False)
    leaving.stats()  # it is answered after the drain has begun

    def post(request, context):
        runs.append(None)
        with grpc.insecure_channel(leaving.address) as channel:
            stub = slow_pb2_grpc.SlowStub(channel)
            try:
                return stub.Post(request, metadata=context.invocation_metadata(), timeout=10)
            except grpc.RpcError as error:
                context.set_trailing_metadata(error.trailing_metadata())
                context.abort(error.code(), error.details())

    assert connect(scripted(Post=post)).ready().post(timeout=10).server == leaving.name
    assert len(runs) == 1


def test_a_write_that_was_still_queued_in_grpcio_moves_on(connect, servers):
    full, other = servers(2, max_concurrent_streams=1)
    client = connect([full, other], balance="first", max_connections_per_address=1, heartbeat=None)
    reach(client, full)
    stream = client.download(pace={"stall_after": 1})
    next(stream)
    write = client.start("Post", id="write")
    wait_for(lambda: client.open_calls() == 2)
    full.kill()
    assert (write.result().server, full.runs("write"), other.runs("write")) == (other.name, 0, 1)
    stream.cancel()


@pytest.mark.parametrize("why", ["health checks", "another call"])
def test_a_stopping_server_that_called_itself_is_not_believed_when_grpcio_redials(why, connect, scripted):
    runs, stopping = [], threading.Event()

    def post(request, context):
        runs.append(None)
        stopping.wait(10)
        relay_own_call(leaving.address, context)

    leaving = scripted(Post=post, Get=lambda *_: slow_pb2.Reply(), health=health.HealthServicer())
    client = connect(leaving, health_service="" if why == "health checks" else None).ready()
    (connection,) = client.channel._core.balancer.pool.ready
    write = client.start("Post", timeout=10)
    wait_for(lambda: runs)
    time.sleep(0.11)  # past the time that a call may take to leave
    client.get()
    leaving.stop(10)
    # Asking to connect is what a call does that races the GOAWAY.
    failed = grpc.ChannelConnectivity.TRANSIENT_FAILURE.value[0]
    wait_for(lambda: connection.channel.state(why == "another call") == failed)
    stopping.set()
    with fails("UNAVAILABLE", "failed to connect"):
        write.result()
    assert not client.events(Retrying)


def test_a_relayed_break_on_a_new_connection_is_no_outage(connect, server):
    client = connect(server)
    with fails("UNAVAILABLE", "Socket closed"):
        client.post(failure={"details": "Socket closed"})
    client.post(wait_for_ready=False)
