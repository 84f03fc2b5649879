"""Clients under load, and the record of what happened to their calls."""

import gc
import heapq
import itertools
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

import grpc

from grpc_lab.calls import STILL_OPEN, Call, server_letter
from grpc_lab.clients.callers import Loop, Outcome, Start, connected
from grpc_lab.clients.client import Client
from grpc_lab.requests import PATIENCE, Request
from grpc_lab.results import Mark, Row
from grpc_slow.testing import wait_for
from grpc_steady.events import Event

# How long past its deadline a call may stay open before the scenario fails.
_OVERDUE = 10.0


class Trial:
    """All its clients get the same calls at the same moments. Times are seconds since it was entered."""

    def __init__(self, target: str, clients: Sequence[Client], loop: Loop) -> None:
        self.rows = [Row(client.name, client.settings, client.side) for client in clients]
        self._dials = [
            connected(client, target, loop, partial(self._heard, row))
            for client, row in zip(clients, self.rows, strict=True)
        ]
        self._starts: list[Start] = []
        self._pacers: list[threading.Thread] = []
        self._load_ends = threading.Event()
        self._load_ended_at = 0.0
        self._changed = threading.Condition()
        self._awaited = 0
        self._last_deadline = 0.0
        self._closing = False

    def __enter__(self) -> Trial:
        with ExitStack() as channels:
            # A full collection of what earlier trials recorded would show up as latency.
            gc.freeze()
            channels.callback(gc.unfreeze)
            self._starts = [channels.enter_context(dial) for dial in self._dials]
            self._channels = channels.pop_all()
        self._began = time.monotonic()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._channels:
            try:
                if error_type is None:
                    self.settle()
            finally:
                self._stop_pacers(at=0.0)
                self._closing = True

    @property
    def row(self) -> Row:
        """The row of a trial that has one client."""
        (row,) = self.rows
        return row

    @property
    def now(self) -> float:
        return time.monotonic() - self._began

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)

    def wait_until(self, condition: Callable[[Row], object], rows: Sequence[Row] = ()) -> None:
        """Until it is true of `rows`, or of all. If it never is, the scenario's expectations will say so."""
        with suppress(TimeoutError):
            wait_for(lambda: all(map(condition, rows or self.rows)), PATIENCE)

    def mark(self, label: str) -> float:
        """Put an event on the timelines, and return its time."""
        mark = Mark(self.now, label)
        for row in self.rows:
            row.marks.append(mark)
        return mark.time

    def call(self, request: Request, count: int = 1) -> None:
        """Start calls now, without waiting for them."""
        for _ in range(count):
            for client in range(len(self.rows)):
                self._start(client, request, self.now)

    def load(self, *flows: tuple[Request, float]) -> None:
        """Start each request at its rate a second, answered or not, until `settle` or the trial's end."""
        lanes = list(itertools.product(range(len(self.rows)), flows))
        began = self.now

        def ticks(lane: int) -> Iterator[tuple[float, int]]:
            # The lanes are staggered, so that clients do not queue behind each other for the processor.
            _, (_, rate) = lanes[lane]
            return ((began + (tick + lane / len(lanes)) / rate, lane) for tick in itertools.count())

        def pace() -> None:
            for due, lane in heapq.merge(*map(ticks, range(len(lanes)))):
                # A pacer that has fallen behind catches up first, or its worst calls would go unmeasured.
                if self._load_ends.wait(due - self.now) and due > self._load_ended_at:
                    return
                client, (request, _) = lanes[lane]
                self._start(client, request, due)

        self._pacers.append(threading.Thread(target=pace, name="lab pacer", daemon=True))
        self._pacers[-1].start()

    def settle(self) -> None:
        """Stop the load, and wait for every call that is sure to end."""
        self._stop_pacers(at=self.now)
        with self._changed:
            if not self._changed.wait_for(
                lambda: not self._awaited, self._last_deadline + _OVERDUE - self.now
            ):
                raise TimeoutError(
                    f"{self._awaited} calls were still open {_OVERDUE:g} s after their deadline"
                )

    def _stop_pacers(self, at: float) -> None:
        self._load_ended_at = at
        self._load_ends.set()
        while self._pacers:
            self._pacers[-1].join()
            self._pacers.pop()
        self._load_ends.clear()

    def _start(self, client: int, request: Request, due: float) -> None:
        if request.method == "Post":
            request = replace(request, id=uuid.uuid4().hex)
        if request.ends:
            with self._changed:
                self._awaited += 1
                self._last_deadline = max(self._last_deadline, self.now + (request.timeout or 0))
        self._starts[client](request, partial(self._ended, self.rows[client], request, due))

    def _ended(self, row: Row, request: Request, due: float, outcome: Outcome) -> None:
        call = partial(Call, request.method, request.id, due, self.now)
        if self._closing:
            row.calls.append(call(STILL_OPEN))
        elif outcome is None:
            row.calls.append(call("NO_REPLY"))
        elif isinstance(outcome, grpc.RpcError):
            row.calls.append(call(outcome.code().name, error=outcome))
        else:
            age = outcome.connection_age.ToNanoseconds() / 1e9
            row.calls.append(
                call("OK", server_letter(outcome.server), outcome.connection, age, outcome.attempt)
            )
        if request.ends:
            with self._changed:
                self._awaited -= 1
                if not self._awaited:
                    self._changed.notify()

    def _heard(self, row: Row, event: Event) -> None:
        row.events.append((self.now, event))
