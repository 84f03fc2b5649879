"""Every backend slows down until it can serve two thirds of the load.

Queues grow until calls run out of time. A client that takes busy for dead, or that tries again when an answer
is late, makes it worse: tries that were fitted to healthy backends now fire on every call. Plain round
robin does neither, and is the mark to meet.
"""

import math

from grpc_lab.clients.client import round_robin
from grpc_lab.contest import SLOW_SHARE, Contest
from grpc_lab.figures import ATTEMPTS, Figure
from grpc_lab.lab import Lab
from grpc_slow.testing import Fault
from grpc_steady.events import Eject

GOODPUT = Figure("calls that succeed", "share", "higher")
EJECTED = Figure("taken out", "count")
HEADROOM = 1.5  # workers over those that are busy, while the backends are healthy
OVERLOAD = 1.5  # work offered over what the workers can do, once they are slow


def run(lab: Lab) -> None:
    load = lab.workload
    slow_rate = load.mix * SLOW_SHARE * load.rate
    all_calls = load.rate + slow_rate
    busy_with_slow = slow_rate * (load.slow_latency - load.latency)
    busy = all_calls * load.latency + busy_with_slow
    workers = math.ceil(HEADROOM * busy / load.backends)
    contest = Contest(lab, workers=workers, no_admission=True)
    overload = Fault(delay=(OVERLOAD * workers * load.backends - busy_with_slow) / all_calls)
    contest.deadline = max(load.deadline, 3 * overload.delay)

    rows = []
    for client in [round_robin(), *lab.rivals()]:
        contest.set_faults(contest.healthy)
        with contest.round(client) as trial:
            contest.set_faults(overload)
            began = trial.mark("all slow down")
        row, calls = trial.row, trial.row.calls.since(began)
        row[GOODPUT] = len(calls.good) / len(calls)
        row[ATTEMPTS] = contest.attempts(trial, calls)
        if row.side == "ours":
            row[EJECTED] = len(row.heard(Eject))
        rows.append(row)

    lab.expect(rows[:1], GOODPUT, at_least=0.05, at_most=0.95)
    lab.expect(lab.ours, EJECTED, equals=0)
    # Round robin's own figure moves by this much from run to run.
    lab.expect(lab.ours, GOODPUT, at_least=rows[0].number(GOODPUT) - 0.02)
