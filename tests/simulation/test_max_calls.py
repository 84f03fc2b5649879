"""The line behind `max_calls`, and the limit that "adaptive" learns."""

from statistics import mean

import pytest
from grpc import StatusCode

from grpc_steady import Policy
from grpc_steady._policy.options import settle
from tests.simulation.test_steering import failed, queue_for_workers
from tests.simulation.world import World

ADAPTIVE = Policy(max_calls="adaptive")


def test_calls_are_let_in_in_order():
    world = World(Policy(max_calls=2), latency=0.01)
    calls = [world.call(timeout=10) for _ in range(50)]
    world.run(10)
    assert sorted(calls, key=lambda call: call.current.started) == calls


def test_a_call_is_refused_while_it_could_still_have_been_sent_in_vain():
    world = World(Policy(max_calls=1), latency=0.3)
    world.load(2, 10)
    world.run(1)
    calls = [world.call() for _ in range(5)]
    world.run(2)
    assert [call.code.name for call in calls] == ["OK"] * 3 + ["RESOURCE_EXHAUSTED"] * 2
    assert (calls[-1].runs, calls[-1].ended - calls[-1].started) == (0, pytest.approx(0.7, abs=0.05))


@pytest.mark.parametrize("new", [5, None])
def test_a_higher_limit_lets_waiting_calls_in(new):
    world = World(Policy(max_calls=1), latency=100)
    calls = [world.call(timeout=None) for _ in range(5)]
    world.run(1)
    world.core.reconfigure(settle(Policy(max_calls=new), None))
    world.run(1)
    assert [call.runs for call in calls] == [1] * 5


@pytest.mark.parametrize(("rate", "latency", "spread"), [(2000, 0.05, 0), (300, 0.03, 1.2), (20, 0.3, 0.5)])
@pytest.mark.parametrize("seed", range(2))
def test_it_gets_out_of_the_way_of_servers_with_room(rate, latency, spread, seed):
    world = World(ADAPTIVE, seed=seed)
    world.delay = lambda backend, method: min(latency * world.random.lognormvariate(0, spread), 2)
    world.load(rate, 4000 if rate > 100 else 300, timeout=10)
    calls = world.load(rate, 500, timeout=10)
    world.run(10)
    assert not failed(world.calls)
    assert mean(call.current.started - call.started for call in calls) < latency / 5


def test_it_learns_anew_when_the_work_itself_becomes_slower():
    world = World(ADAPTIVE, latency=0.02)
    world.load(500, 1000, timeout=10)
    for backend in world.backends:
        backend.latency = 0.1
    world.load(500, 10_000, timeout=60)
    calls = world.load(500, 500, timeout=60)
    world.run(60)
    assert mean(call.ended - call.started for call in calls) < 0.12


@pytest.mark.parametrize("spread", [0, 1])
def test_under_overload_the_servers_stay_busy_with_calls_that_succeed(spread):
    world = World(ADAPTIVE)
    queue_for_workers(world, 4, lambda: 0.04 * (world.random.expovariate(1) if spread else 1))
    world.load(450, 2000)
    calls = world.load(450, 4500)
    world.run(1)
    good = [call.ended - call.started for call in calls if call.code is StatusCode.OK]
    assert len(good) > 0.85 * 3000
    assert mean(good) < 0.2


def test_while_calls_are_being_refused_one_needs_more_time_in_hand_to_wait():
    world = World(Policy(max_calls=1), latency=0.3)
    world.load(2, 10)
    world.run(1)
    world.backends[0].latency = world.backends[1].latency = world.backends[2].latency = 10
    world.call(timeout=20)
    waits = []
    for _ in range(2):
        call = world.call()
        world.run(1)
        waits.append(call.ended - call.started)
    assert waits == pytest.approx([1 - 0.32, 1 - 2 * 0.34], abs=0.02)  # the median, and twice the slowest
