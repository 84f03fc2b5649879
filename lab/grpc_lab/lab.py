"""What a scenario works with: servers, trials, rows and expectations."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from grpc_lab.clients import names
from grpc_lab.clients.callers import Loop
from grpc_lab.clients.client import Client
from grpc_lab.clients.names import Side
from grpc_lab.clients.rivals import HEDGED_READS, rivals
from grpc_lab.figures import Figure, Value
from grpc_lab.fleet.answers import Answers, p99
from grpc_lab.fleet.runs import Run, play
from grpc_lab.fleet.shape import Shape
from grpc_lab.results import Check, Result, Row
from grpc_lab.trial import Trial
from grpc_lab.workload import Workload
from grpc_slow.testing import Cluster, Kit, Relay, Server
from grpc_steady import Policy
from grpc_steady._support.durations import format_duration

# On a machine with time to spare, calls start within two or three milliseconds of when they are due.
_LATE = 0.01


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What the command line chose."""

    brief: bool = False
    flags: Mapping[str, Any] = field(default_factory=dict)
    programs: Mapping[str, str | None] = field(default_factory=dict)
    """Where each proxy is, if it was found."""

    def adjusted[T: (Workload, Shape)](self, usual: T) -> T:
        return replace(usual, **{name: value for name, value in self.flags.items() if name in vars(usual)})


class Lab:
    """Whatever it starts ends with the scenario. Settings are those of `grpc_slow.testing`."""

    def __init__(
        self, result: Result, setup: Setup, loop: Loop, kit: Kit, progress: Callable[[str], None]
    ) -> None:
        self.brief, self.flags, self.kit = setup.brief, setup.flags, kit
        self.workload = setup.adjusted(Workload())
        self.envoy, self.haproxy = setup.programs.get("envoy"), setup.programs.get("haproxy")
        self._result, self._setup, self._loop, self._progress = result, setup, loop, progress

    def use_one_backend(self) -> None:
        """For a comparison to which `--backends` does not apply."""
        self.workload = self._result.workload = replace(self.workload, backends=1)

    def server(self, **settings: Any) -> Server:
        self._note("one server", settings)
        return self.kit.server(name="server-1", **settings)

    def cluster(self, size: int, **settings: Any) -> Cluster:
        self._note(f"{size} behind one name", {"ttl": 1} | settings)
        return self.kit.cluster(size, **settings)

    def relay(self, *servers: Server, **settings: Any) -> Relay:
        self._note(f"a TCP relay to {len(servers)}", {k: v for k, v in settings.items() if k != "port"})
        return self.kit.relay(*(server.address for server in servers), **settings)

    def rivals(self, policy: Policy = HEDGED_READS) -> list[Client]:
        """The clients of a comparison that the command line asked for; ours get `policy`."""
        return [
            client for client in rivals(self.workload, self.envoy, policy) if self._takes_part(client.name)
        ]

    def reshape(self, usual: Shape) -> Shape:
        """`usual` as the flags change it. Its deadline grows with the cost."""
        shape = self._setup.adjusted(usual)
        return replace(shape, deadline=usual.deadline * max(1, shape.cost / usual.cost))

    def use_shape(self, usual: Shape) -> Shape:
        """`reshape`, for the shape that the result describes."""
        shape = self._result.workload = self.reshape(usual)
        return shape

    @property
    def usual_shape(self) -> bool:
        """Whether the flags leave the fleet as it is, so that the targets for that shape apply."""
        return self.flags.keys() <= {"clients", "cells", "duration", "seed", "sync", "aio_servers"}

    def play(self, runs: Sequence[Run]) -> list[tuple[Run, Answers]]:
        """Play the runs of the cells and entrants that the command line asked for."""
        runs = [run for run in runs if run.case in self.flags.get("cells", [run.case])]
        runs = [run for run in runs if self._takes_part(run.entrant.name)]
        played = list(zip(runs, play(runs, self._progress), strict=True))
        late = max((p99(answer.late for answer in answers) for _, answers in played if answers), default=0)
        if late > _LATE:
            self._result.notes.append(
                f"Short of processor time: one call in a hundred started {format_duration(late)} late."
            )
        return played

    def fleet_row(self, run: Run, answers: Answers) -> Row:
        entrant = run.entrant
        name = f"{run.case}: {entrant.name}" if run.case else entrant.name
        if run.case and (text := f"{run.case}: {run.shape}") not in self._result.servers:
            self._result.servers.append(text)
        row = self.row(name, entrant.settings, entrant.side)
        row.case, row.other_errors = run.case, answers.errors()
        return row

    @contextmanager
    def trial(self, target: str, clients: Sequence[Client]) -> Iterator[Trial]:
        """Leaving the block waits for the calls that have deadlines, and closes the channels."""
        if len(clients) == 1:
            self._progress(clients[0].name)
        with Trial(target, clients, self._loop) as trial:
            self._result.rows += trial.rows
            yield trial

    def row(self, name: str, settings: str = "", side: Side = "variant") -> Row:
        """A row for a case that needs no trial."""
        self._result.rows.append(Row(name, settings, side))
        return self._result.rows[-1]

    def skip(self, what: str, why: str) -> None:
        """Say that something cannot run on this machine."""
        self._result.skipped[what] = why

    @property
    def ours(self) -> list[Row]:
        return [row for row in self._result.rows if row.side == "ours"]

    def expect(
        self,
        rows: Iterable[Row],
        figure: Figure,
        *,
        at_least: float = -math.inf,
        at_most: float = math.inf,
        equals: Value | None = None,
    ) -> None:
        """The run fails unless each row's figure is as stated."""
        for row in rows:
            self._result.checks.append(
                Check(row.name, figure, row.figures[figure], at_least, at_most, equals)
            )

    def expect_in_time(self, rows: Iterable[Row], figure: Figure, **limits: float) -> None:
        """`expect`, for what a busy machine may miss. The demo shows these figures without judging them."""
        if not self.brief:
            self.expect(rows, figure, **limits)

    def _takes_part(self, client: str) -> bool:
        if client not in self.flags.get("clients", [client]):
            return False
        if (program := names.proxy_of(client)) and not self._setup.programs.get(program):
            self.skip(client, f"{names.PROXIES[program]} is not on PATH, and --{program} was not given")
            return False
        return True

    def _note(self, what: str, settings: dict[str, Any]) -> None:
        text = ", ".join([what, *(f"{name}={value}" for name, value in settings.items())])
        if text not in self._result.servers:
            self._result.servers.append(text)
