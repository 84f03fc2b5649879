"""What a run leaves behind: a result for each scenario, with a row for each client or case."""

import math
from collections import Counter
from dataclasses import dataclass, field

from grpc_lab.calls import Calls
from grpc_lab.clients.names import Side
from grpc_lab.figures import Figure, Value
from grpc_lab.fleet.shape import Shape
from grpc_lab.workload import Workload
from grpc_steady.events import Attempt, Close, CloseReason, Dial, Event, Lookup

_WIDEST_COLUMN = 24


@dataclass(frozen=True)
class Mark:
    """Something that the scenario did, such as a fault or a DNS change."""

    time: float
    label: str


@dataclass
class Row:
    name: str
    settings: str = ""
    side: Side = "variant"
    figures: dict[Figure, Value] = field(default_factory=dict)
    calls: Calls = field(default_factory=Calls)
    marks: list[Mark] = field(default_factory=list)
    events: list[tuple[float, Event]] = field(default_factory=list)
    """What a steady channel reported, and when."""
    attempts: list[float] = field(default_factory=list)
    """When each attempt began, in the scenarios that are about that."""
    case: str = ""
    """Only rows of one case are compared."""
    other_errors: Counter[str] = field(default_factory=Counter)
    """Of calls that are too many for `calls`."""

    def errors(self) -> Counter[str]:
        return self.calls.errors() + self.other_errors

    def heard[E: Event](self, kind: type[E]) -> list[tuple[float, E]]:
        return [(moment, event) for moment, event in self.events if isinstance(event, kind)]

    @property
    def lookups(self) -> list[float]:
        return [moment for moment, _ in self.heard(Lookup)]

    def closes(self, reason: CloseReason) -> int:
        return sum(close.reason == reason for _, close in self.heard(Close))

    def gaps(self) -> int:
        """How often a steady channel lost its last connection before it had another."""
        ready: set[int] = set()
        gaps = 0
        for _, event in self.events:
            if isinstance(event, Dial) and not event.error:
                ready.add(event.connection)
            elif isinstance(event, Close) and event.connection in ready and event.reason != "channel closed":
                ready.remove(event.connection)
                gaps += not ready
        return gaps

    def attempt_times(self) -> list[float]:
        """When each attempt of a steady channel began."""
        return sorted(moment - attempt.duration for moment, attempt in self.heard(Attempt))

    def __setitem__(self, figure: Figure, value: Value) -> None:
        self.figures[figure] = value

    def number(self, figure: Figure) -> float:
        return float(self.figures[figure])

    def shown(self, figure: Figure) -> str:
        return figure.format(self.figures[figure]) if figure in self.figures else ""


@dataclass(frozen=True)
class Check:
    """One expectation of one row."""

    row: str
    figure: Figure
    value: Value
    at_least: float = -math.inf
    at_most: float = math.inf
    equals: Value | None = None

    @property
    def held(self) -> bool:
        if self.equals is not None:
            return self.value == self.equals
        return self.at_least <= float(self.value) <= self.at_most

    @property
    def wanted(self) -> str:
        show = self.figure.format
        if self.equals is not None:
            return show(self.equals)
        limits = {"at least": self.at_least, "at most": self.at_most}
        return " and ".join(f"{word} {show(limit)}" for word, limit in limits.items() if math.isfinite(limit))

    def __str__(self) -> str:
        return f"{self.row}: {self.figure.name} {self.figure.format(self.value)}, expected {self.wanted}"


@dataclass
class Result:
    name: str
    title: str
    why: str
    workload: Workload | Shape | None = None
    rows: list[Row] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    servers: list[str] = field(default_factory=list)
    """How the servers were set up."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Client name -> why it did not run."""
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    duration: float = 0.0

    @property
    def problems(self) -> list[str]:
        missed = [str(check) for check in self.checks if not check.held]
        return [*missed, self.error] if self.error else missed

    @property
    def figures(self) -> list[Figure]:
        """In the order recorded. The first is the scenario's headline."""
        return list(dict.fromkeys(figure for row in self.rows for figure in row.figures))

    @property
    def sentences(self) -> list[Figure]:
        """The figures that are too long for a column."""
        return [f for f in self.figures if any(len(row.shown(f)) > _WIDEST_COLUMN for row in self.rows)]

    @property
    def columns(self) -> list[Figure]:
        return [figure for figure in self.figures if figure not in self.sentences]

    @property
    def span(self) -> float:
        """Seconds that the timeline covers; 0 if there is none."""
        ends = [call.end for row in self.rows for call in row.calls]
        return max(ends + [moment for row in self.rows for moment in row.attempts], default=0.0)

    def missed(self, row: Row, figure: Figure) -> bool:
        return any(c.row == row.name and c.figure == figure and not c.held for c in self.checks)

    def peer_wins(self) -> list[str]:
        """For each figure, the peers that beat our worse row."""
        wins = []
        for figure in self.figures:
            rows = [row for row in self.rows if figure in row.figures]
            beaten = [
                (peer, ours)
                for peer in rows
                for ours in rows
                if (peer.side, ours.side) == ("peer", "ours")
                and peer.case == ours.case
                and figure.beats(peer.figures[figure], ours.figures[figure])
            ]
            if beaten:
                winners, losers = (
                    ", ".join(dict.fromkeys(f"{row.name} {row.shown(figure)}" for row in side))
                    for side in zip(*beaten, strict=True)
                )
                wins.append(f"{figure.name}: {winners} against {losers}")
        return wins
