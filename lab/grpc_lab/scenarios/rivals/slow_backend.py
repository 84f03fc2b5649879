"""One backend is 75 ms slower than the rest.

It never fails, so outlier detection ignores it unless a fitted try turns its slowness into errors. The
steady channel passes over a backend that is clearly slower, and runs here with its defaults: no hedging.
"""

from grpc_lab.contest import Contest
from grpc_lab.figures import ATTEMPTS, FAILED, P99, Figure
from grpc_lab.lab import Lab
from grpc_steady import Policy

SHARE = Figure("answers from the slow one", "share")


def run(lab: Lab) -> None:
    latency = lab.workload.latency
    contest = Contest(lab)
    slow = latency + max(0.075, 4 * latency)
    contest.cluster[0].set_faults(delay=slow)
    for client in lab.rivals(Policy()):
        with contest.round(client) as trial:
            trial.wait(2 * slow)  # no client can learn from answers that have not come yet
            began = trial.mark("warmed up")
        row, reads = trial.row, trial.row.calls.of("Get").since(began)
        row[P99] = reads.percentile(99)
        row[SHARE] = len(reads.answered_by("A")) / len(reads)
        row[ATTEMPTS] = contest.attempts(trial, row.calls)
        row[FAILED] = len(row.calls.failed)

    lab.expect(lab.ours, P99, at_most=1.2 * latency + 0.004)
    lab.expect(lab.ours, FAILED, equals=0)
