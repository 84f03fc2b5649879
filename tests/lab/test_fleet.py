"""The fleet harness: its load, its statistics, and short runs that expect nothing of the machine's speed."""

import json
import math
import random
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from grpc_lab.fleet.answers import Answer, Answers, noise
from grpc_lab.fleet.entrants import ONE_QUEUE
from grpc_lab.fleet.shape import Shape


@pytest.mark.parametrize("costs", ["equal", "mixed", "skewed"])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_every_seed_offers_the_stated_load(costs, seed):
    shape = Shape(costs=costs, seed=seed, unequal=2, duration=30)
    calls = shape.calls()
    capacity = 3 * 2 + 3 * 2 / 2
    work = sum(call.cost for call in calls if call.time >= shape.warm_up)
    assert work / 30 / capacity == pytest.approx(0.8, abs=0.01)
    assert calls == sorted(calls) == shape.calls()
    assert {call.caller for call in calls} == set(range(24))


def test_a_hot_key_takes_its_share():
    keys = Counter(call.key for call in Shape(keys=120, hot_share=0.5).calls())
    assert keys[0] / keys.total() == pytest.approx(0.53, abs=0.03)
    assert keys[1] > keys[100]


def test_one_queue_keeps_the_slow_workers():
    (merged,) = ONE_QUEUE.refit(Shape(backends=2, unequal=3).fleet())
    assert merged.workers == (1, 1, 3, 3)


def test_a_quick_refusal_is_not_a_quick_answer():
    refused = Answer(0, 0, 0, 0.001, "RESOURCE_EXHAUSTED")
    answers = Answers([refused, Answer(0, 0, 0, 0.5, "", cost=0.125)])
    assert (answers.mean(), answers.p99(), answers.waits()) == (0.5, 0.5, [0.375])
    assert Answers([refused]).mean() == Answers([refused]).p99() == math.inf


def test_noise_is_two_standard_errors_of_calls_that_queue_together():
    dice = random.Random(1)

    def run():
        seconds = [dice.gauss(10, 1) for _ in range(100)]
        return Answers(
            Answer(n + tick / 5, 0, 0, took, "") for n, took in enumerate(seconds) for tick in range(5)
        )

    first = run()
    assert noise(Answers.mean, first, run()) == pytest.approx(2 * math.sqrt(2 / 100), rel=0.2)
    assert noise(Answers.mean, first, first) == 0


@pytest.mark.parametrize(
    ("clients", "flags"),
    [
        ("round-robin,one-queue,steady", "--sync --aio-servers --request-size=5000000"),
        ("envoy,envoy-fitted", ""),
        ("haproxy", ""),
    ],
)
def test_a_fleet_takes_its_shape_from_the_flags(clients, flags):
    if clients.startswith(("envoy", "haproxy")) and not shutil.which(program := clients.split(",")[0]):
        pytest.skip(f"{program} is not on PATH")
    shape = "--backends=2 --workers=1 --callers=2 --costs=equal --cost=100ms --load=0.1 --round-trip=40ms"
    command = f"run busy-fleet --json --duration=1s --clients={clients} {shape} {flags}".split()
    done = subprocess.run([sys.executable, "-m", "grpc_lab", *command], capture_output=True, text=True)
    (scenario,) = json.loads(done.stdout)["scenarios"]
    assert scenario["error"] is None, done.stderr
    assert [row["name"] for row in scenario["rows"]] == clients.split(",")
    for row in scenario["rows"]:
        assert row["errors"] == {}
        assert row["figures"]["mean"] >= 0.14
        assert row["figures"]["p99 wait"] >= 0.04
