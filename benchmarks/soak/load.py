"""The calling process: reads, writes and streams from threads and tasks, until standard input closes.

`python -m benchmarks.soak.load TARGET CHANNELS` prints a JSON line for each call, and keeps nothing. Half of
its channels are sync. Of each half, every second one gets its backends from the JSON lines on standard input.
"""

import asyncio
import faulthandler
import gc
import itertools
import json
import logging
import math
import random
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, contextmanager
from functools import partial
from typing import Any

import grpc
import psutil
from google.protobuf.duration_pb2 import Duration

import grpc_steady
from benchmarks.soak.records import DEADLINE, FIRST_IDLE_TIMEOUT, KEY_HEADER, ZONES, Call
from grpc_slow.testing import wait_for
from grpc_slow.v1 import slow_pb2
from grpc_slow.v1.slow_pb2_grpc import SlowStub
from grpc_steady import Endpoint, Feed, Hedge, Method, Policy, Watch

_CALLERS = ("Get", "Get", "Put", "Post", "Post", "Download", "Upload", "Chat")
_MESSAGES = 10
_KEYS = 50
_PAUSE = 0.02
_DELAY = Duration(nanos=5_000_000)


def _resume(request: slow_pb2.DownloadRequest, last: slow_pb2.Reply) -> slow_pb2.DownloadRequest:
    return slow_pb2.DownloadRequest(
        id=request.id, count=request.count, pace=request.pace, start=last.number + 1
    )


# Each idempotent method has a different way out of a frozen backend.
_POLICY = Policy(
    connection_lifetime=10,
    methods={
        "slow.v1.Slow/Get": Method(hedge=Hedge()),
        "slow.v1.Slow/Put": Method(attempt_timeout=1),
        "slow.v1.Slow/Download": Method(message_timeout=1, resume=_resume),
    },
)

_numbers = itertools.count()
_open_calls: dict[str, Call] = {}
_print_lock = threading.Lock()
_stop = threading.Event()


class _WrongReplies(Exception):
    pass


class _Registry:
    """Pushes the latest list of backends to whoever watches."""

    def __init__(self) -> None:
        self._endpoints: list[Endpoint] = []
        self._feeds: list[Feed] = []
        self._lock = threading.Lock()
        self.resolver = Watch(self._watch)

    def update(self, line: str) -> None:
        with self._lock:
            self._endpoints = [
                Endpoint((address,), zone=random.choice(ZONES), weight=random.randint(1, 2))
                for address in json.loads(line)
            ]
            for feed in self._feeds:
                feed.publish(self._endpoints)

    def _watch(self, feed: Feed) -> None:
        with self._lock:
            self._feeds.append(feed)
            feed.publish(self._endpoints)
        feed.wait()
        with self._lock:
            self._feeds.remove(feed)


def _settings() -> dict[str, Any]:
    return {"timeout": DEADLINE, "metadata": [(KEY_HEADER, str(random.randrange(_KEYS)))]}


def _request(method: str, call_id: str) -> Any:
    if method == "Download":
        return slow_pb2.DownloadRequest(id=call_id, count=_MESSAGES, pace=slow_pb2.Pace(interval=_DELAY))
    request = getattr(slow_pb2, f"{method}Request")(id=call_id, delay=_DELAY, payload=bytes(1000))
    return iter([request] * _MESSAGES) if method in ("Upload", "Chat") else request


def _streams_replies(method: str) -> bool:
    return method in ("Download", "Chat")


def _check(method: str, call_id: str, replies: list[slow_pb2.Reply]) -> None:
    count = _MESSAGES if _streams_replies(method) else 1
    if (got := [(reply.id, reply.number) for reply in replies]) != [(call_id, n) for n in range(count)]:
        raise _WrongReplies(got)
    if method == "Upload" and replies[0].received != _MESSAGES:
        raise _WrongReplies(f"the server received {replies[0].received} requests")


