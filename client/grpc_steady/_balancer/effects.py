"""What decisions leave for the channel to carry out once it has let go of the lock."""

import enum
from typing import Any

from grpc_steady._balancer.connection import Connection
from grpc_steady.events import ConnectionEvent, Event


class Order(enum.Enum):
    DIAL = enum.auto()
    DIAL_SPARE = enum.auto()  # only to see whether the server shakes hands
    CHECK = enum.auto()  # find out why its dial failed
    HEARTBEAT = enum.auto()
    SLOW_PINGS = enum.auto()  # of later connections: this one was closed for too many
    CLOSE = enum.auto()
    ABORT = enum.auto()  # end its calls, and close it


class Effects:
    def __init__(self, target: str) -> None:
        self.target = target
        self.orders: list[tuple[Order, Connection]] = []
        self.events: list[Event] = []
        self.pending = False
        """The balancer wants to be advanced now."""
        self.repick = False
        """The connections that may take calls have changed."""
        self.look_again = False
        """The resolver's endpoints may be out of date."""

    def order(self, order: Order, connection: Connection) -> None:
        self.orders.append((order, connection))
        self.pending = True

    def report(self, kind: type[ConnectionEvent], connection: Connection, **fields: Any) -> None:
        self.announce(
            kind(target=self.target, address=connection.address, connection=connection.number, **fields)
        )

    def announce(self, event: Event) -> None:
        self.events.append(event)
        self.pending = True

    def changed(self) -> None:
        self.repick = self.pending = True

    def take(self) -> tuple[list[tuple[Order, Connection]], list[Event], bool]:
        taken = self.orders, self.events, self.look_again
        self.orders, self.events, self.look_again, self.pending = [], [], False, False
        return taken
