"""Which backend gets the next call: never a worse one than round robin would give."""

from collections import Counter
from dataclasses import replace

import pytest
from grpc import StatusCode

from grpc_steady import Endpoint, Method, Policy, events
from tests.simulation.test_steering import PLAIN, failed, p99, queue_for_workers, warm
from tests.simulation.world import World


def describe(world, **fields):
    """Each field has a value for each backend."""
    for index, backend in enumerate(world.backends):
        backend.endpoint = Endpoint(backend.address, **{name: each[index] for name, each in fields.items()})


def test_equal_backends_take_exact_turns():
    world = warm(PLAIN, rate=50)
    assert world.shares(lambda: (world.load(50, 300), world.run(1))) == [1 / 3] * 3


def test_open_calls_are_spread_evenly():
    world = World(replace(PLAIN, dns_refresh=0.01), backends=2, latency=100)
    world.listed = world.backends[:1]
    world.load(1000, 5, timeout=None)
    world.listed = world.backends
    world.run(0.05)
    world.load(1000, 5, timeout=None)
    assert [each.open_calls for each in world.core.snapshot().connections] == [5, 5]


def test_open_streams_do_not_drive_unary_calls_away():
    world = World(replace(PLAIN, dns_refresh=1), backends=2)
    world.listed = world.backends[:1]
    for _ in range(10):
        world.call("Watch", timeout=None, kind="unary_stream", request=b"0-100000")
    world.run(1)
    world.listed = world.backends
    world.run(2)
    assert min(world.shares(lambda: world.load(50, 100))) > 0.48


@pytest.mark.parametrize("cold_calls", [2, 6])
def test_a_backend_that_was_cold_has_its_share_within_seconds(cold_calls):
    world = World(PLAIN, latency=0.02)
    left = [0.5] * cold_calls
    world.delay = lambda backend, method: left.pop() if left and backend is world.backends[0] else 0.02
    for _ in range(1000):
        world.load(10, bool(left))
    world.load(10, 85)
    assert world.shares(lambda: world.load(10, 60))[0] > 0.3


@pytest.mark.parametrize("code", ["RESOURCE_EXHAUSTED", "UNIMPLEMENTED", "UNAUTHENTICATED", "NOT_FOUND"])
@pytest.mark.parametrize("share_refused", [0.3, 1])
def test_quick_refusals_draw_no_calls_from_backends_with_mixed_costs(code, share_refused):
    world = World(PLAIN)
    world.delay = lambda backend, method: world.random.choice([0.01, 0.2])
    world.refusal = lambda backend, method: (
        backend is world.backends[0] and world.random.random() < share_refused and StatusCode[code]
    )
    assert world.shares(lambda: world.load(60, 3000))[0] < 0.345


@pytest.mark.parametrize("lag", [0.4, 20])
def test_a_backend_is_back_soon_after_a_blip_on_a_channel_that_only_writes(lag):
    world = warm(PLAIN, rate=60, backends=2, methods=("Write",))
    world.backends[0].become("failing")
    world.load(60, int(60 * lag), ("Write",))
    world.backends[0].become("up")
    assert world.seen(events.Eject)
    world.load(60, int(60 * min(lag, 4.2)), ("Write",))
    assert min(world.shares(lambda: world.load(60, 100, ("Write",)))) > 0.45


def test_it_is_back_at_once_when_the_other_cannot_cope():
    world = warm(PLAIN, rate=60, backends=2, methods=("Write",))
    world.backends[0].become("failing")
    world.load(60, 600, ("Write",))
    world.backends[0].become("up")
    world.refusal = lambda backend, method: backend is world.backends[1] and StatusCode.RESOURCE_EXHAUSTED
    world.load(60, 4, ("Write",))
    assert world.seen(events.Restore)


def test_a_backend_that_was_slow_is_tried_at_once_when_another_turns_slow():
    world = warm(PLAIN, rate=20)
    first, second, _ = world.backends
    first.latency = 0.1
    world.load(20, 200)
    first.latency, second.latency = 0.005, 0.1
    assert world.shares(lambda: world.load(20, 12))[0] >= 0.25


def test_an_overdue_connection_is_passed_over_for_busier_ones_before_its_spare_dial_is_late():
    world = World(PLAIN)
    for backend in world.backends:
        backend.handshake = 0.2
    world.load(75, 200)
    world.backends[0].become("frozen")
    world.load(1000, 3)
    world.run(0.05)
    assert world.backends[0] not in {world.call().backend for _ in range(9)}


