"""One backend freezes, under reads and writes.

A frozen process still accepts bytes, and a write that was sent to it cannot be sent again. So what counts is
how soon a client stops choosing it. Pings and health checks run on a timer; the steady channel doubts a
connection as soon as an answer is overdue and a spare dial to its server is late.
"""

from grpc_lab.contest import Contest
from grpc_lab.lab import Lab


def run(lab: Lab) -> None:
    contest = Contest(lab)
    victim = contest.cluster[0]
    for client in lab.rivals():
        with contest.round(client, writes=True) as trial:
            frozen = trial.mark("A freezes")
            victim.freeze()
        victim.thaw()
        contest.record_freeze(trial.row, frozen)

    contest.expect_freeze_survived()
