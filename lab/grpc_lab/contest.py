"""What the comparisons share: backends, the load, the count of attempts, and the verdict on a freeze.

Each client runs alone, so that it has the processors and the servers' counters to itself.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from grpc_lab.calls import Calls
from grpc_lab.clients.client import Client
from grpc_lab.figures import FAILED_READS, FAILED_WRITES, RAN_TWICE, Figure
from grpc_lab.lab import Lab
from grpc_lab.requests import idle_stream, read, write
from grpc_lab.results import Row
from grpc_lab.trial import Trial
from grpc_slow.testing import Cluster, Fault

_IDLE_STREAMS = 20
SLOW_SHARE = 0.1
_READ_P99 = Figure("p99 of reads", "seconds", "lower")


class Contest:
    def __init__(self, lab: Lab, size: int | None = None, **settings: Any) -> None:
        self._lab, self._load = lab, lab.workload
        # The tuned peers ping often, which a server must be told to allow.
        self.cluster: Cluster = lab.cluster(size or self._load.backends, max_ping_strikes=0, **settings)
        self.target = self.cluster.target
        self.deadline = self._load.deadline
        self.healthy = Fault(delay=self._load.latency)
        self._counted = 0
        self.set_faults(self.healthy)

    def set_faults(self, *faults: Fault) -> None:
        """For every backend. Each has a seed of its own, the same for every client."""
        for seed, server in enumerate(self.cluster):
            server.set_faults(*faults, seed=seed)

    @contextmanager
    def round(self, client: Client, *, writes: bool = False) -> Iterator[Trial]:
        """Warm `client` up, let the block cause its fault, and keep the load on for the measured time."""
        load = self._load
        fast = [read(timeout=self.deadline), *([write(timeout=self.deadline)] if writes else [])]
        flows = [(request, load.rate / len(fast)) for request in fast]
        if load.mix:
            slow = replace(read(load.slow_latency - load.latency, self.deadline), method="Put")
            flows.append((slow, load.rate * SLOW_SHARE))
        self._counted = self._received()
        with self._lab.trial(self.target, [client]) as trial:
            trial.load(*flows)
            trial.wait(load.warm_up / 2)
            trial.call(idle_stream(), count=_IDLE_STREAMS if load.mix else 0)
            trial.wait(load.warm_up / 2)
            yield trial
            trial.wait(load.measured)

    def attempts(self, trial: Trial, calls: Calls) -> float:
        """Attempts for each of `calls`, as the servers counted them. All extra attempts are laid on these."""
        extra = self._received() - self._counted - len(trial.row.calls)
        return 1 + extra / len(calls)

    def record_freeze(self, row: Row, frozen: float) -> None:
        reads = row.calls.of("Get")
        row[FAILED_WRITES] = len(row.calls.of("Post").failed)
        row[_READ_P99] = reads.since(frozen).percentile(99)
        row[FAILED_READS] = len(reads.failed)
        row[RAN_TWICE] = row.calls.ran_twice(self.cluster.run_counts())

    def expect_freeze_survived(self) -> None:
        lab, load = self._lab, self._load
        # No client can save the writes that it sends before an answer is overdue.
        writes_to_each = load.rate / 2 / load.backends
        lab.expect(lab.ours, FAILED_WRITES, at_most=max(3, round(writes_to_each * (3 * load.latency + 0.02))))
        lab.expect(lab.ours, _READ_P99, at_most=load.hedged_latency)
        lab.expect(lab.ours, FAILED_READS, equals=0)
        lab.expect(lab.ours, RAN_TWICE, equals=0)

    def _received(self) -> int:
        return sum(server.stats().calls for server in self.cluster)