@pytest.mark.parametrize("distance", [0.02, 0.06, 0.2])
def test_a_near_backend_with_few_workers_is_not_swamped(distance):
    def tail(policy):
        world = World(policy)
        queue_for_workers(world, 1, lambda: 0.015)
        queued = world.delay
        world.delay = lambda backend, method: (
            queued(backend, method) + distance * (backend is not world.backends[0])
        )
        calls = []
        for _ in range(3000):
            calls.append(world.call(timeout=30))
            world.run(world.random.expovariate(120))
        world.run(30)
        return sorted(call.ended - call.started for call in calls)[-30]

    assert tail(PLAIN) < 1.1 * tail(replace(PLAIN, balance="round_robin"))


@pytest.mark.parametrize("balance", ["fastest", "round_robin"])
def test_weights_set_the_shares(balance):
    world = World(replace(PLAIN, balance=balance))
    describe(world, weight=[100, 300, 600])
    world.load(100, 10)
    assert world.shares(lambda: world.load(100, 1000)) == pytest.approx([0.1, 0.3, 0.6], abs=0.02)


@pytest.mark.parametrize("fault", ["down", "frozen"])
def test_a_backup_is_dialled_and_used_only_while_the_first_priority_fails(fault):
    world = World(PLAIN)
    describe(world, priority=[0, 1, 2])
    world.load(50, 100)
    assert len(world.channels) == 1
    world.backends[0].become(fault)
    world.load(50, 10)
    assert world.shares(lambda: world.load(50, 100)) == [0, 1, 0]
    world.backends[0].become("up")
    world.load(50, 600)
    assert world.shares(lambda: world.load(50, 100)) == [1, 0, 0]
    assert len(world.core.snapshot().connections) == 1


def test_a_draining_endpoint_keeps_its_connection_for_when_nothing_else_works():
    world = warm(replace(PLAIN, dns_refresh=1), backends=2)
    describe(world, draining=[True, False])
    world.run(2)
    assert world.shares(lambda: world.load(50, 50)) == [0, 1]
    world.backends[1].become("down")
    assert not failed(world.load(50, 50, ("Write",))[:-1])
    assert sum(channel.backend is world.backends[0] for channel in world.channels) == 1


@pytest.mark.parametrize("fault", ["down", "frozen"])
@pytest.mark.parametrize("balance", ["fastest", "first"])
def test_the_few_live_addresses_among_many_are_found(fault, balance):
    world = World(replace(PLAIN, balance=balance, max_addresses=4), backends=30)
    for backend in world.backends[:-2]:
        backend.become(fault)
    call = world.call(timeout=10)
    world.run(10)
    assert call.code is StatusCode.OK


def test_dead_addresses_are_redialled_no_faster_than_a_subset_of_them():
    world = World(replace(PLAIN, max_addresses=4), backends=24)
    for backend in world.backends[1:]:
        backend.become("down")
    world.load(1, 60)
    before = len(world.channels)
    world.load(1, 60)
    assert len(world.channels) - before < 2 * 4 * 60 / 10


@pytest.mark.parametrize("event", ["new order", "lifetime", "goaway", "pause", "slow call"])
def test_first_stays_where_it_is(event):
    world = warm(replace(PLAIN, balance="first", dns_refresh=1, connection_lifetime=3))
    first = world.backends[0]
    world.listed.reverse()
    if event == "goaway":
        world.run(2)
        first.go_away()
    elif event == "pause":
        first.become("frozen")
        world.call_later(5, lambda: first.become("up"))
    elif event == "slow call":
        first.latency = 2
    assert world.shares(lambda: world.load(20, 40 if event == "new order" else 200, timeout=10)) == [1, 0, 0]


def test_first_follows_a_name_that_moves():
    world = warm(replace(PLAIN, balance="first", dns_refresh=1))
    world.listed = world.backends[1:]
    assert not failed(world.load(20, 40, ("Write",))[:-1])
    assert world.shares(lambda: world.load(20, 40)) == [0, 1, 0]


# Zones.


def zoned():
    world = World(replace(PLAIN, zone="here"), backends=4, latency=0.02)
    describe(world, zone=["here", "here", "there", None])
    world.load(100, 200, ("Write",))
    return world


@pytest.mark.parametrize(("rate", "spread"), [(5, 0), (2000, 0), (200, 1)])
def test_calls_stay_in_a_zone_that_has_room(rate, spread):
    world = zoned()
    world.delay = lambda backend, method: 0.02 * world.random.lognormvariate(0, spread)
    world.load(rate, 1000, timeout=10)
    assert sum(world.shares(lambda: world.load(rate, 2000, timeout=10))[:2]) > 0.95


