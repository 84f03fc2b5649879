"""The real channel on a fake clock, with fake backends in place of grpcio and DNS."""

import heapq
import itertools
import math
from collections import Counter
from random import Random
from types import SimpleNamespace
from unittest.mock import patch

import grpc
from grpc import ChannelConnectivity as State
from grpc import StatusCode as Code

from grpc_steady._call.call import Call
from grpc_steady._call.direct import DirectCall
from grpc_steady._call.reporter import Reporter
from grpc_steady._call.request import Binding
from grpc_steady._call.stream import StreamCall
from grpc_steady._channel.core import Core
from grpc_steady._channel.dialer import Dialer
from grpc_steady._policy.options import settle
from grpc_steady._resolver.endpoint import Endpoint
from grpc_steady._resolver.refresh import RefreshSchedule
from grpc_steady._resolver.resolver import Resolution
from grpc_steady._support import wire
from grpc_steady._support.status import Status
from grpc_steady._sync import multicallables

ROUND_TRIP = 0.0004
OK = Status(Code.OK, "")
EXPIRED = Status(Code.DEADLINE_EXCEEDED, "Deadline Exceeded")
CUT = Status(Code.UNAVAILABLE, "Stream removed (Socket closed)")


class Timer:
    def __init__(self, action):
        self.action = action

    def cancel(self):
        self.action = None


class Backend:
    """`mode` is up, failing, frozen, draining, vanishing or down."""

    def __init__(self, world, address, latency):
        self.world, self.address, self.latency = world, address, latency
        self.mode, self.handshake = "up", 2 * ROUND_TRIP
        self.endpoint = Endpoint(address)
        self.failure_rate = 0
        self.channels = []
        self.served = 0
        self._held = []

    def become(self, mode):
        self.mode = mode
        if mode == "down":
            self._held = []
            for channel in self.channels:
                channel.drop(cut=True)
        elif mode != "frozen":
            held, self._held = self._held, []
            for action in held:
                action()

    def go_away(self):
        if self.mode != "frozen":
            for channel in self.channels:
                channel.drop(cut=False)

    def after(self, delay, action):
        """A frozen backend does it when it thaws."""
        self.world.call_later(delay, lambda: self._held.append(action) if self.mode == "frozen" else action())


class Exchange:
    """Stands for one grpcio call."""

    def __init__(self, channel, timeout):
        self.channel, self.status, self.callback = channel, None, lambda exchange: None
        channel.open.append(self)
        self._expiry = (
            channel.world.call_later(timeout, lambda: self.end(EXPIRED)) if timeout else Timer(None)
        )

    def add_done_callback(self, callback):
        self.callback = callback

    def cancel(self):
        self.end(Status(Code.CANCELLED, "Locally cancelled by application!"))

    def end(self, status):
        if self.status is None:
            self.status = status
            self.channel.open.remove(self)
            self._expiry.cancel()
            self.channel.world.call_soon(lambda: self.callback(self))


class Channel:
    """Stands for the grpcio channel of one connection."""

    def __init__(self, world, backend, options):
        self.world, self.backend, self.options = world, backend, options
        self.open, self.heartbeats = [], []
        self.closed = False
        self.spare = "grpc.inhibit_health_checking" in dict(options)
        self._state = State.CONNECTING
        backend.channels.append(self)
        backend.after(backend.handshake, self._connect)

    def _connect(self):
        if self._state is State.CONNECTING:
            self._state = State.TRANSIENT_FAILURE if self.backend.mode == "down" else State.READY

    def state(self, connect):
        assert not self.closed
        self.world.polls += 1
        return self._state.value[0]

    def drop(self, cut):
        self._state = State.IDLE if self._state is State.READY else State.TRANSIENT_FAILURE
        if cut:
            for exchange in list(self.open):
                exchange.end(CUT)

    def failed_pick(self):
        cause = f"UNKNOWN: ipv4:{self.backend.address}: Failed to connect to remote host: Connection refused"
        return Status(Code.UNAVAILABLE, f"failed to connect to all addresses; last error: {cause}")

    def send(self, timeout, work):
        assert not self.closed
        exchange = Exchange(self, timeout)

        def arrive():
            if exchange.status is not None:
                return
            if self.backend.mode == "draining":
                trailers = ((wire.NOT_RUN_TRAILER, self.world.core.nonce),)
                exchange.end(Status(Code.UNAVAILABLE, "draining", (), trailers))
            else:
                work(exchange)

        if self.backend.mode == "vanishing":
            # The server goes away between our look at the state and grpcio's own pick.
            self.backend.become("down")
            self._state = State.TRANSIENT_FAILURE
        if self._state is State.READY:
            self.backend.after(ROUND_TRIP, arrive)
        else:
            exchange.end(self.failed_pick())
        return exchange

    def multicallable(self, route, binding):
        return Blocking(self, route)

    new_multicallable = multicallable

    def check(self, done):
        self.world.call_soon(lambda: done(self.failed_pick()))

    def heartbeat(self, timeout, sent, done):
        sent()
        self.world.heartbeats += 1
        exchange = self.send(timeout, lambda exchange: exchange.end(Status(Code.UNIMPLEMENTED, "")))
        exchange.add_done_callback(lambda exchange: done(exchange.status))
        self.heartbeats.append(exchange)