@contextmanager
def _recorded(interface: str, method: str) -> Iterator[str]:
    """Any exception but an RpcError ends the caller, and its traceback fails the soak."""
    call_id, error = f"call-{next(_numbers)}", None
    _open_calls[call_id] = Call(call_id, interface, method, time.monotonic(), math.inf, "never ended")
    try:
        yield call_id
    except grpc.RpcError as failure:
        error = f"{failure.code().name}: {failure.details()}"
    _write(_open_calls.pop(call_id)._replace(ended=time.monotonic(), error=error))


def _write(call: Call) -> None:
    with _print_lock:
        print(json.dumps(call), flush=True)


def _call_from_thread(stubs: Sequence[Any], interface: str, method: str) -> None:
    while not _stop.wait(_PAUSE):
        start = getattr(random.choice(stubs), method)
        with _recorded(interface, method) as call_id:
            request = _request(method, call_id)
            if interface == "future":
                result = start.future(request, **_settings()).result()
            else:
                result = start(request, **_settings())
            _check(method, call_id, list(result) if _streams_replies(method) else [result])


async def _call_from_task(stubs: Sequence[Any], method: str) -> None:
    while not _stop.is_set():
        with _recorded("aio", method) as call_id:
            call = getattr(random.choice(stubs), method)(_request(method, call_id), **_settings())
            _check(
                method, call_id, [reply async for reply in call] if _streams_replies(method) else [await call]
            )
        await asyncio.sleep(_PAUSE)


async def _run_tasks(channels: Sequence[dict[str, Any]]) -> None:
    async with AsyncExitStack() as stack:
        stubs = [
            SlowStub(await stack.enter_async_context(grpc_steady.aio.insecure_channel(**each)))
            for each in channels
        ]
        await asyncio.gather(*(_call_from_task(stubs, method) for method in _CALLERS))


def _main(target: str, count: int) -> None:
    # The faults earn warnings. An error is printed, and fails the soak.
    logging.basicConfig(level=logging.ERROR)
    registry = _Registry()
    registry.update(sys.stdin.readline())
    sources: list[dict[str, Any]] = [
        {"target": target},
        {"target": "pushed.test", "resolver": registry.resolver},
    ]
    channels: list[dict[str, Any]] = [
        sources[number % 2] | {"policy": _POLICY} for number in range(count // 2)
    ]
    with ExitStack() as stack:
        stubs = [SlowStub(stack.enter_context(grpc_steady.insecure_channel(**each))) for each in channels]
        callers = [*(("sync", method) for method in _CALLERS), ("future", "Get"), ("future", "Post")]
        threads = [threading.Thread(target=_call_from_thread, args=(stubs, *each)) for each in callers]
        threads.append(threading.Thread(target=lambda: asyncio.run(_run_tasks(channels))))
        for thread in threads:
            thread.start()
        try:
            for line in sys.stdin:
                registry.update(line)
            if any(each.policy.idle_timeout == FIRST_IDLE_TIMEOUT for each in grpc_steady.snapshots()):
                print("a channel has not followed the config file's edits", file=sys.stderr)
        finally:
            _stop.set()
            faulthandler.dump_traceback_later(2 * DEADLINE, exit=True)
            give_up = time.monotonic() + DEADLINE + 1
            for thread in threads:
                thread.join(max(give_up - time.monotonic(), 0))
            for call in list(_open_calls.values()):
                _write(call)
    # The count of descriptors swings with the config, and a slow leak could hide in that.
    gc.collect()  # as in grpcio, a raised error is in a cycle with its traceback, and holds its connection
    sockets = partial(psutil.Process().net_connections, "tcp")
    try:
        wait_for(lambda: not sockets(), timeout=DEADLINE)
    except TimeoutError:
        print("still open after the channels closed:", *sockets(), sep="\n", file=sys.stderr)


if __name__ == "__main__":
    _main(sys.argv[1], int(sys.argv[2]))
