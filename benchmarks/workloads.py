"""The calls that are timed, as a user of each interface would write them."""

from collections.abc import AsyncIterator, Callable, Iterator
from itertools import repeat
from typing import Any

from google.protobuf.wrappers_pb2 import BytesValue

from benchmarks.clients import Clients
from benchmarks.echo import COUNT_HEADER, EchoStub
from benchmarks.timing import Batch

TIMEOUT = 30
CALLERS = 32
SIZES = {"10B": 10, "100B": 100, "1KB": 1_000, "100KB": 100_000, "1MB": 1_000_000, "3MB": 3_000_000}
KINDS = {
    "unary": "unary_unary",
    "download": "unary_stream",
    "upload": "stream_unary",
    "chat": "stream_stream",
}


def message(size: str) -> BytesValue:
    return BytesValue(value=bytes(SIZES[size]))


def calls(clients: Clients, stub: EchoStub, kind: str, size: str, **options: Any) -> Batch:
    """Sequential calls, each with one message both ways."""
    call = _caller(clients.interface, stub, kind, message(size), **{"timeout": TIMEOUT} | options)

    def run_sync(count: int) -> None:
        for _ in range(count):
            call(1)

    async def run_aio(count: int) -> None:
        for _ in range(count):
            await call(1)

    return (lambda count: clients.run(lambda: run_aio(count))) if clients.interface == "aio" else run_sync


def messages(clients: Clients, stub: EchoStub, kind: str, size: str) -> Batch:
    """One stream that carries all the batch's messages."""
    request = message(size)

    def run(count: int) -> None:
        metadata = ((COUNT_HEADER, str(count)),)
        call = _caller(clients.interface, stub, kind, request, timeout=TIMEOUT, metadata=metadata)
        clients.run(lambda: call(count))

    return run


def _caller(
    interface: str, stub: EchoStub, kind: str, request: BytesValue, **options: Any
) -> Callable[[int], Any]:
    """Return a function that makes one whole call, sending that many requests if it streams them."""
    method = getattr(stub, KINDS[kind])
    requests = _aio_repeat if interface == "aio" else repeat
    finish: Callable[[Any], Any]
    if kind in ("download", "chat"):
        finish = _aio_drain if interface == "aio" else _drain
    elif interface == "future":
        method, finish = method.future, lambda future: future.result()
    else:
        finish = lambda response: response  # noqa: E731
    if kind in ("upload", "chat"):
        return lambda count: finish(method(requests(request, count), **options))
    return lambda _: finish(method(request, **options))


async def _aio_repeat(request: BytesValue, count: int) -> AsyncIterator[BytesValue]:
    for _ in range(count):
        yield request


def _drain(responses: Iterator[BytesValue]) -> None:
    for _ in responses:
        pass


async def _aio_drain(responses: AsyncIterator[BytesValue]) -> None:
    async for _ in responses:
        pass
