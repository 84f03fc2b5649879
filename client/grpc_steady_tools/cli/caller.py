"""Makes the calls of a run, and notes how each went."""

import asyncio
import contextlib
import contextvars
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

import grpc
from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError

from grpc_steady._explain import explain
from grpc_steady.events import Attempt, CallEnd, Event
from grpc_steady_tools.cli.call_log import CallLog
from grpc_steady_tools.cli.messages import to_json_value
from grpc_steady_tools.cli.tally import Outcome, Tally
from grpc_steady_tools.probe.access import Access

_current: contextvars.ContextVar[Outcome] = contextvars.ContextVar("outcome")


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Calls start until `count` or `duration` is reached. Either may be infinite."""

    count: float
    duration: float
    interval: float
    concurrency: int


@dataclass(frozen=True, kw_only=True)
class Caller:
    method: MethodDescriptor
    requests: Sequence[list[bytes]]  # calls take these in turn
    access: Access
    timeout: float | None
    show_responses: bool
    emit_defaults: bool
    log: CallLog
    tally: Tally

    def on_event(self, event: Event) -> None:
        """The channel's hook. It runs in the context of the call that an event is about."""
        outcome = _current.get(None)
        if outcome and isinstance(event, CallEnd):
            outcome.attempts = event.attempts
            return
        if outcome and isinstance(event, Attempt):
            lost_hedge = event.code is grpc.StatusCode.CANCELLED and outcome.backend is not None
            if not lost_hedge:
                outcome.backend, outcome.connection = event.address, event.connection
                outcome.connection_age = event.connection_age
        self.log.event(event)

    async def run(self, channel: grpc.aio.Channel, schedule: Schedule) -> None:
        until = time.monotonic() + schedule.duration
        out_of_calls = asyncio.Event()

        async def keep_calling() -> None:
            due = time.monotonic()
            while due < until and not out_of_calls.is_set():
                self.tally.started += 1
                if self.tally.started >= schedule.count:
                    out_of_calls.set()
                await self._call(channel, self.tally.started)
                due = max(due + schedule.interval, time.monotonic())
                if due < until:
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(out_of_calls.wait(), due - time.monotonic())

        callers = [asyncio.create_task(keep_calling()) for _ in range(schedule.concurrency)]
        try:
            await asyncio.gather(*callers)
        finally:
            for caller in callers:
                caller.cancel()
            await asyncio.wait(callers)

    async def _call(self, channel: grpc.aio.Channel, number: int) -> None:
        outcome = Outcome(call=number)
        _current.set(outcome)
        response_class = message_factory.GetMessageClass(self.method.output_type)
        started = time.monotonic()
        try:
            async for serialized in self._responses(
                channel, self.requests[(number - 1) % len(self.requests)]
            ):
                outcome.responses += 1
                if self.show_responses:
                    response = response_class.FromString(serialized)
                    pool = self.method.output_type.file.pool
                    self.log.response(number, to_json_value(response, pool, with_defaults=self.emit_defaults))
        except grpc.aio.AioRpcError as error:
            outcome.status, outcome.details = error.code(), error.details()
            outcome.cause = explain(error, secure=not self.access.plaintext).cause
        except DecodeError as error:
            outcome.status, outcome.details = grpc.StatusCode.INTERNAL, f"a response is broken: {error}"
        outcome.duration = time.monotonic() - started
        self.tally.add(outcome)
        self.log.call(outcome)

    async def _responses(self, channel: grpc.aio.Channel, requests: list[bytes]) -> AsyncIterator[bytes]:
        method = self.method
        kind = "_".join(
            "stream" if streams else "unary" for streams in (method.client_streaming, method.server_streaming)
        )
        start = getattr(channel, kind)(f"/{method_name(method)}")
        sent = iter(requests) if method.client_streaming else requests[0]
        call = start(sent, timeout=self.timeout, metadata=self.access.metadata)
        try:
            if method.server_streaming:
                async for response in call:
                    yield response
            else:
                yield await call
        finally:
            call.cancel()


def method_name(method: MethodDescriptor) -> str:
    return f"{method.containing_service.full_name}/{method.name}"
