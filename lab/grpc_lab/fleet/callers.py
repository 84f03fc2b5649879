"""A fleet's clients: a channel for each, and calls that start when they are due."""

import asyncio
import gc
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import grpc

import grpc_steady
import grpc_steady.aio
from grpc_lab.clients.client import ISOLATED
from grpc_lab.fleet.answers import Answer, Answers
from grpc_lab.fleet.backends import METHOD, REPLY, REQUEST, SERVICE
from grpc_lab.fleet.processes import Pipe
from grpc_lab.fleet.shape import Due, Shape
from grpc_steady import Endpoint, Policy

KEY_HEADER = "x-key"

_PATH = f"/{SERVICE}/{METHOD}"
_MOST_THREADS = 20_000  # one for each open call, so that a call never waits for another


@dataclass(frozen=True)
class Caller:
    """Without a policy it is plain grpcio, with round robin."""

    endpoints: Sequence[Endpoint]
    policy: Policy | None

    def dial(self, sync: bool) -> Any:
        if self.policy is None:
            target = "ipv4:" + ",".join(endpoint.addresses[0] for endpoint in self.endpoints)
            plain = grpc.insecure_channel if sync else grpc.aio.insecure_channel
            return plain(target, [*ISOLATED, ("grpc.lb_policy_name", "round_robin")])
        steady = grpc_steady.insecure_channel if sync else grpc_steady.aio.insecure_channel
        return steady("fleet.test", ISOLATED, policy=self.policy, resolver=self._resolve)

    def _resolve(self) -> list[Any]:
        return [endpoint if endpoint.zone else endpoint.addresses[0] for endpoint in self.endpoints]


def call(pipe: Pipe, callers: Sequence[Caller], shape: Shape) -> None:
    """A process: says when it has connected, is told when the run begins, and sends the `Answers`."""
    load = _Load(pipe, shape)
    if shape.sync:
        load.run_sync(callers)
    else:
        asyncio.run(load.run_aio(callers))


class _Load:
    def __init__(self, pipe: Pipe, shape: Shape) -> None:
        self._pipe, self._shape = pipe, shape
        self._calls = shape.calls()
        self._answers = Answers()
        self._began = 0.0
        gc.freeze()  # a full collection would show up as latency, of every client at once

    def run_sync(self, callers: Sequence[Caller]) -> None:
        def one(due: Due) -> None:
            late = self._since(due)
            try:
                self._record(due, late, self._send(methods[due.caller], due))
            except grpc.RpcError as error:
                self._record(due, late, error)

        channels = [caller.dial(sync=True) for caller in callers]
        for ready in [grpc.channel_ready_future(channel) for channel in channels]:
            ready.result()
        methods = [channel.unary_unary(_PATH) for channel in channels]
        self._await_start()
        started = []
        with ThreadPoolExecutor(_MOST_THREADS) as threads:
            for due in self._calls:
                time.sleep(max(0, -self._since(due)))
                started.append(threads.submit(one, due))
        for each in started:
            each.result()
        self._pipe.send(self._answers)

    async def run_aio(self, callers: Sequence[Caller]) -> None:
        async def one(due: Due) -> None:
            late = self._since(due)
            try:
                self._record(due, late, await self._send(methods[due.caller], due))
            except grpc.RpcError as error:
                self._record(due, late, error)

        channels = [caller.dial(sync=False) for caller in callers]
        await asyncio.gather(*(channel.channel_ready() for channel in channels))
        methods = [channel.unary_unary(_PATH) for channel in channels]
        await asyncio.to_thread(self._await_start)
        async with asyncio.TaskGroup() as tasks:
            for due in self._calls:
                await asyncio.sleep(-self._since(due))
                tasks.create_task(one(due))
        self._pipe.send(self._answers)

    def _await_start(self) -> None:
        self._pipe.send("connected")
        self._began = self._pipe.recv()

    def _since(self, due: Due) -> float:
        return time.monotonic() - self._began - due.time

    def _send(self, method: Any, due: Due) -> Any:
        shape = self._shape
        request = REQUEST.pack(due.cost, due.key).ljust(shape.request_size)
        metadata = ((KEY_HEADER, f"key-{shape.seed}-{due.key}"),) if shape.keys else None
        return method(request, timeout=shape.deadline, metadata=metadata)

    def _record(self, due: Due, late: float, outcome: bytes | grpc.RpcError) -> None:
        took = self._since(due)
        if due.time < self._shape.warm_up:
            return
        if isinstance(outcome, bytes):
            self._answers.append(Answer(due.time, due.caller, late, took, "", *REPLY.unpack(outcome)))
        else:
            self._answers.append(Answer(due.time, due.caller, late, took, outcome.code().name))
