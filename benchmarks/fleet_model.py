"""A fleet on a simulated clock, with the real rules of `Admission` at both ends."""

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from random import Random
from statistics import fmean
from typing import Literal

from grpc_steady._call.search import STAY, Fleet, Search, Send, TakePlaces, greeted
from grpc_steady._support.wire import DEFAULT_PATIENCE, GREETINGS, Full
from grpc_steady.server._line import DEFAULT_MAX_WAITING, Line, State, Waiter

Step = Literal["sent", "refused", "placed", "offered", "ticket sent"]
Mishap = Literal["cancel", "die", "freeze"]


@dataclass(frozen=True, kw_only=True)
class Shape:
    servers: int = 6
    workers: int = 2
    clients: int = 24
    load: float = 0.8
    cost: float = 0.08
    spread: float = 1.6
    """The variance of the cost's logarithm. No call costs over 15 times the mean."""
    round_trip: float = 0.002
    deadline: float = math.inf
    slowness: float = 1
    """Of every second server."""
    untouched: int = 0
    """Servers without `Admission`."""
    plain_clients: int = 0
    connections: int = 32
    large: bool = False
    calls: int = 10_000
    warm_up: float = 0
    mishaps: tuple[tuple[Step, Mishap], ...] = ()
    """Each befalls one in 50 of the calls that get to its step."""


@dataclass(eq=False)
class Call:
    client: Client
    started: float
    cost: float
    search: Search[Connection] | None = None
    streams: list[Stream] = field(default_factory=list)
    places: list[Stream] = field(default_factory=list)
    runs: int = 0
    outcome: str | None = None
    took: float = 0


@dataclass(eq=False, kw_only=True)
class Stream(Waiter):
    call: Call
    connection: Connection
    sent: float
    told: State = State.WAITING


@dataclass(eq=False)
class Connection:
    server: Server
    open_calls: int = 0
    admitter: str | None = None
    greetings_due: int = GREETINGS
    keeps_places: bool = True


class Server:
    def __init__(self, world: World, number: int) -> None:
        shape, tickets = world.shape, map(str, itertools.count())
        self.world, self.has_admission = world, number >= shape.untouched
        self.slowness = shape.slowness if number % 2 else 1
        self.line = Line(shape.workers, DEFAULT_MAX_WAITING, str(number), partial(next, tickets))
        self.name, self.running = str(number), 0

    def arrive(self, stream: Stream) -> None:
        stream.arrived = self.world.now
        if not self.has_admission:
            assert not stream.share
            assert stream.ticket is None
            stream.patience = stream.deadline = math.inf
        self.step(self.line.add_place if stream.share else self.line.add_call, stream)

    def step(self, step: Callable[[Waiter, float], None], stream: Stream) -> None:
        step(stream, self.world.now)
        self._carry_out()

    def _carry_out(self) -> None:
        world = self.world
        changed, self.line.changed = self.line.changed, []
        for stream in changed:
            assert isinstance(stream, Stream)
            if stream.due < math.inf:
                world.at(stream.due, partial(self._look_at, stream, stream.due))
            if stream.told is stream.state:
                continue
            stream.told = stream.state
            if stream.state is State.ADMITTED:
                self.running += 1
                assert self.running <= world.shape.workers
                stream.call.runs += 1
                cost = stream.call.cost * self.slowness
                world.at(world.now + cost, partial(self._finish, stream, world.now))
            else:
                world.send(partial(stream.call.client.hear, stream, stream.state))

    def _look_at(self, stream: Stream, due: float) -> None:
        if stream.due == due:
            self.step(self.line.look_at, stream)

    def _finish(self, stream: Stream, started: float) -> None:
        self.running -= 1
        self.line.finish("", started, self.world.now)
        self._carry_out()
        self.world.send(partial(stream.call.client.hear, stream, State.ADMITTED))


