"""A program: plain grpcio servers behind a login and a quota, which write down every call that they see.

It serves each of its ports on its own, so that several clients can meet the same fate at the same time.
Commands come in on stdin and answers go out on stdout, as lines of JSON.
"""

import asyncio
import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc

GRACE = 120
FOR_EVER = 1e9  # the time that a thread-pool server says is left of a call with no deadline is above this


class Door:
    """One port's guard and ledger. It outlives restarts."""

    def __init__(self, quota, bad_logins, cold_start):
        self.arrived, self.ran = [], []
        self._quota, self._bad_logins, self._cold_start = quota, bad_logins, cold_start
        self._warm_at = None
        self._lock = threading.Lock()

    def refusal(self, details):
        metadata = {key: value for key, value in details.invocation_metadata if key != "user-agent"}
        with self._lock:
            self.arrived.append([metadata.get("id"), details.method, metadata])
            self._quota -= 1
            self._bad_logins -= metadata.get("authorization") != "good"
            if metadata.get("authorization") != "good" or self._bad_logins < 0:
                return grpc.StatusCode.UNAUTHENTICATED
            return grpc.StatusCode.RESOURCE_EXHAUSTED if self._quota < 0 else None

    def run(self, requests, context):
        """Write the call down, and return how long it takes."""
        left = context.time_remaining()
        name, cost = requests[0].decode().split()
        with self._lock:
            self.ran.append([name, len(requests), left is not None and left < FOR_EVER])
            self._warm_at = self._warm_at or time.monotonic() + self._cold_start
            return float(cost) + max(0, self._warm_at - time.monotonic())


def handlers(one, many):
    """`one` and `many` answer a stream of requests. On the wire, a unary request is a stream of one."""
    methods = {
        "unary_unary": grpc.stream_unary_rpc_method_handler(one),
        "stream_unary": grpc.stream_unary_rpc_method_handler(one),
        "unary_stream": grpc.stream_stream_rpc_method_handler(many),
        "stream_stream": grpc.stream_stream_rpc_method_handler(many),
    }
    return [grpc.method_handlers_generic_handler("harmless.Work", methods)]


class Threads(grpc.ServerInterceptor):
    def __init__(self, door, workers):
        self._door = door
        self.server = grpc.server(
            ThreadPoolExecutor(workers), handlers=handlers(self._one, self._many), interceptors=[self]
        )

    async def start(self):
        self.server.start()

    async def stop(self):
        await asyncio.to_thread(self.server.stop(GRACE).wait)

    def intercept_service(self, continuation, details):
        if code := self._door.refusal(details):
            return grpc.stream_unary_rpc_method_handler(lambda _, context: context.abort(code, "refused"))
        return continuation(details)

    def _one(self, requests, context):
        requests = list(requests)
        time.sleep(self._door.run(requests, context))
        return b"+".join(requests)

    def _many(self, requests, context):
        yield b"begun"
        yield self._one(requests, context)


class Aio(grpc.aio.ServerInterceptor):
    def __init__(self, door, workers):
        self._door, self._workers = door, asyncio.Semaphore(workers)
        self.server = grpc.aio.server(handlers=handlers(self._one, self._many), interceptors=[self])

    async def start(self):
        await self.server.start()

    async def stop(self):
        await self.server.stop(GRACE)

    async def intercept_service(self, continuation, details):
        async def refuse(_, context):
            await context.abort(code, "refused")

        if code := self._door.refusal(details):
            return grpc.stream_unary_rpc_method_handler(refuse)
        return await continuation(details)

    async def _one(self, requests, context):
        requests = [request async for request in requests]
        async with self._workers:
            await asyncio.sleep(self._door.run(requests, context))
        return b"+".join(requests)

    async def _many(self, requests, context):
        yield b"begun"
        yield await self._one(requests, context)


async def main(kind, addresses, workers, **guard):
    doors = {address: Door(**guard) for address in addresses}
    servers = []
    while line := await asyncio.to_thread(sys.stdin.readline):
        match json.loads(line):
            case ["start"]:
                servers = [{"threads": Threads, "aio": Aio}[kind](door, workers) for door in doors.values()]
                for address, each in zip(addresses, servers, strict=True):
                    each.server.add_insecure_port(address)
                    await each.start()
            case ["stop"]:
                await asyncio.gather(*(each.stop() for each in servers))
            case ["block", seconds]:
                time.sleep(seconds)
        print(json.dumps([{"arrived": door.arrived, "ran": door.ran} for door in doors.values()]), flush=True)


if __name__ == "__main__":
    asyncio.run(main(**json.loads(sys.argv[1])))