class Blocking:
    """Stands for a blocking multicallable: the world runs while the caller waits."""

    def __init__(self, channel, route):
        self._plain, self._route = channel, route
        self._channel = SimpleNamespace(segregated_call=self._send)

    def _send(self, payload, timeout):
        channel = self._plain
        exchange = channel.send(timeout, channel.world.work_for(payload, self._route, channel.backend))
        return SimpleNamespace(exchange=exchange, cancel=lambda *_: exchange.cancel())

    def with_call(self, payload, timeout, *_):
        exchange = self._channel.segregated_call(payload, timeout).exchange
        while exchange.status is None:
            self._plain.world.run(0.001)
        if exchange.status is not OK:
            raise BlockingFailure(exchange.status)
        return None, exchange

    __call__ = with_call


class BlockingFailure(grpc.RpcError):
    def __init__(self, status):
        self.status = status

    def add_done_callback(self, callback):
        callback(self)

    def cancel(self):
        pass


class SimulatedCall(Call):
    ended = None

    def _open(self, attempt, timeout, metadata):
        channel = attempt.connection.channel
        self.backend = channel.backend
        return channel.send(timeout, self._work(attempt, channel))

    def _work(self, attempt, channel):
        return channel.world.work_for(self.payload, self.route, channel.backend)

    @staticmethod
    def failure_of(raw):
        return None if raw.status is OK else raw.status

    def _has_headers(self, raw):
        return False

    def hedge_off_silence(self):
        before = self.attempts
        super().hedge_off_silence()
        self.core.runtime.hedges_off_silence += self.attempts - before

    def block(self):
        world = self.core.runtime
        if not self.attempts:
            self.start()
        while not self.done:
            world.run(0.001)
        return None, None

    @property
    def runs(self):
        return self.core.runtime.runs[self.payload]

    @property
    def code(self):
        return (self.failure or self.current.raw.status).code


class Handle:
    """Holds a direct call as a future does: most questions turn it into a full one."""

    ended = None

    def __init__(self, world, binding, admitted, options):
        route, payload, *_, limit, _, connection = admitted
        self._world, self._backend, self.payload = world, connection.channel.backend, payload
        timeout = None if limit == math.inf else limit
        raw = connection.channel.send(timeout, world.work_for(payload, route, self._backend))
        self._held = DirectCall(SimulatedCall, world.core, binding, admitted, options, raw)
        self.when_done = self._held.when_done

    @property
    def done(self):
        return (self._held.call or self._held).done

    @property
    def runs(self):
        return self._world.runs[self.payload]

    @property
    def backend(self):
        return getattr(self._held.call, "backend", self._backend)

    def __getattr__(self, name):
        return getattr(self._held.full(), name)


