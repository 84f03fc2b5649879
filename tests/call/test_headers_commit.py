"""Under a retry policy, response headers end the retries of a write, even if they hold no metadata."""

import asyncio
import socket
import threading
from contextlib import contextmanager, suppress

import grpc
import pytest
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import StreamEnded

import grpc_steady
from grpc_steady import Method, Policy, Retry
from tests.conformance.fixtures import peer, peers
from tests.conformance.peer import METHOD, PATIENCE
from tests.harness.helpers import QUICK, as_option

__all__ = ["peer", "peers"]

TIMES = 15
KINDS = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")
RETRY = {"maxAttempts": 3, "initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1}
CONFIG = as_option(
    methodConfig=[{"name": [{}], "retryPolicy": RETRY | {"retryableStatusCodes": ["UNAVAILABLE"]}}]
)

every_way = pytest.mark.parametrize(
    ("kind", "way"),
    [
        (kind, way)
        for kind in KINDS
        for way in ("sync", "future", "aio")
        if way != "future" or kind.endswith("y")
    ],
)


async def outcomes(address, kind, way, times, **settings):
    """The responses of each call, or the name of its failure."""
    results = []
    channel = (grpc_steady.aio if way == "aio" else grpc_steady).insecure_channel(address, **settings)
    method = getattr(channel, kind)(METHOD, None, bytes.upper)

    async def responses():
        request = iter([b"x"]) if kind.startswith("stream") else b"x"
        call = (method.future if way == "future" else method)(request, timeout=PATIENCE)
        if way == "aio":
            return [each async for each in call] if kind.endswith("stream") else [await call]
        return list(call) if kind.endswith("stream") else [call.result() if way == "future" else call]

    for _ in range(times):
        try:
            results.append(await responses())
        except grpc.RpcError as error:
            results.append(error.code().name)
    if asyncio.iscoroutine(closing := channel.close()):
        await closing
    return results


@contextmanager
def failing_server(headers):
    """Yields its address and its calls. A grpcio server may merge empty headers into the trailers."""
    calls, start = [], [(":status", "200"), ("content-type", "application/grpc")]

    def serve():
        with listener.accept()[0] as connection, suppress(OSError):
            session = H2Connection(H2Configuration(client_side=False))
            session.initiate_connection()
            while data := connection.recv(65536):
                for event in session.receive_data(data):
                    if isinstance(event, StreamEnded):
                        calls.append(event.stream_id)
                        if headers is not None:
                            session.send_headers(event.stream_id, [*start, *headers])
                        trailers = [*(start if headers is None else ()), ("grpc-status", "14")]
                        session.send_headers(event.stream_id, trailers, end_stream=True)
                connection.sendall(session.data_to_send())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", calls


@every_way
@pytest.mark.parametrize(("headers", "runs"), [(None, 3), ((), 1), ((("key", "value"),), 1)], ids=str)
async def test_only_a_response_of_trailers_alone_is_retried(kind, way, headers, runs):
    with failing_server(headers) as (address, calls):
        assert await outcomes(address, kind, way, TIMES, options=CONFIG) == ["UNAVAILABLE"] * TIMES
    assert len(calls) == TIMES * runs


@every_way
async def test_a_call_that_succeeds_gives_its_response(peer, kind, way):
    assert await outcomes(peer.address, kind, way, 15, options=CONFIG) == [[b"X"]] * 15


@every_way
@pytest.mark.parametrize(("headers", "runs"), [(False, 2), (True, 1)])
async def test_attempt_timeout_does_not_cut_a_write_that_headers_have_committed(
    peer, kind, way, headers, runs
):
    second = threading.Event()

    def slow(requests, context):
        list(requests)
        if len(peer.calls) > 1:
            second.set()
        elif headers:
            context.send_initial_metadata(())
        second.wait(0.8 if headers else PATIENCE)
        yield b"done"

    peer.behaviour = slow
    policy = Policy(methods={"*": Method(attempt_timeout=0.4, retry=Retry(non_idempotent=True, **QUICK))})
    assert await outcomes(peer.address, kind, way, 1, policy=policy) == [[b"DONE"]]
    assert len(peer.calls) == runs
