"""Many channels that each see only their own calls, on backends that they share."""

from itertools import accumulate
from statistics import mean

import pytest

from grpc_steady import Method, Policy
from tests.simulation.crowd import Crowd
from tests.simulation.test_steering import failed, p99

ROUND_ROBIN = Policy(balance="round_robin")
KEYED = Policy(methods={"*": Method(affinity="key")})
POPULARITY = list(accumulate(rank**-0.6 for rank in range(1, 121)))


def mean_time(calls):
    return mean(call.ended - call.started for call in calls)


def at_home(calls):
    return mean(call.backend.endpoint.zone == "a" for call in calls)


def in_one_zone(policy, clients, workers, rate, spread):
    """The zone has a third of the workers, and a call costs 0.1 s."""
    crowd = Crowd(policy, clients, "aabbcc", workers)
    crowd.load(rate, 15, 0.1, spread)
    calls = crowd.load(rate, 20, 0.1, spread)
    crowd.run(30)
    assert not failed(calls)
    return calls


@pytest.mark.parametrize(("clients", "spread"), [(1, 0), (6, 0), (6, 1.2), (60, 0)])
def test_a_crowded_zone_keeps_more_than_its_share_and_hardly_queues(clients, spread):
    ours, plain = (in_one_zone(policy, clients, 4, 120, spread) for policy in (Policy(zone="a"), ROUND_ROBIN))
    assert at_home(ours) > 0.45
    assert mean_time(ours) < 1.25 * mean_time(plain)


@pytest.mark.parametrize(("clients", "workers", "rate"), [(2, 4, 40), (3, 64, 100), (30, 4, 40)])
def test_widely_varying_costs_do_not_pass_for_a_crowded_zone(clients, workers, rate):
    assert at_home(in_one_zone(Policy(zone="a"), clients, workers, rate, spread=1.2)) > 0.93


@pytest.mark.parametrize("change", [0.2, 5])
def test_calls_come_home_after_the_work_has_changed_everywhere(change):
    crowd = Crowd(Policy(zone="a"), 2, "aabbcc", workers=64)
    crowd.load(50, 10, 0.1)
    crowd.load(50, 40, 0.1 * change)
    assert at_home(crowd.load(50, 10, 0.1 * change)) > 0.99


def cached(policy, cost, hot_share, spread=0):
    crowd = Crowd(policy, 24, cache=20)

    def key():
        hot = crowd.random.random() < hot_share
        return f"key-{0 if hot else crowd.random.choices(range(120), cum_weights=POPULARITY)[0]}"

    crowd.load(132, 8, cost, spread, key)
    calls = crowd.load(132, 10, cost, spread, key)
    crowd.run(30)
    assert not failed(calls)
    return calls, mean(call.payload in crowd.hits for call in calls)


@pytest.mark.parametrize("spread", [0, 1])
def test_misses_do_not_drive_keys_from_their_backends(spread):
    assert cached(KEYED, 0.1, 0, spread)[1] > 0.93


def test_a_key_too_hot_for_its_backend_does_better_than_under_round_robin():
    (ours, hits), (plain, _) = cached(KEYED, 0.2, 0.7), cached(ROUND_ROBIN, 0.2, 0.7)
    assert hits > 0.93
    assert mean_time(ours) < mean_time(plain) / 2
    assert p99(ours) < p99(plain)


def test_a_busy_key_with_widely_varying_costs_stays_on_a_backend_that_has_room():
    crowd = Crowd(KEYED, 1, workers=1000)
    calls = crowd.load(130, 20, 0.03, 1, lambda: "session")
    assert mean(call.backend is calls[0].backend for call in calls) > 0.99