class SimulatedStream(SimulatedCall, StreamCall):
    """A request of b"START-END" is answered by those numbers. Any other is treated as a unary one."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.received = []

    def _work(self, attempt, channel):
        if b"-" not in self.payload:
            return super()._work(attempt, channel)
        numbers = iter(range(*map(int, self.payload.split(b"-"))))

        def respond(exchange):
            if exchange.status is not None:
                return
            if channel.backend.mode == "failing":
                exchange.end(Status(Code.UNAVAILABLE, "overloaded"))
            elif (number := next(numbers, None)) is None:
                exchange.end(OK)
            else:
                if self.accept(attempt, number):
                    self.received.append(number)
                channel.backend.after(channel.backend.latency, lambda: respond(exchange))

        return respond


def after(request, last):
    """`Method.resume` for a stream of numbers."""
    return b"%d-%s" % (last + 1, request.partition(b"-")[2])


class World:
    """Is at once the channel's runtime, its destination and its resolver."""

    note = None
    name, fixed, unusable, busy, latest = "simulated:1", (), None, False, None

    def __init__(self, policy, backends=3, latency=0.005, seed=0):
        self.time, self.random = 1000.0, Random(seed)
        self._timers, self._order = [], itertools.count()
        self.backends = [Backend(self, f"10.0.0.{n + 1}:1", latency) for n in range(backends)]
        self.listed = list(self.backends)
        self.delay = lambda backend, method: backend.latency * self.random.uniform(0.95, 1.15)
        self.refusal = lambda backend, method: None
        self.calls, self.events, self.lookups, self.channels = [], [], [], []
        self.runs, self.heartbeats, self.polls = Counter(), 0, 0
        self.blocking_calls = self.hedges_off_silence = 0
        self.options = []
        self._schedule = RefreshSchedule(self.random)
        self._listener, self._next_lookup, self._trouble_at = None, Timer(None), -math.inf
        settings = settle(policy, None)
        dialer = Dialer(self, settings, None, None)
        self.core = Core(self, settings, dialer, Reporter(self.events.append), lambda: self, Random(seed))

    # Driving it.

    def run(self, seconds):
        end = self.time + seconds
        at_once = 0
        while self._timers and self._timers[0][0] <= end:
            due, _, timer = heapq.heappop(self._timers)
            at_once = at_once + 1 if due <= self.time else 0
            assert at_once < 100_000, "the channel spins"
            self.time = max(due, self.time)
            if timer.action:
                timer.action()
        self.time = end

    def pause(self, seconds):
        """Time passes, and nothing runs."""
        self.time += seconds

    def call(
        self, method="Read", timeout=1.0, wait_for_ready=None, kind="unary_unary", request=None, key=None
    ):
        binding, request = self._binding(method, kind), request or b"%d" % next(self._order)
        make = SimulatedCall if kind == "unary_unary" else SimulatedStream
        admitted = self.core.admit(binding, request, timeout, key and [("key", key)], None)
        options = None, wait_for_ready, None
        if direct := make is SimulatedCall and admitted[-1] is not None:
            call = Handle(self, binding, admitted, options)
        else:
            call = make(self.core, binding, admitted, options)
        if make is SimulatedStream:
            call.keep(request)
        call.when_done(lambda: setattr(call, "ended", self.time))
        if not direct:
            call.start()
        self.calls.append(call)
        return call

    def block(self, method, timeout):
        """Call through the blocking interface's hot path. Returns how often the call ran, and its time."""
        request, started = b"%d" % next(self._order), self.time
        self.blocking_calls += 1
        with patch.object(multicallables, "BlockingCall", SimulatedCall):
            multicallables.UnaryUnary(self, self.core, self._binding(method, "unary_unary"))(request, timeout)
        return self.runs[request], self.time - started

    def _binding(self, method, kind):
        return Binding(self.core.route(f"/s.S/{method}", kind), None, None, False)

    def work_for(self, request, route, backend):
        def work(exchange):
            self.runs[request] += 1
            backend.served += 1
            if backend.mode == "failing" or (
                backend.failure_rate and self.random.random() < backend.failure_rate
            ):
                exchange.end(Status(Code.UNAVAILABLE, "overloaded"))
            elif code := self.refusal(backend, route.name):
                exchange.end(Status(code, "refused"))
            else:
                backend.after(self.delay(backend, route.name), lambda: exchange.end(OK))

        return work

    def load(self, rate, count, methods=("Read",), timeout=1.0):
        """Open loop: calls start on time whatever became of the others. Returns them, some still open."""
        calls = []
        for method in itertools.islice(itertools.cycle(methods), count):
            calls.append(self.call(method, timeout))
            self.run(self.random.uniform(0.5, 1.5) / rate)
        return calls

    def shares(self, load):
        for backend in self.backends:
            backend.served = 0
        load()
        total = sum(backend.served for backend in self.backends)
        return [backend.served / total for backend in self.backends]

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def spare_dials(self):
        return sum(channel.spare for channel in self.channels)

    @property
    def has_timers(self):
        return any(timer.action for _, _, timer in self._timers)

    # The runtime.

    def now(self):
        return self.time

    def call_later(self, delay, action):
        timer = Timer(action)
        # As on a real clock, a timer never fires early by rounding.
        due = math.nextafter(self.time + delay, math.inf) if delay > 0 else self.time
        heapq.heappush(self._timers, (due, next(self._order), timer))
        return timer

    def call_soon(self, action):
        self.call_later(0, action)

    def tell_user(self, action):
        action()

    def open_channel(self, target, options, credentials, compression):
        self.channels.append(Channel(self, next(b for b in self.backends if b.address == target), options))
        return self.channels[-1]

    def close_channel(self, channel):
        assert not channel.closed
        if not self.core.closed and channel.backend.mode != "frozen":
            assert all(exchange in channel.heartbeats for exchange in channel.open), (
                "closed under an open call"
            )
        channel.closed = True
        channel.backend.channels.remove(channel)
        for exchange in list(channel.open):
            exchange.cancel()

    def closed_error(self):
        return ValueError("closed")

    # The destination and its watch.

    def dial_target(self, address):
        return address

    def resolver(self):
        return self

    def subscribe(self, listener, refresh):
        self._listener, self._refresh = listener, refresh
        self._poll()
        if not self.busy:
            listener(self.latest)

    def unsubscribe(self, listener):
        self._listener = None
        self._next_lookup.cancel()

    def look_again(self):
        self._trouble_at = self.time
        self._poll()

    def _poll(self):
        self._next_lookup.cancel()
        if self.busy or self._listener is None:
            return
        due = self._schedule.due(self._refresh, self._trouble_at)
        if self.time < due:
            self._next_lookup = self.call_later(due - self.time, self._poll)
            return
        self._schedule.start(self.time, self._refresh)
        self.lookups.append(self.time)
        self.busy = True
        self.call_later(0.002, self._answer)

    def _answer(self):
        endpoints = tuple(backend.endpoint for backend in self.listed)
        last_good = self.latest.endpoints if self.latest else ()
        error = None if endpoints else "DNS look-up failed: no such name"
        self.busy, self.latest = False, Resolution(endpoints or last_good, error, 0.002)
        if self._listener:
            self._listener(self.latest)
        self._poll()
