"""A channel that takes a change ends up where it would by reading the whole list."""

from hypothesis import given, settings
from hypothesis import strategies as st

from grpc_steady import Endpoint, Policy
from grpc_steady._balancer.ranking import Ranking
from grpc_steady._resolver.resolver import Change

ENDPOINTS = st.builds(
    Endpoint,
    st.sampled_from([f"10.0.0.{number}:1" for number in range(6)]),
    priority=st.integers(0, 1),
    zone=st.sampled_from([None, "a", "b"]),
    draining=st.booleans(),
)
LISTS = st.lists(ENDPOINTS, max_size=6, unique_by=lambda endpoint: endpoint.addresses).map(tuple)
POLICIES = st.builds(Policy, zone=st.sampled_from([None, "a"]), balance=st.sampled_from(["fastest", "first"]))


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(POLICIES, st.lists(st.tuples(LISTS, st.booleans()), max_size=5))
def test_the_ranking_is_the_same(policy, updates):
    follower, before = Ranking(policy, 1), ()
    for endpoints, missed in updates:
        change = Change(before, tuple(set(before) - set(endpoints)), tuple(set(endpoints) - set(before)))
        before = endpoints
        if not missed:
            follower.update(endpoints, change)
            (reader := Ranking(policy, 1)).update(endpoints)
            assert (follower.ranked, follower.draining) == (reader.ranked, reader.draining)
