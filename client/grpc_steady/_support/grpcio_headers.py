"""Tells empty response headers from none, which grpcio's Python interface cannot.

Headers commit a call (gRFC A6), so a write must not be repeated after them. grpcio's core completes the
operation that receives headers before the status if they really came, and after it for a response of
trailers only. So the two are made operations of their own, and their order is noted.
"""

import asyncio
from collections.abc import Awaitable, Callable, Generator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import grpc
from grpc._cython import cygrpc  # type: ignore[import-untyped, unused-ignore]

from grpc_steady._support import grpcio_internals

_HEADERS = cygrpc.OperationType.receive_initial_metadata
_STATUS = cygrpc.OperationType.receive_status_on_client


class _Came(tuple[Any, ...]):
    """Headers that really came."""


def sync_has_headers(call: Any) -> bool:
    """For a call, an error or an `Interrupter` of a multicallable that went through `watch_headers`."""
    if isinstance(call, grpcio_internals.Interrupter):
        return call.call is not None and call.call.order.headers_came
    return isinstance(call._state.initial_metadata, _Came)


def watch_headers(multicallable: Any) -> Any:
    multicallable._channel = _SplittingChannel(multicallable._channel)
    multicallable._managed_call = partial(_managed_call, multicallable._managed_call)
    return multicallable


class _Order:
    """Splits the first operations of one call into three batches, and joins what comes of them."""

    def __init__(self, batches: Sequence[Sequence[Any]]) -> None:
        self.headers_came = False
        self.batches: tuple[list[Any], ...] = ([], [], [])
        for batch in batches:
            for operation in batch:
                kind = operation.type()
                # The server hears of the call with the last batch, so the first two are waiting by then.
                self.batches[0 if kind == _HEADERS else 1 if kind == _STATUS else 2].append(operation)
        self._ended, self._rest_done = False, False
        self._held: list[Any] = []

    def take(self, event: Any) -> Sequence[Any]:
        """The operations to pass on now. The status waits for the response that precedes it."""
        operations: Sequence[Any] = event.batch_operations
        first = operations[0]
        if first is self.batches[0][0]:
            self.headers_came = not self._ended
            came = SimpleNamespace(type=first.type, initial_metadata=partial(_Came, first.initial_metadata()))
            return (came,) if self.headers_came else operations
        if first is self.batches[1][0]:
            self._ended, self._held = True, [first]
            operations = ()
        elif first is self.batches[2][0]:
            self._rest_done = True
        if self._rest_done:
            operations, self._held = [*operations, *self._held], []
        return operations


def _managed_call(create: Callable[..., Any], *arguments: Any) -> Any:
    order, handle = _Order(arguments[6]), arguments[7]

    def on_event(event: Any) -> bool:
        operations = order.take(event)
        return bool(operations) and handle(SimpleNamespace(batch_operations=operations))

    return create(*arguments[:6], order.batches, on_event, *arguments[8:])


class _SplittingChannel:
    def __init__(self, channel: Any) -> None:
        self._channel = channel

    def segregated_call(self, *arguments: Any) -> _SplitCall:
        order = _Order([operations for operations, _ in arguments[6]])
        batches = tuple((batch, None) for batch in order.batches)
        call = self._channel.segregated_call(*arguments[:6], batches, *arguments[7:])
        # Whoever made one batch waits for one event.
        return _SplitCall(call, order, len(batches) if len(arguments[6]) == 1 else 1)


class _SplitCall:
    def __init__(self, call: Any, order: _Order, events_as_one: int) -> None:
        self.order, self.cancel, self.operate = order, call.cancel, call.operate
        self._call, self._events_as_one = call, events_as_one

    def next_event(self) -> Any:
        operations: list[Any] = []
        for _ in range(self._events_as_one):
            operations += self.order.take(self._call.next_event())
        return SimpleNamespace(batch_operations=operations)


class WatchedAioCall:
    """An aio call that knows whether headers came. It stands in for the call that it was given.

    Only a bidirectional call can wait for its headers before it sends. So every call is made as one: it sends
    `request` if there is one, and with `deserialize` it is awaited for its only response.
    """

    def __init__(self, call: Any, request: bytes | None, deserialize: Callable[[bytes], Any] | None) -> None:
        self._call, self._headers_came = call, False
        self._task = asyncio.ensure_future(self._exchange(request, deserialize))
        self._ends_with = call if deserialize is None else self._task
        call.add_done_callback(self._note_order)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._call, name)

    def has_headers(self) -> bool:
        return self._headers_came if self._call.done() else self._call._preparation.done()

    async def listening(self) -> None:
        """A request must wait for this, or its status could overtake headers that nobody was waiting for."""
        await self._call._metadata_sent.wait()

    def cancel(self) -> None:
        self._call.cancel()
        self._task.cancel()

    def _note_order(self, call: Any) -> None:
        self._headers_came = call._preparation.done()

    def add_done_callback(self, callback: Callable[[Any], None]) -> None:
        self._ends_with.add_done_callback(lambda _: callback(self))

    async def _exchange(self, request: bytes | None, deserialize: Callable[[bytes], Any] | None) -> Any:
        call = self._call
        await self.listening()
        # All at once, so that grpcio writes once and wakes the loop once.
        sent = () if request is None or call.done() else (request, None)
        steps: list[Awaitable[Any]] = [grpcio_internals.send(call, each) for each in sent]
        if deserialize is None:
            await asyncio.gather(*steps)
            return None
        *_, payload = await asyncio.gather(*steps, grpcio_internals.receive(call))
        await call.code()
        await call.initial_metadata()
        return deserialize(payload) if isinstance(payload, bytes) else None

    def __await__(self) -> Generator[Any, None, Any]:
        response = yield from asyncio.shield(self._task)
        status = grpcio_internals.aio_status(self._call)
        if status.code is not grpc.StatusCode.OK:
            raise grpcio_internals.aio_error(status)
        return response
