"""A plain grpcio server that does what a test tells it to, and notes what it saw.

It speaks bytes, and takes every method for a two-way stream, which on the wire each one is.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import grpc

from grpc_slow.testing import wait_for
from grpc_steady._support import wire

METHOD = "/test.Peer/Call"
PATIENCE = 10
# How long to watch for something that must not happen.
A_WHILE = 0.1


@dataclass
class Seen:
    method: str
    metadata: tuple
    time_remaining: float
    connection: str
    requests: list = field(default_factory=list)
    ended: threading.Event = field(default_factory=threading.Event)


class Peer(grpc.GenericRpcHandler):
    """`behaviour(requests, context)` serves each call, and may be changed at any time."""

    def __init__(self, *, address="127.0.0.1:0", options=(), credentials=None, handlers=(), workers=16):
        self.behaviour = echo
        self.calls, self.unknown_methods = [], []
        self._pool = ThreadPoolExecutor(workers)
        self._server = grpc.server(self._pool, [*handlers, self], options=options)
        if credentials is None:
            self.port = self._server.add_insecure_port(address)
        else:
            self.port = self._server.add_secure_port(address, credentials)
        self.address = f"127.0.0.1:{self.port}"
        self._server.start()

    def service(self, handler_call_details):
        method = handler_call_details.method
        if method == wire.HEARTBEAT_METHOD or "Unimplemented" in method:
            self.unknown_methods.append(method)
            return None
        return grpc.stream_stream_rpc_method_handler(lambda *call: self._serve(method, *call))

    def _serve(self, method, requests, context):
        metadata = tuple(map(tuple, context.invocation_metadata()))
        seen = Seen(method, metadata, context.time_remaining(), context.peer())
        if not context.add_callback(seen.ended.set):
            seen.ended.set()
        behaviour = self.behaviour
        self.calls.append(seen)

        def noted():
            for request in requests:
                seen.requests.append(request)
                yield request

        yield from behaviour(noted(), context) or ()

    def wait_for_calls(self, count=1):
        wait_for(lambda: len(self.calls) >= count)

    def saw_all_end(self):
        return bool(self.calls) and all(seen.ended.wait(PATIENCE) for seen in self.calls)

    def stop(self, grace=None):
        return self._server.stop(grace)

    def close(self):
        self.stop().wait()
        self._pool.shutdown()


def echo(requests, context):
    yield from requests


def join(requests, context):
    yield b"".join(requests)


def hang(requests, context):
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait()


def answer_then_hang(requests, context):
    context.send_initial_metadata([("header", "h")])
    yield next(requests)
    hang(requests, context)


def failing(code, details="as asked", *, headers=None, trailers=(), responses=()):
    def behaviour(requests, context):
        list(requests)
        if headers is not None:
            context.send_initial_metadata(headers)
        yield from responses
        context.set_trailing_metadata(trailers)
        context.abort(code, details)

    return behaviour


def once_set(event, behaviour=echo):
    def held(requests, context):
        event.wait(PATIENCE)
        return behaviour(requests, context)

    return held


def tls(certificates):
    identity = certificates.server.key.read_bytes(), certificates.server.cert.read_bytes()
    return grpc.ssl_server_credentials([identity])
