"""What the sync and the aio `Admission` share: settings, the lock, timers, events and the wire format."""

import math
import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from time import monotonic
from typing import Any, Protocol
from weakref import WeakSet

import grpc

from grpc_steady._policy import checks
from grpc_steady._policy.method import check_pattern
from grpc_steady._support import wire
from grpc_steady._support.log import guarded
from grpc_steady.server._greeting import Greeter
from grpc_steady.server._handlers import AS_GOOD_AS_NO_DEADLINE
from grpc_steady.server._line import Line, State, Waiter
from grpc_steady.server.events import Admitted, Event, Load, RefusalReason, Refused

REFUSAL_CODE = grpc.StatusCode.RESOURCE_EXHAUSTED
_DETAILS: dict[RefusalReason | None, str] = {
    "busy": "the server has no free worker",
    "deadline": "the server has no worker free in time for the deadline",
    "overload": "the server is overloaded",
    "line full": "the server's line of waiting calls is full",
}
_STANDARD_SERVICES = ("grpc.health.", "grpc.reflection.", "grpc.channelz.")
_MOST_METHODS = 1000  # a catch-all handler lets callers make up names

type Handler = grpc.RpcMethodHandler[Any, Any]


class Timer(Protocol):
    def cancel(self) -> object: ...


class Context(Protocol):
    def invocation_metadata(self) -> Any: ...
    def time_remaining(self) -> float | None: ...


@dataclass(slots=True, eq=False, kw_only=True)
class Visitor(Waiter):
    wake: Callable[[Visitor, State], object]
    """Told of each new state, outside the lock."""
    timer: Timer | None = None
    told: State = State.WAITING

    def refusal(self) -> tuple[str, tuple[tuple[str, str], ...]]:
        """The details and the trailers of its status."""
        trailers = (self.full.trailer(self.caller),) if self.full and self.caller else ()
        return f"{_DETAILS[self.reason]}, and did not run this call", trailers

    def ticket_headers(self) -> tuple[tuple[str, str], ...]:
        return ((wire.TICKET_HEADER, str(self.ticket)),)


