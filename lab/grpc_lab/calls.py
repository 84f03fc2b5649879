"""The calls that one client made, and the statistics over them."""

import math
import string
from collections import Counter
from dataclasses import dataclass

import grpc

STILL_OPEN = "STILL_OPEN"


def server_letter(name: str) -> str:
    """`server-1` is A and `server-2` is B; after Z comes A2."""
    lap, letter = divmod(int(name.removeprefix("server-")) - 1, 26)
    return string.ascii_uppercase[letter] + (str(lap + 1) if lap else "")


@dataclass(frozen=True, slots=True)
class Call:
    """Times are seconds into the trial. `start` is when the call was due, so a late start counts."""

    method: str
    id: str
    start: float
    end: float
    code: str
    server: str = ""
    connection: str = ""
    connection_age: float = 0.0
    attempt: int = 0
    error: grpc.RpcError | None = None

    @property
    def duration(self) -> float:
        return self.end - self.start

    @property
    def ended(self) -> float:
        """`end`, unless it was only the end of the trial that ended it."""
        return math.inf if self.code == STILL_OPEN else self.end

    @property
    def failed(self) -> bool:
        return self.code not in ("OK", STILL_OPEN)


@dataclass(frozen=True, slots=True)
class Connection:
    """A connection as its replies describe it: from its handshake to its last answer."""

    server: str
    name: str
    opened: float
    last_used: float


class Calls(list[Call]):
    """A time that never came is `math.inf`, so that it misses every upper limit."""

    def of(self, *methods: str) -> Calls:
        return Calls(call for call in self if call.method in methods)

    def since(self, moment: float) -> Calls:
        return Calls(call for call in self if call.start >= moment)

    def ended_between(self, first: float, last: float) -> Calls:
        return Calls(call for call in self if first <= call.end < last)

    def answered_by(self, server: str) -> Calls:
        return Calls(call for call in self.good if call.server == server)

    @property
    def good(self) -> Calls:
        return Calls(call for call in self if call.code == "OK")

    @property
    def failed(self) -> Calls:
        return Calls(call for call in self if call.failed)

    @property
    def first_end(self) -> float:
        return min((call.end for call in self), default=math.inf)

    @property
    def last_end(self) -> float:
        return max((call.end for call in self), default=math.inf)

    @property
    def only(self) -> Call:
        (call,) = self
        return call

    def percentile(self, percent: float) -> float:
        """The nearest-rank percentile of durations, failed calls included."""
        durations = sorted(call.duration for call in self)
        return durations[math.ceil(len(durations) * percent / 100) - 1] if durations else math.inf

    def ran_twice(self, runs: Counter[str]) -> int:
        """Given the servers' record of how often each id ran."""
        return sum(runs[call.id] > 1 for call in self.of("Post"))

    def errors(self) -> Counter[str]:
        """How many failed with each status and details."""
        return Counter(f"{call.code}: {call.error and call.error.details()}" for call in self.failed)

    def shares(self) -> Counter[str]:
        return Counter(call.server for call in self.good)

    def connections(self) -> list[Connection]:
        """In the order of their first answers."""
        seen: dict[tuple[str, str], Connection] = {}
        for call in sorted(self.good, key=lambda call: call.end):
            key = (call.server, call.connection)
            opened = seen[key].opened if key in seen else max(0.0, call.end - call.connection_age)
            seen[key] = Connection(call.server, call.connection, opened, call.end)
        return list(seen.values())
