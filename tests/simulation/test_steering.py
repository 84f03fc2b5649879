"""The default settings must steer well at any latency, rate and number of backends."""

import heapq
from dataclasses import replace
from functools import partial
from statistics import mean

import pytest
from grpc import StatusCode

from grpc_steady import Heartbeat, Hedge, Method, Policy, events
from grpc_steady._balancer.dialing import REDIAL_IN_OUTAGE
from tests.simulation.world import Backend, World

PLAIN = Policy(methods={"*/Read*": Method(idempotent=True)})
HEDGED = Policy(methods={"*/Read*": Method(idempotent=True, hedge=Hedge())})

at_every_scale = pytest.mark.parametrize(
    ("latency", "rate", "backends"),
    [
        (0.005, 75, 3),
        (0.001, 2000, 3),
        (0.005, 2, 3),
        (0.05, 75, 3),
        (0.5, 75, 3),
        (0.05, 2000, 30),
        (0.005, 75, 30),
    ],
)


def warm(policy, latency=0.005, rate=75, backends=3, methods=("Read",)):
    world = World(policy, backends, latency)
    world.load(rate, 200, methods, timeout=30)
    world.run(2 * latency)
    return world


def p99(calls):
    return sorted(call.ended - call.started for call in calls)[len(calls) * 99 // 100]


def attempts_per_call(calls):
    return sum(call.attempts for call in calls) / len(calls)


def failed(calls):
    return [call for call in calls if call.code is not StatusCode.OK]


@at_every_scale
def test_equal_backends_get_equal_shares_and_hardly_any_hedges(latency, rate, backends):
    world = warm(HEDGED, latency, rate, backends)
    shares = world.shares(lambda: world.load(rate, 1500))
    assert all(abs(share * backends - 1) < 0.15 for share in shares)
    assert attempts_per_call(world.calls) < 1.01


@at_every_scale
def test_hedges_cut_off_rare_stalls(latency, rate, backends):
    world = warm(HEDGED, latency, rate, backends)
    world.delay = lambda backend, method: latency * (100 if world.random.random() < 0.03 else 1)
    calls = world.load(rate, 1500, timeout=200 * latency)
    world.run(200 * latency)
    assert p99(calls) < 3 * latency + 0.005
    assert attempts_per_call(calls) <= 1.06


@at_every_scale
def test_a_slow_backend_is_avoided_and_then_forgiven(latency, rate, backends):
    world = warm(PLAIN, latency, rate, backends)
    world.backends[0].latency = 16 * latency
    world.load(rate, 100 + int(16 * latency * rate), timeout=30)
    assert world.shares(lambda: world.load(rate, 1500, timeout=30))[0] < 0.015

    world.backends[0].latency = latency
    world.load(rate, max(500, int(rate * (1 + 16 * latency))), timeout=30)
    assert world.shares(lambda: world.load(rate, 900))[0] * backends > 0.85


@pytest.mark.parametrize("slow_in_ten", [1, 5, 9])
@pytest.mark.parametrize("seed", range(3))
def test_a_slow_method_does_not_vouch_for_a_backend_that_delays_quick_ones(slow_in_ten, seed):
    methods = ("Read",) * (10 - slow_in_ten) + ("ReadSlowly",) * slow_in_ten
    world = World(PLAIN, seed=seed)
    world.delay = lambda backend, method: backend.latency + 0.2 * method.endswith("Slowly")
    world.backends[0].latency = 0.08
    world.load(100, 500, methods)
    calls = world.load(100, 4000, methods)
    world.run(1)
    quick = [call for call in calls if call.route.name.endswith("Read")]
    assert sum(call.ended - call.started > 0.05 for call in quick) <= len(calls) / 300

    world.backends[0].latency = 0.005
    world.load(100, 500, methods)
    assert world.shares(lambda: world.load(100, 900, methods))[0] > 0.3


def test_a_quick_methods_hiccups_do_not_keep_slow_calls_from_a_backend():
    world = World(PLAIN)

    def delay(backend, method):
        if method.endswith("Slowly"):
            return world.random.uniform(0.2, 0.35)
        return 0.02 if backend is world.backends[0] and world.random.random() < 0.1 else 0.005

    world.delay = delay
    shares = world.shares(lambda: world.load(75, 6000, ("Read",) + ("ReadSlowly",) * 9))
    assert all(abs(share * 3 - 1) < 0.15 for share in shares)


def queue_for_workers(world, workers, service_time):
    """Work that was queued is done, even if its call is cancelled."""
    free_at = {backend: [0.0] * workers for backend in world.backends}

    def delay(backend, method):
        end = max(free_at[backend][0], world.time) + service_time()
        heapq.heapreplace(free_at[backend], end)
        return end - world.time

    world.delay = delay


def p99_when_all_become_busy(policy, backends, workers, spread, seed):
    """In service times. Calls queue for a backend's workers, which end up 85% busy."""
    rate = 100
    service = 0.85 * workers * backends / rate
    world = World(policy, backends, service / 9, seed)
    world.load(rate, 200, timeout=30)
    queue_for_workers(world, workers, lambda: service * (world.random.expovariate(1) if spread else 1))
    calls = world.load(rate, 1000, timeout=1000)
    world.run(100 * service)
    return p99(calls) / service


@pytest.mark.parametrize("spread", [False, True])
@pytest.mark.parametrize(("backends", "workers"), [(2, 1), (3, 1), (3, 8), (10, 4)])
def test_backends_that_are_all_busy_are_not_swamped_in_turn(backends, workers, spread):
    fastest, in_turn = (
        mean(p99_when_all_become_busy(policy, backends, workers, spread, seed) for seed in range(4))
        for policy in (PLAIN, replace(PLAIN, balance="round_robin"))
    )
    assert fastest < in_turn + 1


@at_every_scale
def test_a_frozen_backend_costs_no_read_and_few_writes(latency, rate, backends):
    world = warm(HEDGED, latency, rate, backends, ("Read", "Write"))
    world.backends[0].become("frozen")
    calls = world.load(rate, 1000, ("Read", "Write"), timeout=1 + 4 * latency)
    world.run(4)
    normally_open = latency * rate / backends
    assert all(not call.route.idempotent for call in failed(calls))
    assert len(failed(calls)) <= 3 + normally_open
    assert [event.reason for event in world.seen(events.Eject)] == ["unresponsive"]


@pytest.mark.parametrize("rate", [2, 75, 2000])
def test_reads_follow_dns_away_from_a_frozen_backend(rate):
    world = World(HEDGED, backends=2)
    world.listed = world.backends[:1]
    world.load(rate, 100)
    world.backends[0].become("frozen")
    world.listed = world.backends[1:]
    calls = world.load(rate, 300)
    world.run(1)
    assert not failed(calls)
    assert calls[0].ended - calls[0].started < 0.1


@pytest.mark.parametrize(("heartbeat", "within"), [(None, 0.8), (Heartbeat(timeout=0.1), 0.2)])
def test_the_only_connection_is_soon_replaced_when_its_flow_is_dropped(heartbeat, within):
    world = warm(replace(PLAIN, heartbeat=heartbeat), backends=1, methods=("Write",))
    (channel,) = world.channels
    channel.backend = Backend(world, "nowhere", 0)
    channel.backend.channels.append(channel)
    channel.backend.become("frozen")
    calls = world.load(75, 100, ("Write",))
    world.run(1)
    assert failed(calls)[-1].started - calls[0].started < within


def test_a_backend_that_is_back_is_redialled_at_once_when_the_other_freezes():
    world = warm(HEDGED, backends=2)
    world.backends[0].become("down")
    world.load(20, 1200)
    world.backends[0].become("up")
    world.backends[1].become("frozen")
    assert not failed(world.load(20, 100)[:-2])


def test_retries_do_not_multiply_an_overload_and_nobody_is_taken_out():
    world = warm(HEDGED)
    for backend in world.backends:
        backend.become("failing")
    calls = world.load(75, 500)
    world.run(1)
    assert attempts_per_call(calls) <= 1.25
    assert not world.seen(events.Eject)


def test_failures_that_all_backends_share_take_out_only_one_that_is_worse():
    world = warm(PLAIN, backends=4, methods=("Write",))
    for backend in world.backends:
        backend.failure_rate = 0.3
    shares = world.shares(lambda: world.load(200, 4000, ("Write",)))
    assert not world.seen(events.Eject)
    assert all(abs(share * 4 - 1) < 0.15 for share in shares)

    world.backends[0].become("failing")
    world.load(200, 300, ("Write",))
    assert [event.address for event in world.seen(events.Eject)] == [world.backends[0].address]


@pytest.mark.parametrize("lifetime", [None, 3])
def test_a_failing_backend_is_never_tested_with_a_write(lifetime):
    world = warm(replace(PLAIN, connection_lifetime=lifetime), methods=("Read", "Write"))
    world.backends[0].become("failing")
    world.load(75, 100, ("Read", "Write"))
    assert [event.reason for event in world.seen(events.Eject)] == ["failing"]
    assert not failed(world.load(75, 4000, ("Read", "Write"))[:-5])

    world.backends[0].become("up")
    world.load(75, 900, ("Read", "Write"))
    assert len(world.seen(events.Restore)) == 1


def test_a_failing_backend_returns_on_a_channel_that_only_writes():
    world = warm(PLAIN, methods=("Write",))
    world.backends[0].become("failing")
    world.load(20, 100, ("Write",))
    world.backends[0].become("up")
    world.load(20, 700, ("Write",))
    assert world.shares(lambda: world.load(20, 300, ("Write",)))[0] > 0.3


def test_a_rare_slow_method_is_not_hedged_and_does_not_skew_shares():
    world = World(HEDGED)
    world.delay = lambda backend, method: 0.4 if method.endswith("Slowly") else 0.005
    shares = world.shares(lambda: world.load(75, 3000, ("Read",) * 19 + ("ReadSlowly",)))
    assert attempts_per_call(world.calls) < 1.01
    assert all(abs(share * 3 - 1) < 0.15 for share in shares)


def test_a_method_with_a_wide_spread_keeps_shares_even_and_is_seldom_hedged():
    world = World(HEDGED)
    world.delay = lambda backend, method: 0.005 * world.random.lognormvariate(0, 0.8)
    shares = world.shares(lambda: world.load(75, 4000))
    assert attempts_per_call(world.calls) < 1.03
    assert all(abs(share * 3 - 1) < 0.15 for share in shares)


def test_a_server_that_was_down_for_minutes_is_used_again_within_the_cap():
    world = warm(PLAIN, backends=1)
    world.backends[0].become("down")
    world.load(1, 300)
    assert len(world.seen(events.Dial)) < 300

    world.backends[0].become("up")
    world.run(REDIAL_IN_OUTAGE + 0.01)
    call = world.call(wait_for_ready=False)
    world.run(1)
    assert call.code is StatusCode.OK


def test_the_rest_of_a_large_answer_is_tried_when_the_subset_is_down():
    world = warm(replace(PLAIN, max_addresses=2), backends=6)
    for channel in list(world.channels):
        channel.backend.become("down")
    assert not failed(world.load(75, 100, ("Write",))[:-5])


def test_a_silent_stream_does_not_keep_an_idle_connection_in_use():
    world = World(PLAIN, backends=1, latency=1000)
    stream = world.call("Watch", timeout=None, kind="unary_stream")
    world.run(200)
    world.call()
    world.run(0.1)
    assert [event.reason for event in world.seen(events.Close)] == ["idle"]
    assert not stream.done


@pytest.mark.parametrize("heartbeat", [False, True])
def test_healthy_traffic_draws_no_heartbeat_and_no_spare_dial(heartbeat):
    world = warm(replace(PLAIN, heartbeat=heartbeat))
    world.load(75, 1000)
    assert world.heartbeats == world.spare_dials == 0


@pytest.mark.parametrize("backends", [3, 10])
def test_a_backend_that_refuses_at_once_draws_no_more_than_its_share(backends):
    world = warm(PLAIN, 0.1, 200, backends)
    world.refusal = lambda backend, method: backend is world.backends[0] and StatusCode.RESOURCE_EXHAUSTED
    assert world.shares(lambda: world.load(200, 1500))[0] * backends < 1.05


def test_a_batch_of_bad_requests_takes_no_backend_out():
    world = warm(PLAIN, 0.05, 200, 4, ("Write",))
    world.refusal = lambda backend, method: method.endswith("Bad") and StatusCode.UNKNOWN
    world.load(200, 50, ("Write",))
    assert len(failed(world.load(2000, 40, ("Bad",))[:-2])) == 38
    assert not world.seen(events.Eject)


def spread_of_bursts(seed):
    world = World(PLAIN, 5, seed=seed)
    queue_for_workers(world, 10, lambda: 0.05 * world.random.lognormvariate(0, 0.5))
    world.load(50, 200)
    for _ in range(3):
        shares = world.shares(lambda: world.load(5000, 1000, timeout=30))
        yield max(shares) * len(shares)
        world.run(10)


def test_a_burst_is_spread_over_equal_backends():
    assert max(spread for seed in range(4) for spread in spread_of_bursts(seed)) < 1.3


def attempts_through_pauses(seed):
    world = World(HEDGED, 5, seed=seed)
    queue_for_workers(world, 4, lambda: 0.04)
    world.load(300, 300)
    for _ in range(3):
        for backend in world.backends:
            backend.become("frozen")
            world.call_later(world.random.uniform(0.5, 0.6), partial(backend.become, "up"))
        world.load(300, 900)
    return attempts_per_call(world.calls)


def test_backends_that_all_pause_are_not_sent_each_others_calls_over_and_over():
    assert max(attempts_through_pauses(seed) for seed in range(3)) < 1.04
