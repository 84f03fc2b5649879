"""The rules of `Admission` at both ends, on a simulated clock."""

import itertools
import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.fleet_model import Shape, World, figures
from grpc_steady.server._line import Line, State, Waiter

STEPS = ["sent", "refused", "placed", "offered", "ticket sent"]
MISHAPS = list(itertools.product(STEPS, ["cancel", "die", "freeze"]))
SHORT = Shape(calls=1500)


def assert_nothing_leaked(world):
    assert all(call.outcome for call in world.calls)
    assert all(call.runs == 1 if call.outcome == "ok" else call.runs <= 1 for call in world.calls)
    assert not any(call.runs for call in world.calls if call.outcome == "refused")
    loads = [server.line.load(world.now) for server in world.servers]
    assert {(load.running, load.waiting, load.places) for load in loads} == {(0, 0, 0)}


@pytest.mark.parametrize(("step", "mishap"), MISHAPS)
def test_a_client_that_stops_at_any_step_leaks_nothing_and_fails_no_other(step, mishap):
    world = World(Shape(servers=3, calls=800, load=0.9, mishaps=((step, mishap),)))
    assert world.run().outcomes.keys() == {"ok", mishap}
    assert_nothing_leaked(world)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.builds(
        Shape,
        servers=st.integers(1, 8),
        workers=st.sampled_from([1, 2, 8]),
        clients=st.sampled_from([1, 5, 50]),
        load=st.sampled_from([0.5, 0.9, 3]),
        cost=st.sampled_from([0.002, 0.08, 5]),
        spread=st.sampled_from([0, 1.6]),
        round_trip=st.sampled_from([0.001, 0.02, 0.2]),
        deadline=st.sampled_from([20, math.inf]),
        slowness=st.sampled_from([1, 4]),
        untouched=st.integers(0, 2),
        plain_clients=st.integers(0, 3),
        large=st.booleans(),
        calls=st.just(300),
        mishaps=st.lists(st.sampled_from(MISHAPS), max_size=5).map(tuple),
    ),
    st.integers(),
)
def test_in_any_fleet_every_call_ends_and_none_runs_twice(shape, seed):
    world = World(shape, seed)
    outcomes = world.run().outcomes
    assert_nothing_leaked(world)
    assert shape.deadline < math.inf or not outcomes["refused"]


def test_a_busy_fleet_comes_close_to_one_queue():
    shape = Shape(calls=5000, warm_up=3, round_trip=0.001)
    ours, limit = World(shape).run(), World(replace(shape, servers=1, workers=12), steady=False).run()
    assert ours.outcomes.keys() == {"ok"}
    assert ours.mean < 1.1 * limit.mean
    assert ours.p99_wait < 1.25 * limit.p99_wait


def test_an_overloaded_fleet_serves_more_calls_and_serves_them_quickly():
    shape = Shape(calls=4000, load=1.5, deadline=1, warm_up=6)
    ours, plain = World(shape).run(), World(shape, steady=False).run()
    assert ours.outcomes["ok"] > 1.4 * plain.outcomes["ok"]
    assert ours.mean < plain.mean / 5


@pytest.mark.parametrize(
    "change",
    [
        {"workers": 1},
        {"workers": 32},
        {"servers": 1},
        {"servers": 2},
        {"servers": 30},
        {"clients": 1},
        {"clients": 1, "spread": 0, "round_trip": 0.02},
        {"clients": 200},
        {"clients": 200, "untouched": 1},
        {"untouched": 5},
        {"cost": 0.002},
        {"cost": 5},
        {"slowness": 3},
        {"large": True, "round_trip": 0.02},
        {"round_trip": 0.1},
        {"deadline": 1},
    ],
    ids=str,
)
def test_no_shape_is_worse_than_round_robin(change):
    shape = replace(SHORT, **change)
    ours, plain = World(shape).run(), World(shape, steady=False).run()
    assert ours.outcomes["ok"] >= plain.outcomes["ok"]
    assert ours.mean <= 1.01 * plain.mean


def test_neither_kind_of_caller_starves_the_other():
    world = World(replace(SHORT, load=0.95, plain_clients=12))
    world.run()
    plain = World(world.shape, steady=False).run()
    for steady in (True, False):
        assert figures([call for call in world.calls if bool(call.client.nonce) is steady]).mean < plain.mean


@pytest.mark.parametrize(
    "worse", [{"round_trip": 0.02}, {"load": 1.3}, {"load": 1.5, "deadline": 1}], ids=str
)
def test_extra_traffic_shrinks_when_things_get_worse(worse):
    usual, strained = (World(replace(SHORT, calls=3000, **change)) for change in ({}, worse))
    usual.run()
    strained.run()
    assert strained.streams < 0.75 * usual.streams


def full_line():
    """One worker that is taken at time 0, after calls of 0.1 s."""
    line = Line(1, 1000, "server", map(str, itertools.count()).__next__)
    for _ in range(10):
        assert line.walk_in(-0.1)
        line.finish("", -0.1, 0)
    assert line.walk_in(0)
    return line


def add(line, **fields):
    line.add_call(call := Waiter(arrived=0, **fields), 0)
    return call


def test_losing_hasty_calls_sheds_none_that_has_more_time():
    line = full_line()
    reasons = [add(line, deadline=0.99).reason for _ in range(100)]
    assert reasons[:10] == [None] * 9 + ["deadline"]
    assert line.load(0).overloaded
    assert [add(line, deadline=limit).reason for limit in (1.4, 10, math.inf)] == ["overload", None, None]


def test_an_overload_ends_when_workers_have_had_time_to_spare():
    line = full_line()
    calls = [add(line, deadline=1) for _ in range(100)]
    for call in calls:
        line.leave(call, 0)
    line.finish("", 0, 0.1)
    assert [line.load(now).overloaded for now in (0.2, 3)] == [True, False]


def test_places_that_are_never_used_keep_no_call_from_a_worker():
    line = full_line()
    for number in range(500):
        line.add_place(Waiter(arrived=-1, share=1, caller=str(number)), 0)
    call = add(line, deadline=1)
    line.finish("", 0, 0.1)
    assert call.state is State.ADMITTED


def test_a_cheap_call_waits_unless_the_line_stands_still():
    line = Line(1, 1000, "server", str)
    for _ in range(10):
        line.walk_in(-0.001)
        line.finish("", -0.001, 0)
    line.walk_in(0)
    calls = [add(line, patience=0.004) for _ in range(20)]
    assert {call.state for call in calls} == {State.WAITING}
    line.look_at(calls[0], calls[0].due)
    assert calls[0].reason == "busy"


def test_a_line_of_cheap_calls_is_not_judged_by_the_cost_of_dear_ones():
    line = Line(1, 100, "name", str)
    for method, cost in [("cheap", 0.005)] * 3 + [("dear", 1)] * 4:
        assert line.walk_in(0)
        line.finish(method, -cost, 0)
    assert line.walk_in(0)
    cheap = [Waiter(arrived=0, deadline=2, method="cheap") for _ in range(40)]
    dear = [Waiter(arrived=0, deadline=3, method="dear") for _ in range(3)]
    for call in (*cheap, *dear):
        line.add_call(call, 0)
    assert {call.state for call in cheap} == {State.WAITING}
    assert [call.reason for call in dear] == [None, None, "deadline"]
