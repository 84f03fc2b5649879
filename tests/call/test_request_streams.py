"""Requests are sent again from a bounded buffer: all of them, in order, or not at all."""

import queue
import threading

import grpc
import pytest

from grpc_slow.testing import wait_for
from grpc_slow.v1.slow_pb2 import Reply
from grpc_steady._policy.options import REPLAY_BYTES
from grpc_steady.events import Attempt
from tests.harness.clients import Cancelled, request
from tests.harness.helpers import NEVER, everywhere, fails, styles, until_steady, uploading, wait_open

REPEATABLE = everywhere(idempotent=True)


def numbered(count, size=0):
    return (request("Upload", id=str(number), payload=bytes(size)) for number in range(count))


@uploading
def test_an_upload_that_is_not_idempotent_is_not_sent_again(connect, server):
    with fails("UNAVAILABLE", "attempt 1"):
        connect(server).upload([request("Upload", id="upload"), request("Upload", failure={"fail_first": 1})])
    assert server.runs("upload") == 1


@uploading
@pytest.mark.parametrize("fails_after", [0, 3, 20])
def test_an_idempotent_upload_is_replayed_whole_and_in_order(connect, scripted, fails_after):
    seen = []

    def upload(requests, context):
        seen.append(ids := [])
        while len(seen) == 3 or len(ids) < fails_after:
            if (message := next(requests, None)) is None:
                return Reply()
            ids.append(int(message.id))
        return context.abort(grpc.StatusCode.UNAVAILABLE, "try again")

    connect(scripted(Upload=upload), methods=REPEATABLE).upload(numbered(20))
    assert seen == [list(range(count)) for count in (fails_after, fails_after, 20)]


@uploading
def test_an_upload_larger_than_the_buffer_is_not_replayed(connect, server):
    server.set_faults(lose_reply=True, fail_first=1)
    client, fitting = connect(server, methods=REPEATABLE), REPLAY_BYTES // 1_000_000
    assert client.upload(numbered(fitting, 1_000_000)).received == fitting
    with fails("UNAVAILABLE", "attempt 1"):
        client.upload(numbered(fitting + 1, 1_000_000))


@uploading
def test_a_request_that_the_iterator_yields_during_a_failover_is_not_lost(connect, kit, server):
    relay, source = kit.relay(server.address), queue.SimpleQueue()
    client = connect(relay, methods=REPEATABLE)
    source.put(request("Upload", id="upload", payload=b"1"))
    upload = client.start_upload(iter(lambda: source.get(timeout=20), None))
    for attempt in (1, 2):
        wait_for(lambda: server.runs("upload") == attempt)  # noqa: B023
        relay.reset()
    wait_for(lambda: server.runs("upload") == 3)
    source.put(request("Upload", payload=b"22"))
    source.put(None)
    reply = upload.result()
    assert (reply.attempt, reply.received, reply.received_bytes) == (3, 2, 3)


@styles("sync", "future", "aio")
@pytest.mark.parametrize("failures", [0, 1])
def test_an_iterator_that_raises_never_looks_like_a_whole_upload(connect, server, log, failures):
    server.set_faults(status="UNAVAILABLE", fail_first=1, probability=failures)

    def requests():
        yield request("Upload", id="upload")
        wait_for(lambda: server.runs("upload"))
        raise OSError("the disk is gone")

    with pytest.raises((grpc.RpcError, Cancelled)):
        connect(server, methods=REPEATABLE).upload(requests())
    wait_for(lambda: server.stats().cancelled == 1)
    assert server.stats().calls == 1 + failures
    assert "the disk is gone" in log.errors.pop()


@styles("sync", "future", "aio")
def test_an_iterator_that_blocks_does_not_hold_the_call_past_its_deadline(connect, server):
    release = threading.Event()

    def requests():
        yield request("Upload")
        release.wait(20)

    with fails("DEADLINE_EXCEEDED"):
        connect(server, methods=REPEATABLE).ready().upload(requests(), timeout=0.2)
    wait_open(server, 0)
    release.set()


@styles("sync", "future", "aio")
def test_an_attempt_that_is_given_up_is_not_half_closed(connect, server):
    source = queue.SimpleQueue()
    client = connect(server, methods=everywhere(idempotent=True, attempt_timeout=0.1), follow=True).ready()
    source.put(request("Upload"))
    upload = client.start_upload(iter(lambda: source.get(timeout=20), None))
    wait_for(lambda: client.events(Attempt))
    source.put(request("Upload"))
    source.put(None)
    assert upload.result().received == 2
    wait_for(lambda: (stats := server.stats()).cancelled == stats.calls - 1)


def test_a_chat_is_replayed_only_until_its_first_response(connect, server):
    client = connect(server, methods=REPEATABLE)
    failing = request("Chat", failure={"fail_first": 1})
    assert [(reply.received, reply.attempt) for reply in client.chat([failing] * 2)] == [(1, 2), (2, 2)]
    source = queue.SimpleQueue()
    source.put(request("Chat"))
    stream = client.chat(iter(lambda: source.get(timeout=20), None))
    assert next(stream).attempt == 1
    source.put(failing)
    source.put(None)
    with fails("UNAVAILABLE", "attempt 1"):
        next(stream)


@styles("future", "aio", "aio-write")
def test_a_server_that_stops_reading_holds_the_caller_back(connect, server):
    pulled = []

    def requests():
        for number in range(1000):
            pulled.append(number)
            yield request("Upload", delay=NEVER, payload=bytes(1_000_000))

    upload = connect(server, methods=REPEATABLE).ready().start_upload(requests())
    assert until_steady(pulled) < 50
    upload.cancel()


@styles("future", "aio", "aio-write")
def test_nothing_is_read_ahead_while_there_is_no_backend(connect, kit):
    pulled = []
    upload = connect(kit.reserved_port(), outage_wait=0.1).start_upload(
        pulled.append(message) or message for message in numbered(1000)
    )
    with fails("UNAVAILABLE"):
        upload.result()
    assert len(pulled) <= 1
