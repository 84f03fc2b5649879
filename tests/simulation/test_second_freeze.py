"""A pause that was soon over must not leave hedged calls on a backend that then stays frozen."""

from dataclasses import replace

import pytest
from grpc import StatusCode

from grpc_steady import Budget, Hedge, Method, Policy
from tests.simulation.test_liveness import warm
from tests.simulation.world import World

SPENT_AT_ONCE = Policy(
    balance="round_robin",
    hedge_budget=Budget(ratio=0, burst=1),
    methods={"*/Read": Method(idempotent=True, hedge=Hedge(delay=0.05))},
)


def test_hedged_calls_leave_a_backend_that_freezes_again():
    world = warm(SPENT_AT_ONCE, backends=2)
    reads = []
    for seconds in (0.5, 5):
        world.backends[0].become("frozen")
        reads += [world.call(timeout=4) for _ in range(8)]
        for _ in range(2):
            world.call("Write", timeout=9)
        world.run(seconds)
        world.backends[0].become("up")
        world.load(100, 100)
    assert {read.code for read in reads} == {StatusCode.OK}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("earlier", range(4))
def test_a_call_whose_free_hedge_meets_the_same_frozen_server_gets_another(earlier, seed):
    world = World(replace(SPENT_AT_ONCE, connections_per_address=2), backends=2, seed=seed)
    world.load(100, 100 + earlier)
    world.run(1)
    world.core.budgets.hedges.spend()
    world.backends[0].become("frozen")
    read = world.call(timeout=4)
    world.run(5)
    assert read.code is StatusCode.OK
