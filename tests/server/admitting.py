"""A server with `Admission`, whose calls end when the test says, and the protocol spoken by hand."""

import asyncio
import inspect
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import pytest
from grpc_health.v1 import health, health_pb2_grpc

import grpc_steady.server
from grpc_slow.testing import wait_for
from grpc_slow.testing.background import Background
from grpc_slow.v1.slow_pb2 import PostRequest, Reply
from grpc_steady._support import wire
from grpc_steady.server._sync_admission import timers
from tests.server.calls import plain_channel

NONCE = "0123456789abcdef"
STAY = (wire.PATIENCE_HEADER, "stay")
KINDS = ["sync", "aio", "aio-threads"]
all_kinds = pytest.mark.parametrize("kind", KINDS)


class AdmittingServer:
    """`Work` echoes its request. If that starts with "hold", it first waits for `release(request)`.
    `slow.v1.Slow/Post` does the same with its id.

    `interceptors` gets the module for the server's kind and the `Admission`, and returns the whole list.
    """

    def __init__(
        self, kind, workers=1, *, pool=None, interceptors=None, credentials=None, handlers=(), **settings
    ):
        self.ran, self.events = [], []
        self._gates, self._stack = defaultdict(threading.Event), ExitStack()
        module = grpc_steady.server if kind == "sync" else grpc_steady.server.aio
        self.admission = module.Admission(workers, on_event=self.events.append, **settings)
        chain = interceptors(module, self.admission) if interceptors else [self.admission]
        work, stream = (self._async_work, self._async_stream) if kind == "aio" else (self._work, self._stream)
        self._methods = {
            "Work": grpc.unary_unary_rpc_method_handler(work),
            "Stream": grpc.unary_stream_rpc_method_handler(stream),
            **dict(handlers),
        }
        self._credentials = credentials
        if kind == "sync":
            self._start(pool or workers, chain)
        else:
            self._start_aio(chain)
        self._stack.callback(self.release)

    def hold(self, channel, request=b"hold"):
        """Start a call that keeps a worker."""
        self._gates[request].clear()
        before, call = self.ran.count(request), channel.unary_unary("/own.Service/Work").future(request)
        wait_for(lambda: self.ran.count(request) > before)
        return call

    def occupy(self):
        """Keep a worker until `release`, as another client would."""
        self._occupant = self.hold(self._stack.enter_context(plain_channel(self.address)))

    def release(self, request=None):
        self._gates[request].set()

    def wait_for_load(self, **expected):
        wait_for(
            lambda: (
                expected.items() <= {name: getattr(self.admission.load(), name) for name in expected}.items()
            ),
            what=f"a load of {expected}",
        )

    def close(self):
        """No test may leave a worker taken, or anyone in line."""
        with self._stack:
            self.release()
            self.wait_for_load(running=0, waiting=0, places=0)
        timers.call_later(0, lambda: None)  # its thread may be asleep until a timer that was cancelled
        vars(self).clear()  # the workers' threads end with the Admission

    def _held(self, request):
        return request.startswith(b"hold") and not (
            self._gates[request].is_set() or self._gates[None].is_set()
        )

    def _work(self, request, context):
        self.ran.append(request)
        while self._held(request):
            self._gates[request].wait(0.005)
        return request

    async def _async_work(self, request, context):
        self.ran.append(request)
        while self._held(request):
            await asyncio.sleep(0.005)
        return request

    def _stream(self, request, context):
        yield b"first"
        yield self._work(request, context)

    async def _async_stream(self, request, context):
        yield b"first"
        yield await self._async_work(request, context)

    def _set_up(self, server, statuses):
        work = self._methods["Work"].unary_unary

        def reply(request, context):
            previous = dict(context.invocation_metadata()).get(wire.PREVIOUS_ATTEMPTS_HEADER, 0)
            return Reply(server=self.address, id=request.id, attempt=1 + int(previous))

        def post(request, context):
            work(request.id.encode(), context)
            return reply(request, context)

        async def async_post(request, context):
            await work(request.id.encode(), context)
            return reply(request, context)

        handler = grpc.unary_unary_rpc_method_handler(
            async_post if inspect.iscoroutinefunction(work) else post,
            PostRequest.FromString,
            Reply.SerializeToString,
        )
        server.add_registered_method_handlers("slow.v1.Slow", {"Post": handler})
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("own.Service", self._methods)])
        health_pb2_grpc.add_HealthServicer_to_server(statuses, server)
        if self._credentials:
            self.address = f"127.0.0.1:{server.add_secure_port('127.0.0.1:0', self._credentials)}"
        else:
            self.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        self.server = server

    def _start(self, workers, chain):
        pool = self._stack.enter_context(ThreadPoolExecutor(workers))
        server = grpc.server(pool, interceptors=chain, options=grpc_steady.server.options())
        self._set_up(server, health.HealthServicer())
        server.start()
        self._stack.callback(lambda: server.stop(None).wait())

    def _start_aio(self, chain):
        async def start():
            server = grpc.aio.server(interceptors=chain, options=grpc_steady.server.options())
            self._set_up(server, health.aio.HealthServicer())
            await server.start()

        async def stop():
            await self.server.stop(None)
            await self.background.settle()

        self.background = Background("own-server")
        self.background.run(start())
        self._stack.callback(self.background.close, stop)


class Caller:
    """Plain grpcio. With `steady`, it has a channel's user agent, and the test plays the channel's part."""

    def __init__(self, server, steady=False, agent=None):
        agent = wire.user_agent(NONCE) if steady else agent
        self.channel = plain_channel(server.address, [("grpc.primary_user_agent", agent)] if agent else [])
        self.work = self.channel.unary_unary("/own.Service/Work")
        self.stream = self.channel.unary_stream("/own.Service/Stream")
        self.take_place = lambda **options: self.channel.unary_stream(wire.PLACE_METHOD)(b"", **options)


def ticket_of(place):
    return wire.TICKET_HEADER, dict(place.initial_metadata())[wire.TICKET_HEADER]


def full_of(error):
    return wire.full_in(dict(error.trailing_metadata()).get(wire.FULL_TRAILER), NONCE)


@pytest.fixture
def admitting():
    with ExitStack() as stack:

        def start(*arguments, **settings):
            server = AdmittingServer(*arguments, **settings)
            stack.callback(server.close)
            return server

        yield start


@pytest.fixture
def caller(admitting):
    with ExitStack() as stack:

        def connect(*arguments, **settings):
            caller = Caller(*arguments, **settings)
            stack.enter_context(caller.channel)
            return caller

        yield connect
