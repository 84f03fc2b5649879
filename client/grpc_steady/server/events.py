"""What `Admission` tells `on_event`, and what its `load()` returns. None holds metadata or messages."""

from dataclasses import dataclass
from typing import Literal

RefusalReason = Literal[
    "busy",  # no failure: the caller is a grpc-steady channel, and tries another server
    "deadline",  # it could not have started in time
    "overload",  # calls with as much time have been missing their deadlines, so the line is kept short
    "line full",
]


@dataclass(frozen=True, slots=True)
class Admitted:
    """A call got a worker, after `wait` seconds in this server's line."""

    method: str
    wait: float


@dataclass(frozen=True, slots=True)
class Refused:
    """A call was not run, after `wait` seconds in this server's line."""

    method: str
    reason: RefusalReason
    wait: float


Event = Admitted | Refused


@dataclass(frozen=True, slots=True)
class Load:
    workers: int
    running: int
    waiting: int
    """Calls that wait here."""
    places: int
    """Calls that wait in their client, for this server or another."""
    overloaded: bool
