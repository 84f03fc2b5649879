"""Calls that plain grpcio would complete, or would fail in one certain way."""

import threading

import grpc
import pytest

import grpc_steady
from grpc_slow.testing import wait_for
from grpc_slow.v1.slow_pb2 import GetRequest, Reply
from grpc_slow.v1.slow_pb2_grpc import SlowStub
from grpc_steady import Hedge, Method, Policy
from tests.environment.helpers import done
from tests.harness.clients import PATIENCE
from tests.harness.helpers import everywhere, fails, numbers, wait_open, with_futures


def after(asked, last):
    asked.start = last.number + 1
    return asked


@with_futures
def test_bad_metadata_is_held_against_no_backend(connect, servers):
    client = connect(servers(2), balance="round_robin").ready(2)
    for _ in range(20):
        with fails("INTERNAL", "metadata"):
            client.post(metadata=[("token", "abc\n")])
        client.post()
    assert not client.connections("failing")


@with_futures
@pytest.mark.parametrize("delay", [None, 5])
def test_non_fatal_codes_leave_a_read_its_retries(connect, server, delay):
    hedge = Hedge(delay=delay, non_fatal_codes=["UNAVAILABLE"])
    assert connect(server, methods=everywhere(hedge=hedge)).get(failure={"fail_first": 3}).attempt == 4


@with_futures
@pytest.mark.parametrize(("method", "runs"), [("Get", 2), ("Post", 1)])
def test_a_server_that_cancels_before_its_goaway_fails_no_read(connect, scripted, method, runs):
    """A stopping grpcio server does that to the calls that it has not started."""
    seen = []

    def handle(request, context):
        seen.append(None)
        if len(seen) == 1:
            context.cancel()
        return Reply()

    client = connect(scripted(**{method: handle}))
    if method == "Get":
        client.get()
    else:
        with fails("CANCELLED"):
            client.post()
    assert len(seen) == runs


@with_futures
def test_a_handlers_own_cancelled_is_an_answer(connect, server):
    with fails("CANCELLED"):
        connect(server).get(id="once", failure={"status": "CANCELLED"})
    assert server.runs("once") == 1


def test_a_stream_resumes_past_the_budget_while_it_makes_progress(connect, server):
    client = connect(server, methods=everywhere(resume=after))
    assert numbers(client.download(count=60, pace={"break_after": 2})) == list(range(60))


@pytest.mark.parametrize("method", ["Chat", "Upload", "Get"])
def test_resume_that_cannot_apply_is_refused(connect, server, method):
    with pytest.raises(ValueError, match=rf"Method\.resume .*/{method}"):
        SlowStub(
            grpc_steady.insecure_channel(
                server.address, policy=Policy(methods={f"slow.v1.Slow/{method}": Method(resume=after)})
            )
        )


@with_futures
def test_writes_that_queued_move_on_although_the_redial_is_slow_to_fail(connect, kit, servers):
    full, other = servers(2, max_concurrent_streams=1)
    relay = kit.relay(full.address)
    client = connect([relay, other], balance="first", max_connections_per_address=1).ready()
    assert client.post().server == full.name
    stream = client.download(pace={"stall_after": 1})
    next(stream)
    writes = [client.start("Post", id=f"write-{number}") for number in range(10)]
    wait_for(lambda: client.open_calls() == 11)
    relay.connect_delay = 0.7
    full.kill()
    assert {write.result().server for write in writes} == {other.name}
    assert set(other.run_counts().values()) == {1}
    stream.cancel()


@pytest.mark.parametrize("steady", [grpc_steady, grpc_steady.aio])
async def test_a_slow_credentials_function_holds_up_no_deadline_and_no_other_channel(steady, server):
    over = threading.Event()
    stuck = steady.secure_channel(server.address, lambda: over.wait(PATIENCE))
    other = steady.insecure_channel(server.address)
    try:
        with fails("DEADLINE_EXCEEDED"):
            await done(SlowStub(stuck).Get(GetRequest(), timeout=0.05))
        assert (await done(SlowStub(other).Get(GetRequest(), timeout=PATIENCE / 2))).attempt == 1
    finally:
        over.set()
        for channel in stuck, other:
            await done(channel.close())


@pytest.mark.parametrize("library", [grpc, grpc_steady])
@pytest.mark.parametrize("kind", ["unary_unary", "unary_stream", "stream_unary", "stream_stream"])
async def test_aio_call_credentials_need_a_secure_channel(library, kind, server):
    async with library.aio.insecure_channel(server.address) as channel:
        with pytest.raises(grpc.aio.UsageError, match="only valid on secure channels"):
            getattr(channel, kind)("/t.T/Get")(None, credentials=grpc.access_token_call_credentials("x"))


@pytest.mark.parametrize("method", ["Chat", "Upload"])
async def test_an_aio_write_in_an_outage_raises_the_status(kit, method):
    policy = Policy(outage_wait=None)
    async with grpc_steady.aio.insecure_channel(kit.reserved_port().address, policy=policy) as channel:
        for _ in range(3):
            with fails("UNAVAILABLE"):
                await getattr(channel, "stream_stream" if method == "Chat" else "stream_unary")(
                    "/t.T/M"
                )().write(b"")


@with_futures
@pytest.mark.parametrize("affinity", ["X-User", lambda request: request.id])
def test_calls_with_one_key_go_to_one_backend_from_any_channel(connect, servers, affinity):
    backends = servers(4)
    clients = [
        connect(order, methods=everywhere(affinity=affinity)).ready(4) for order in (backends, backends[::-1])
    ]
    seen = [
        [client.get(id=str(user), metadata=[("x-user", str(user))]).server for user in range(20)]
        for client in clients
    ]
    assert seen[0] == seen[1]
    assert len(set(seen[0])) > 1


def test_sync_channels_share_one_thread(server):
    channels = [grpc_steady.insecure_channel(server.address) for _ in range(20)]
    for channel in channels:
        SlowStub(channel).Get(GetRequest())
    wait_for(lambda: sum(thread.name.startswith("grpc-steady") for thread in threading.enumerate()) == 1)
    for channel in channels:
        channel.close()
    wait_open(server, 0)
