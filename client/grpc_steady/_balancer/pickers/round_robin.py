"""Each connection in turn, as often as its endpoint's weight says."""

from collections.abc import Sequence
from random import Random

from grpc import StatusCode

from grpc_steady._balancer.connection import Connection
from grpc_steady._balancer.method import MethodStats

_MOST_TURNS = 100  # of the heaviest in one round, so weights count to one percent


class RoundRobin:
    def __init__(self, random: Random) -> None:
        self.connections: Sequence[Connection] = ()
        self._turns: Sequence[Connection] = ()
        self._turn = random.randrange(1 << 16)  # so that clients do not all start on one backend

    def update(self, connections: Sequence[Connection]) -> None:
        self.connections = self._turns = connections
        weights = [connection.subchannel.endpoint.weight for connection in connections]
        if len(set(weights)) > 1:
            scale = min(_MOST_TURNS / max(weights), 1)
            counts = (max(round(weight * scale), 1) for weight in weights)
            spread = [((turn + 0.5) / count, at) for at, count in enumerate(counts) for turn in range(count)]
            self._turns = [connections[at] for _, at in sorted(spread)]

    def pick(
        self, method: MethodStats, now: float, tried: Sequence[Connection], key: bytes | None
    ) -> Connection:
        turns = self._turns
        if not tried:
            self._turn = turn = self._turn + 1
            return turns[turn % len(turns)]
        # A second attempt takes no turn, or a backend that fails would come up again sooner.
        turns = [connection for connection in turns if connection not in tried] or turns
        return turns[self._turn % len(turns)]

    def done(
        self, connection: Connection, method: MethodStats, code: StatusCode, started: float, now: float
    ) -> None:
        pass
