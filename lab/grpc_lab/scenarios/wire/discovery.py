"""A client finds its servers by unicast, by broadcast and by multicast.

The client asks every 0.5 s, and a new server starts just after it has. Unicast asks one registry, whose
address must be known, and it alone crosses the router. A lost question means silence, so the client asks
again in 0.1 s. Broadcast needs no address, but every host of the subnet must read it. Multicast reaches only
the programs that joined the group. With either, the other servers' answers hide a lost datagram, so it costs
a whole round. A server that announces itself is used at once, and the rounds only repair a loss. The hosts
are network namespaces, so no datagram reaches a real network; one is lost by its receiver's throwing it away.
"""

import json
import subprocess
import sys

from grpc_lab.figures import Figure
from grpc_lab.lab import Lab
from grpc_lab.lessons.finding import ASK_AGAIN, ROUND

USED = Figure("new server used after", "seconds")
AFTER_LOSS = Figure("if a datagram is lost", "seconds")
BEYOND = Figure("past a router", "text")
HEARD = Figure("who hears the question", "text")

# Who hears, what is found past the router, and the waits for a new server without a loss and with one.
EXPECTED = {
    "unicast": ("registry", "found", ROUND, ROUND + ASK_AGAIN),
    "broadcast": ("registry, servers, bystander", "not found", ROUND, 2 * ROUND),
    "multicast": ("servers", "not found", ROUND, 2 * ROUND),
    "multicast, announced": ("servers", "not found", 0, ROUND),
}
_EARLY, _LATE = 0.05, 0.25  # the start is noticed a little after the round; a dial and a call follow the find
_LONGEST_RUN = 120


def run(lab: Lab) -> None:
    program = [sys.executable, "-m", "grpc_lab.lessons.discovery_process"]
    done = subprocess.run(program, capture_output=True, text=True, timeout=_LONGEST_RUN)
    if done.returncode:
        raise RuntimeError(f"the trials failed: {done.stderr.strip().rpartition('\n')[2]}")
    report = json.loads(done.stdout)
    if "impossible" in report:
        lab.skip("every way of finding", report["impossible"])
        return
    for way, (heard_by, beyond, wait, wait_after_loss) in EXPECTED.items():
        row, seen = lab.row(way), report["seen"][way]
        row[USED], row[AFTER_LOSS] = seen["used_after"], seen["used_after_loss"]
        row[BEYOND] = "found" if seen["found_beyond_router"] else "not found"
        row[HEARD] = ", ".join(seen["heard_by"])
        lab.expect([row], HEARD, equals=heard_by)
        lab.expect([row], BEYOND, equals=beyond)
        for figure, due in ((USED, wait), (AFTER_LOSS, wait_after_loss)):
            lab.expect_in_time([row], figure, at_least=max(due - _EARLY, 0), at_most=due + _LATE)