def test_losing_the_zone_fails_no_call_and_it_is_used_again():
    world = zoned()
    world.run(1)
    for backend in world.backends[:2]:
        backend.become("down")
    assert not failed(world.load(100, 200, ("Write",))[:-5])
    for backend in world.backends[:2]:
        backend.become("up")
    world.load(100, 1000)
    assert sum(world.shares(lambda: world.load(100, 200))[:2]) > 0.95


def test_an_overloaded_zone_spills_what_it_cannot_take():
    world = zoned()
    queue_for_workers(world, 2, lambda: 0.02)
    world.load(100, 200)
    shares = world.shares(lambda: world.load(300, 6000, ("Write",)))
    world.run(1)
    assert not failed(world.calls)
    assert sum(shares[:2]) > 0.55  # two thirds would leave its workers no idle moment
    assert p99(world.calls) < 2.5 * 0.02


def test_a_subset_holds_both_near_and_far_backends():
    world = World(replace(PLAIN, zone="here", max_addresses=4), backends=40)
    describe(world, zone=["here"] * 3 + ["there"] * 37)
    world.load(10, 10)
    assert Counter(channel.backend.endpoint.zone for channel in world.channels) == {"here": 2, "there": 2}


# Affinity.

KEYED = Policy(max_addresses=4, dns_refresh=1, methods={"*": Method(affinity="key", idempotent=True)})
KEYS = [f"user-{number}" for number in range(600)]


def owners(world, keys=KEYS):
    calls = []
    for key in keys:
        calls.append(world.call(key=key))
        world.run(0.01)
    assert not failed(calls)
    return [call.backend.address for call in calls]


def test_processes_agree_from_their_first_call_also_past_max_addresses():
    one, other = World(KEYED, backends=12, seed=1), World(KEYED, backends=12, seed=2)
    other.listed.reverse()
    for index, backend in enumerate(other.backends):
        backend.handshake = 0.0005 * (index + 1)
    assert (found := owners(one)) == owners(other)
    assert 30 < min(Counter(found).values()) <= max(Counter(found).values()) < 75


@pytest.mark.parametrize("how", ["unlisted", "down"])
def test_a_backend_that_goes_moves_only_its_keys_and_gets_them_back(how):
    world = World(KEYED, backends=6)
    before, gone = owners(world), world.backends[0]
    world.listed = world.backends[how == "unlisted" :]
    gone.become("down")
    world.run(2)
    during = owners(world)
    assert all((old == new) != (old == gone.address) for old, new in zip(before, during, strict=True))
    assert len({new for old, new in zip(before, during, strict=True) if old != new}) == 5
    assert owners(world) == during
    world.listed = world.backends
    gone.become("up")
    world.load(10, 120)
    assert owners(world) == before


def test_weights_set_the_shares_of_keys():
    world = World(KEYED, backends=2)
    describe(world, weight=[1, 3])
    assert owners(world).count(world.backends[0].address) == pytest.approx(150, abs=35)


def hot(world, rate, count):
    calls = []
    for _ in range(count):
        calls.append(world.call(key="hot"))
        world.run(1 / rate)
    world.run(1)
    return calls


def test_many_calls_at_once_stay_on_a_backend_that_keeps_up():
    world = World(KEYED, backends=4, latency=0.1)
    assert len({call.backend for call in hot(world, 500, 1000)}) == 1


def test_a_hot_key_overflows_to_the_same_second_choice():
    seconds = set()
    for seed in range(3):
        world = World(KEYED, backends=6, seed=seed)
        queue_for_workers(world, 1, lambda: 0.01)
        hot(world, 20, 50)
        calls = hot(world, 150, 1500)
        assert not failed(calls)
        seconds.add(tuple(backend.address for backend, _ in Counter(c.backend for c in calls).most_common(2)))
    assert len(seconds) == 1


def test_calls_without_a_key_are_balanced_as_usual():
    world = warm(KEYED, rate=50)
    assert world.shares(lambda: (world.load(50, 300), world.run(1))) == [1 / 3] * 3


@pytest.mark.parametrize("rate", [1, 10])
def test_trials_give_a_failing_backend_no_more_calls_than_round_robin_would(rate):
    world = warm(PLAIN, methods=("Write",))
    world.backends[0].become("failing")
    world.refusal = lambda backend, method: world.random.random() < 0.5 and StatusCode.RESOURCE_EXHAUSTED
    assert world.shares(lambda: world.load(rate, 300, ("Write",)))[0] < 0.34
    assert world.seen(events.Eject)