class Client:
    def __init__(self, world: World, nonce: str | None) -> None:
        self.world, self.nonce = world, nonce
        servers = world.random.sample(world.servers, min(world.shape.connections, len(world.servers)))
        self._connections = [Connection(server) for server in servers]
        self._turns = itertools.cycle(self._connections)
        self._fleet = Fleet(world.random)
        self._open: dict[Call, None] = {}
        self.stopped = False

    def start(self, call: Call) -> None:
        world, picked = self.world, next(self._turns)
        self._open[call] = None
        if world.shape.deadline < math.inf:
            world.at(world.now + world.shape.deadline, partial(self._end, call, "late"))
        step: Send[Connection] | TakePlaces[Connection] = Send(picked, None)
        call.search = Search(self._fleet, world.shape.large)
        if world.now < self._fleet.matters_until:
            step = self._fleet.first_step(picked, self._connections, world.shape.large, world.now)
        self._take(call, step)

    def hear(self, stream: Stream, state: State) -> None:
        call, connection = stream.call, stream.connection
        connection.open_calls -= not stream.share
        if call.outcome or (stream.share and stream not in call.places):
            return
        if state is State.ADMITTED:
            if connection.greetings_due:
                greeted(connection, connection.server.name if connection.server.has_admission else None)
            self._end(call, "ok")
        elif state is State.REFUSED:
            assert stream.full is not None
            self._refused(call, stream, stream.full)
        elif state is State.OFFERED:
            if not self._befalls(call, "offered"):
                call.places.remove(stream)
                self._leave_places(call)
                self._open_stream(call, stream.connection, patience=STAY, ticket=stream.ticket)
                self._befalls(call, "ticket sent")
        elif stream.share:
            call.places.remove(stream)
            if not call.places:
                self._go_on(call)

    def _refused(self, call: Call, stream: Stream, full: Full) -> None:
        assert call.search is not None
        if self.nonce:
            call.search.refused(stream.connection, full, self.world.now - stream.sent, self.world.now)
        if stream.patience == STAY:
            self._end(call, "refused")
        elif not self._befalls(call, "refused"):
            self._go_on(call)

    def _go_on(self, call: Call) -> None:
        assert call.search is not None
        self._take(call, call.search.next_step(self._connections, self.world.now))

    def _take(self, call: Call, step: Send[Connection] | TakePlaces[Connection]) -> None:
        if isinstance(step, Send):
            assert step.patience is None or step.connection.server.has_admission
            patience = DEFAULT_PATIENCE if step.patience is None else step.patience
            self._open_stream(call, step.connection, patience=patience if self.nonce else STAY)
            self._befalls(call, "sent")
            return
        share = 1 / len(step.connections)
        call.places = [self._open_stream(call, each, share=share) for each in step.connections]
        assert call.search is not None
        call.search.took_places = True
        until = step.until(self.world.now, call.started + self.world.shape.deadline)
        self.world.at(until, partial(self._places_expire, call, call.places))
        self._befalls(call, "placed")

    def _places_expire(self, call: Call, places: list[Stream]) -> None:
        if not call.outcome and places and call.places is places:
            self._leave_places(call)
            self._go_on(call)

    def _open_stream(
        self,
        call: Call,
        connection: Connection,
        *,
        patience: float = STAY,
        ticket: str | None = None,
        share: float = 0,
    ) -> Stream:
        world = self.world
        stream = Stream(
            call=call,
            connection=connection,
            sent=world.now,
            arrived=world.now,
            deadline=call.started + world.shape.deadline,
            caller=self.nonce,
            patience=patience,
            ticket=ticket,
            share=share,
        )
        call.streams.append(stream)
        connection.open_calls += not share
        world.streams += 1
        world.requests += not share
        world.send(partial(connection.server.arrive, stream))
        return stream

    def _leave_places(self, call: Call) -> None:
        places, call.places = call.places, []
        for place in places:
            self._cancel(place)

    def _cancel(self, stream: Stream) -> None:
        server = stream.connection.server
        self.world.send(partial(server.step, server.line.leave, stream))

    def _end(self, call: Call, outcome: str) -> None:
        if call.outcome is None:
            call.outcome, call.took = outcome, self.world.now - call.started
            del self._open[call]
            for stream in call.streams:
                if outcome != "freeze" and stream.state in (State.WAITING, State.OFFERED):
                    self._cancel(stream)
            call.streams, call.places, call.search = [], [], None

    def _befalls(self, call: Call, step: Step) -> bool:
        for at, mishap in self.world.shape.mishaps:
            if at == step and self.world.random.random() < 1 / 50:
                self.stopped = mishap != "cancel"
                for each in list(self._open) if self.stopped else [call]:
                    self._end(each, mishap)
                return True
        return False


class World:
    """With `steady=False`, all is round robin over untouched servers. A seed gives both the same calls."""

    def __init__(self, shape: Shape, seed: int = 1, *, steady: bool = True) -> None:
        self.shape, self.random, self._steady = shape, Random(seed), steady
        self.now, self.streams, self.requests = 0.0, 0, 0
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order, self._workload = itertools.count(), Random(f"calls {seed}")
        self.servers = [Server(self, number) for number in range(shape.servers)]
        for server in self.servers:
            server.has_admission &= steady
        self._clients = [self._new_client(number) for number in range(shape.clients)]
        self._rate = shape.load * sum(shape.workers / each.slowness for each in self.servers) / shape.cost
        self.calls: list[Call] = []

    def at(self, time: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._events, (time, next(self._order), action))

    def send(self, action: Callable[[], None]) -> None:
        self.at(self.now + self.shape.round_trip / 2, action)

    def run(self) -> Figures:
        self._next_call()
        while self._events:
            self.now, _, action = heapq.heappop(self._events)
            action()
        return figures([call for call in self.calls if call.started >= self.shape.warm_up])

    def _new_client(self, number: int) -> Client:
        steady = self._steady and number >= self.shape.plain_clients
        return Client(self, str(next(self._order)) if steady else None)

    def _next_call(self) -> None:
        shape, draw = self.shape, self._workload
        number = draw.randrange(shape.clients)
        if self._clients[number].stopped:
            self._clients[number] = self._new_client(number)
        cost = shape.cost * min(draw.lognormvariate(-shape.spread / 2, math.sqrt(shape.spread)), 15)
        self.calls.append(call := Call(self._clients[number], self.now, cost))
        call.client.start(call)
        if len(self.calls) < shape.calls:
            self.at(self.now + draw.expovariate(self._rate), self._next_call)


@dataclass(frozen=True)
class Figures:
    """Times are those of the calls that succeeded. A call's wait is its time less its cost."""

    outcomes: Counter[str | None]
    mean: float
    p99_wait: float


def figures(calls: list[Call]) -> Figures:
    good = [call for call in calls if call.outcome == "ok"]
    waits = sorted(call.took - call.cost for call in good)
    outcomes = Counter(call.outcome for call in calls)
    return Figures(outcomes, fmean(call.took for call in good), waits[len(waits) * 99 // 100])
