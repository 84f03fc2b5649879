"""What the pool's decisions leave for a driver to carry out once it has let go of the lock."""

import math
from typing import Any

from grpc_steady._balancer.connection import Connection, Order
from grpc_steady.events import ConnectionEvent, Event


class Outbox:
    def __init__(self, target: str) -> None:
        self.target = target
        self.orders: list[tuple[Order, Connection]] = []
        self.events: list[Event] = []
        self.stirred = False
        """The pool wants to be advanced now."""
        self.trouble_at = -math.inf
        """When there was last a reason to look the name up early."""

    def order(self, order: Order, connection: Connection) -> None:
        self.orders.append((order, connection))
        self.stirred = True

    def report(self, kind: type[ConnectionEvent], connection: Connection, **fields: Any) -> None:
        self.events.append(
            kind(target=self.target, address=connection.address, connection=connection.number, **fields)
        )
        self.stirred = True

    def take(self) -> tuple[list[tuple[Order, Connection]], list[Event]]:
        taken = self.orders, self.events
        self.orders, self.events, self.stirred = [], [], False
        return taken
