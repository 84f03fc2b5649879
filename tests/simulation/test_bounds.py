"""What keeps a rule from running away: on extra attempts, on ejections and on redials."""

from dataclasses import replace
from random import Random

import pytest
from grpc import StatusCode

from grpc_steady import Budget, Hedge, Method, Policy, Retry, events
from grpc_steady._call.plan import CallPlan, Failure
from grpc_steady._call.replay import ReplayBuffer, ReplayMemory
from grpc_steady._policy.options import REPLAY_BYTES
from tests.simulation.test_steering import PLAIN, failed, warm
from tests.simulation.world import World

LOST = Failure(StatusCode.UNAVAILABLE, broken=True)


def plan_for(method, *, spent=False):
    route = World(Policy(methods={"*": method})).core.route("/s.S/Call", "unary_unary")
    while spent and route.retries.spend():
        pass
    return CallPlan(route, 100, Random(0))


def again(plan, failure):
    return plan.after_failure(failure, 0, responded=False, replayable=True)


# Extra attempts.


def test_a_long_good_spell_saves_up_no_more_than_a_burst_of_retries():
    world, budget = warm(PLAIN), Budget()
    world.load(500, 1000)
    for backend in world.backends:
        backend.become("failing")
    world.load(500, 100)
    world.run(2)
    assert budget.burst <= len(world.seen(events.Retrying)) <= budget.burst + budget.ratio * 100


def test_only_the_first_failover_is_free():
    plan = plan_for(Method(idempotent=True), spent=True)
    assert [again(plan, LOST), again(plan, LOST)] == [(0, "failover"), None]


@pytest.mark.parametrize("spent", [False, True])
def test_a_write_that_may_be_repeated_pays_even_for_that(spent):
    assert (again(plan_for(Method(retry=Retry(non_idempotent=True)), spent=spent), LOST) is None) == spent


def test_a_call_leaves_silence_for_free_only_once():
    plan = plan_for(Method(idempotent=True, hedge=Hedge(delay=1)))
    assert [plan.may_leave_silence(), plan.may_leave_silence()] == [True, False]


@pytest.mark.parametrize("may", [CallPlan.may_hedge, CallPlan.may_leave_silence])
@pytest.mark.parametrize("pushback", [None, -1])
def test_a_server_that_says_to_stop_gets_no_further_hedge(may, pushback):
    plan = plan_for(Method(idempotent=True, hedge=Hedge(delay=1, max_attempts=3)))
    plan.after_failed_hedge(Failure(StatusCode.UNAVAILABLE, pushback=pushback))
    assert may(plan) == (pushback is None)


def test_an_endless_upload_of_empty_messages_is_not_kept():
    requests = ReplayBuffer(ReplayMemory())
    requests.unsent.extend([b""] * (REPLAY_BYTES // 32))
    while requests.take() is not None:
        pass
    assert not requests.replayable


# Ejections.


def test_at_most_half_of_the_backends_are_taken_out():
    world = warm(PLAIN, backends=4, methods=("Write",))
    for backend in world.backends[1:]:
        backend.become("failing")
    world.load(75, 300, ("Write",))
    assert len(world.seen(events.Eject)) == 2


def test_a_call_from_before_the_failures_does_not_bring_a_backend_back():
    world = warm(replace(PLAIN, balance="round_robin"))
    world.delay = lambda backend, method: 2 if method.endswith("Long") else 0.005
    long_calls = world.load(1000, 3, ("Long",), timeout=5)
    world.run(0.01)
    world.backends[0].become("failing")
    world.load(75, 225)
    assert not failed(long_calls)
    assert (len(world.seen(events.Eject)), world.seen(events.Restore)) == (1, [])


# Connections.


def test_a_server_that_hangs_up_after_each_handshake_is_redialled_at_a_falling_rate():
    world = World(PLAIN, backends=2)
    rude = world.backends[0]
    rude.latency = 10
    for _ in range(1000):
        world.call("Write", 0.02)
        world.run(0.01)
        rude.go_away()
    assert 5 < sum(dial.address == rude.address for dial in world.seen(events.Dial)) < 20


def test_connections_that_were_made_together_are_not_replaced_together():
    world = World(replace(PLAIN, connection_lifetime=10), backends=8)
    world.load(20, 240)
    ages = [close.age for close in world.seen(events.Close)]
    assert len(ages) == 8
    assert 9 < min(ages) < max(ages) - 0.5 < 10.6


def test_a_replacement_does_not_count_as_use():
    world = World(replace(PLAIN, connection_lifetime=6, idle_timeout=10), backends=1)
    world.call()
    world.run(10.5)
    assert [close.reason for close in world.seen(events.Close)] == ["lifetime", "idle"]
