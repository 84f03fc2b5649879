"""The only backend freezes, and DNS moves to another.

grpcio asks DNS again only after its pings have given the connection up, and Envoy when the TTL of 1 s runs
out. The steady channel asks as soon as an answer and then a spare dial are late, and hedges the waiting reads
to the new address.
"""

from grpc_lab.contest import Contest
from grpc_lab.figures import FAILED_READS, Figure
from grpc_lab.lab import Lab

FIRST_GOOD = Figure("first good read after", "seconds", "lower")


def run(lab: Lab) -> None:
    lab.use_one_backend()
    contest = Contest(lab, size=2)
    dns, (old, new) = contest.cluster.dns, contest.cluster
    for client in lab.rivals():
        # A name for each, or a client could start from the last one's answer while its TTL runs.
        name = f"{client.name}.test"
        dns.set(name, old.host)
        contest.target = dns.target(name, old.port)
        with contest.round(client) as trial:
            moved = trial.mark("A freezes, DNS moves to B")
            old.freeze()
            dns.set(name, new.host)
        old.thaw()
        reads = trial.row.calls.of("Get")
        trial.row[FIRST_GOOD] = reads.answered_by("B").first_end - moved
        trial.row[FAILED_READS] = len(reads.failed)

    # 0.1 s under the default load: a read must be sent, be overdue, and then be answered elsewhere.
    load = lab.workload
    lab.expect(lab.ours, FIRST_GOOD, at_most=1 / load.rate + 3 * load.latency + 0.075)
    lab.expect(lab.ours, FAILED_READS, equals=0)
