"""Under a retry policy, response headers end the retries of a write, even if they hold no metadata."""

import asyncio
import threading

import grpc
import pytest

import grpc_steady
from grpc_steady import Method, Policy, Retry
from tests.conformance.fixtures import peer, peers
from tests.conformance.peer import METHOD, PATIENCE
from tests.harness.helpers import QUICK, as_option

__all__ = ["peer", "peers"]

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


@every_way
@pytest.mark.parametrize(("headers", "runs"), [(None, 3), ((), 1), ((("key", "value"),), 1)], ids=str)
async def test_only_a_response_of_trailers_alone_is_retried(peer, kind, way, headers, runs):
    def fail(requests, context):
        list(requests)
        if headers is not None:
            context.send_initial_metadata(headers)
        context.abort(grpc.StatusCode.UNAVAILABLE, "after the write")

    if (kind, way, headers) == ("unary_stream", "aio", ()):
        pytest.skip("grpc.aio itself retries this when the status overtakes its wait for the headers")
    peer.behaviour = fail
    assert await outcomes(peer.address, kind, way, 15, options=CONFIG) == ["UNAVAILABLE"] * 15
    assert len(peer.calls) == 15 * runs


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
