"""3% of calls stall for 500 ms.

No backend is to blame, so only a second attempt helps. A try that is set by hand is either too long or must
be fitted to each load. The steady channel learns each method's usual time and hedges just after it.
"""

from grpc_lab.contest import Contest
from grpc_lab.figures import ATTEMPTS, FAILED, P50, P99
from grpc_lab.lab import Lab
from grpc_slow.testing import Fault


def run(lab: Lab) -> None:
    contest = Contest(lab)
    stall = Fault(delay=max(0.5, 4 * lab.workload.latency), probability=0.03)
    for client in lab.rivals():
        contest.set_faults(contest.healthy, stall)
        with contest.round(client) as trial:
            began = trial.mark("warmed up")
        row, reads = trial.row, trial.row.calls.of("Get").since(began)
        row[P99] = reads.percentile(99)
        row[ATTEMPTS] = contest.attempts(trial, row.calls)
        row[P50] = reads.percentile(50)
        row[FAILED] = len(row.calls.failed)

    lab.expect(lab.ours, P99, at_most=lab.workload.hedged_latency)
    lab.expect(lab.ours, ATTEMPTS, at_most=1.06)
    lab.expect(lab.ours, FAILED, equals=0)
