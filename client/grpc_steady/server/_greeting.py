"""Tells each new connection of a grpc-steady channel that this server has `Admission`.

A server with room never refuses, so without this a channel could not tell it from one that cannot.
"""

from typing import Any

from grpc_steady._support import wire

_MOST_PEERS = 10_000  # past it, all are greeted again


class Greeter:
    """Threads need no lock here: a race costs a greeting too many."""

    def __init__(self, server: str) -> None:
        self.server = server
        self._due: dict[str, int] = {}

    def greet(self, context: Any) -> None:
        """Add to the trailers that the handler has set."""
        peer = context.peer()
        due = self._due.get(peer, wire.GREETINGS)
        if not due:
            return
        nonce = wire.v2_nonce_in(dict(context.invocation_metadata() or ()).get("user-agent", ""))
        if nonce:
            trailers = (*(context.trailing_metadata() or ()), wire.greeting(nonce, self.server))
            context.set_trailing_metadata(trailers)
        if len(self._due) >= _MOST_PEERS:
            self._due.clear()
        if peer.startswith("ipv"):  # the peers of a Unix socket all have one name
            self._due[peer] = due - 1 if nonce else 0
