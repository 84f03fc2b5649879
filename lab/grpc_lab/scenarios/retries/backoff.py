"""A read fails three times; then another fails once, after its headers.

With the same standard service config, both wait about 200, 400 and 800 ms; but grpcio gives up once it has
seen response headers, and without a config it never retries.
"""

from itertools import pairwise
from pathlib import Path

from grpc_lab.clients.client import grpcio, steady
from grpc_lab.figures import Figure
from grpc_lab.lab import Lab
from grpc_lab.requests import PATIENCE, read
from grpc_slow.v1.slow_pb2 import Failure
from grpc_steady import Policy

PLAIN = Figure("first read", "text")
TOOK = Figure("took", "seconds")
AFTER_HEADERS = Figure("second read", "text")
WAITS = {Figure(f"wait {number}", "seconds"): wait for number, wait in enumerate([0.2, 0.4, 0.8], 1)}


def run(lab: Lab) -> None:
    config = Path(__file__).with_name("service_config.json").read_text(encoding="utf-8")
    clients = [
        grpcio(),
        grpcio("grpcio, config", [("grpc.service_config", config)]),
        *steady(Policy.from_service_config(config)),
    ]
    with lab.trial(lab.server().address, clients) as trial:
        trial.call(read(timeout=PATIENCE, failure=Failure(fail_first=3)))
        trial.settle()
        trial.wait(0.1)
        trial.mark("second read")
        trial.call(read(timeout=PATIENCE, failure=Failure(fail_first=1, headers_first=True)))

    for row in trial.rows:
        first, second = row.calls
        row[PLAIN], row[TOOK], row[AFTER_HEADERS] = first.code, first.duration, second.code
    for row in lab.ours:
        row.attempts = row.attempt_times()
        for (figure, wait), (earlier, later) in zip(WAITS.items(), pairwise(row.attempts[:4]), strict=True):
            row[figure] = later - earlier
            lab.expect_in_time([row], figure, at_least=0.8 * wait, at_most=1.2 * wait + 0.05)
    lab.expect(trial.rows[1:], TOOK, at_least=0.8 * sum(WAITS.values()))
    lab.expect(trial.rows[:1], PLAIN, equals="UNAVAILABLE")
    lab.expect(trial.rows[1:], PLAIN, equals="OK")
    lab.expect(trial.rows[:2], AFTER_HEADERS, equals="UNAVAILABLE")
    lab.expect(lab.ours, AFTER_HEADERS, equals="OK")