class Desk:
    def __init__(
        self,
        workers: int,
        methods: Mapping[str, bool] | None,
        max_waiting: int,
        on_event: Callable[[Event], object] | None,
        call_later: Callable[[float, Callable[[], None]], Timer],
    ) -> None:
        checks.count("workers", workers)
        checks.count("max_waiting", max_waiting, least=0)
        if not (on_event is None or callable(on_event)):
            raise TypeError(f"on_event must be a function, not {on_event!r}")
        self._choices = _checked(methods)
        self._line = Line(workers, max_waiting, "", lambda: os.urandom(16).hex())
        self._greeter = Greeter("")
        self.greet = self._greeter.greet
        self.rename()
        _desks.add(self)
        self._lock = threading.Lock()
        self._on_event, self._call_later = on_event, call_later
        self._wrapped: dict[str, tuple[Handler, Handler]] = {}

    def rename(self) -> None:
        self._greeter.server = self._line.name = os.urandom(8).hex()

    def load(self) -> Load:
        with self._lock:
            return self._line.load(monotonic())

    def handler_for(
        self, path: str, handler: Handler | None, wrap: Callable[[str, Handler], Handler]
    ) -> Handler | None:
        """Return `handler`, wrapped if its calls count."""
        if handler is None:
            return None
        known = self._wrapped.get(path)
        if known is not None and known[0] is handler:
            return known[1]
        method = path.removeprefix("/")
        wrapped = wrap(method, handler) if self._counts(method, handler) else handler
        if known is not None or len(self._wrapped) < _MOST_METHODS:
            self._wrapped[path] = handler, wrapped
        return wrapped

    def walk_in(self, method: str) -> bool:
        with self._lock:
            admitted = self._line.walk_in(monotonic())
        if admitted and self._on_event is not None:
            guarded(self._on_event, Admitted(method, 0.0))
        return admitted

    def finish(self, method: str, started: float) -> None:
        with self._lock:
            self._line.finish(method, started, monotonic())
            if not self._line.changed:
                return
            news = self._news()
        self._tell(news)

    def give_back(self) -> None:
        """For a call that was admitted, and did not start."""
        with self._lock:
            self._line.give_back(monotonic())
            news = self._news()
        self._tell(news)

    def add_call(
        self, method: str, handler: Handler, context: Context, wake: Callable[[Visitor, State], object]
    ) -> Visitor:
        headers, now, left = dict(context.invocation_metadata() or ()), monotonic(), context.time_remaining()
        call = Visitor(
            arrived=now,
            deadline=math.inf if left is None or left > AS_GOOD_AS_NO_DEADLINE else now + left,
            method=method,
            ticket=headers.get(wire.TICKET_HEADER),
            wake=wake,
        )
        # A channel may no longer have the start of a request stream, to send it elsewhere.
        if not handler.request_streaming:
            call.caller = wire.v2_nonce_in(headers.get("user-agent", ""))
        if call.caller and not call.ticket:
            call.patience = wire.patience_in(headers.get(wire.PATIENCE_HEADER))
        self._step(self._line.add_call, call)
        return call

    def add_place(self, context: Context, wake: Callable[[Visitor, State], object]) -> Visitor:
        headers = dict(context.invocation_metadata() or ())
        place = Visitor(
            arrived=monotonic(),
            caller=wire.v2_nonce_in(headers.get("user-agent", "")),
            share=1 / wire.places_in(headers.get(wire.PLACES_HEADER)),
            wake=wake,
        )
        self._step(self._line.add_place, place)
        return place

    def leave(self, visitor: Visitor) -> None:
        self._step(self._line.leave, visitor)

    def _counts(self, method: str, handler: Handler) -> bool:
        standard = method.startswith(_STANDARD_SERVICES)
        for pattern, counts in self._choices:
            if fnmatchcase(method, pattern) and not (standard and pattern.startswith("*")):
                return counts
        return not (standard or handler.request_streaming or handler.response_streaming)

    def _step(self, step: Callable[[Waiter, float], None], visitor: Visitor) -> None:
        with self._lock:
            step(visitor, monotonic())
            news = self._news()
        self._tell(news)

    def _news(self) -> list[tuple[Visitor, State]]:
        changed, self._line.changed = self._line.changed, []
        news = []
        for visitor in changed:
            assert isinstance(visitor, Visitor)
            self._set_timer(visitor)
            if visitor.told is not visitor.state:
                visitor.told = visitor.state
                news.append((visitor, visitor.state))
        return news

    def _set_timer(self, visitor: Visitor) -> None:
        if visitor.timer is not None:
            visitor.timer.cancel()
            visitor.timer = None
        if visitor.due != math.inf:
            delay = visitor.due - monotonic()
            visitor.timer = self._call_later(delay, lambda: self._step(self._line.look_at, visitor))

    def _tell(self, news: list[tuple[Visitor, State]]) -> None:
        for visitor, state in news:
            guarded(visitor.wake, visitor, state)
            if self._on_event is None:
                continue
            wait = monotonic() - visitor.arrived
            if state is State.ADMITTED:
                guarded(self._on_event, Admitted(visitor.method, wait))
            elif visitor.reason is not None:
                guarded(self._on_event, Refused(visitor.method, visitor.reason, wait))


_desks: WeakSet[Desk] = WeakSet()


def _rename_all() -> None:
    """Or channels would take the children of one process for one server."""
    for desk in _desks:
        desk.rename()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_rename_all)


def _checked(methods: Mapping[str, bool] | None) -> list[tuple[str, bool]]:
    """Return the choices in the order in which they apply: exact names, then the longest patterns."""
    if not (methods is None or isinstance(methods, Mapping)):
        raise TypeError(f'methods must be a dict such as {{"pkg.Service/*": True}}, not {methods!r}')
    choices = []
    for pattern, counts in (methods or {}).items():
        checks.instance(f"methods[{pattern!r}]", counts, bool)
        choices.append((check_pattern("methods", pattern), counts))
    return sorted(choices, key=lambda choice: ("*" in choice[0], -len(choice[0].replace("*", ""))))
