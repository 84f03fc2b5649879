"""What must hold through any sequence of faults, DNS changes, cancels and closes."""

from grpc import StatusCode
from hypothesis import example, given, settings
from hypothesis import strategies as st

from grpc_steady import Endpoint, Hedge, Method, Policy, events
from grpc_steady._policy.options import settle
from grpc_steady._resolver.refresh import EARLY_BURST, EARLY_INTERVAL
from tests.simulation.world import World, after

BACKENDS = 4
REFRESHES = [1, 10]
MODES = ["up", "failing", "frozen", "draining", "vanishing", "down"]
backend = st.integers(0, BACKENDS - 1)

policies = st.builds(
    Policy,
    balance=st.sampled_from(["fastest", "round_robin", "first"]),
    connection_lifetime=st.sampled_from([0.5, 300, None]),
    idle_timeout=st.sampled_from([1, 100]),
    dns_refresh=st.sampled_from(REFRESHES),
    connections_per_address=st.integers(1, 2),
    max_addresses=st.sampled_from([2, 32]),
    heartbeat=st.booleans(),
    max_calls=st.sampled_from([None, 3, "adaptive"]),
    zone=st.sampled_from([None, "here"]),
    methods=st.fixed_dictionaries(
        {
            "*": st.builds(
                Method, attempt_timeout=st.sampled_from([None, 0.1]), affinity=st.sampled_from([None, bytes])
            ),
            "*/Count": st.just(Method(resume=after)),
            "*/Read": st.builds(
                Method,
                idempotent=st.just(True),
                hedge=st.sampled_from([None, Hedge(), Hedge(delay=0.002, max_attempts=3)]),
            ),
        }
    ),
)
steps = st.lists(
    st.one_of(
        st.tuples(st.just("load"), st.sampled_from([5, 100, 2000]), st.sampled_from([0.003, 0.3, 5])),
        st.tuples(st.just("become"), backend, st.sampled_from(MODES)),
        st.tuples(st.just("latency"), backend, st.sampled_from([0.001, 0.08, 2])),
        st.tuples(st.just("goaway"), backend),
        st.tuples(st.just("list"), st.sets(backend)),
        st.tuples(st.just("wait"), st.sampled_from([0.001, 0.05, 1.5, 30])),
        st.tuples(st.just("patient call")),
        st.tuples(st.just("cancel")),
        st.tuples(st.just("stream")),
        st.tuples(st.just("block"), st.sampled_from(["Read", "Write"])),
        st.tuples(st.just("reconfigure"), policies),
    ),
    min_size=5,
    max_size=25,
)


def play(world, steps, *, reconfiguring=True):
    world.backends[0].endpoint = Endpoint(world.backends[0].address, zone="here")
    for step in steps:
        match step:
            case "load", rate, timeout:
                world.load(rate, 20, ("Read", "Write"), timeout)
            case "become", index, mode:
                world.backends[index].become(mode)
            case "latency", index, seconds:
                world.backends[index].latency = seconds
            case "goaway", index:
                world.backends[index].go_away()
            case "list", indexes:
                world.listed = [world.backends[index] for index in sorted(indexes)]
            case "wait", seconds:
                world.run(seconds)
            case ("patient call",):
                world.call("Write", 5, wait_for_ready=True)
            case ("stream",):
                world.call("Count", 5, kind="unary_stream", request=b"0-20")
            case "block", method:
                runs, took = world.block(method, 0.3)
                assert runs <= 1 or method == "Read"
                assert took < 0.303
            case "reconfigure", policy if reconfiguring:
                world.core.reconfigure(settle(policy, None))
            case ("cancel",):
                for call in world.calls[-10::2]:
                    call.cancel()


def assert_calls_kept_their_promises(world):
    for call in world.calls:
        assert call.ended is not None
        assert call.ended <= call.deadline + 1e-6
        assert call.route.idempotent or call.runs <= 1
        if call.route.resume:
            assert call.received == list(range(20 if call.code is StatusCode.OK else len(call.received)))
    ends = world.seen(events.CallEnd)
    assert len(ends) == len({event.call for event in ends}) == len(world.calls) + world.blocking_calls
    assert len(world.seen(events.Attempt)) == sum(event.attempts for event in ends)


def assert_budgets_held(world, policy):
    calls = len(world.calls) + world.blocking_calls
    paid = [event for event in world.seen(events.Retrying) if event.reason == "backoff"]
    assert len(paid) <= policy.retry_budget.burst + policy.retry_budget.ratio * calls
    hedges = sum(event.kind == "hedge" for event in world.seen(events.Attempt))
    free = world.hedges_off_silence
    assert hedges - free <= policy.hedge_budget.burst + policy.hedge_budget.ratio * calls
    for first, start in enumerate(world.lookups):
        within = sum(moment < start + 5 for moment in world.lookups[first : first + 50])
        assert within <= EARLY_BURST + 5 / EARLY_INTERVAL + 5 / (0.8 * min(REFRESHES)) + 1


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(policies, steps, st.booleans(), st.integers(0, 99))
@example(
    Policy(methods={"*/Read": Method(idempotent=True)}),
    [*(("become", index, "failing") for index in range(BACKENDS)), *[("load", 100, 5)] * 5],
    False,
    0,
)
def test_promises_hold_and_nothing_is_left_over(policy, steps, close_early, seed):
    world = World(policy, BACKENDS, seed=seed)
    play(world, steps)
    if not close_early:
        world.run(6)
        assert all(connection.open_calls == 0 for connection in world.core.snapshot().connections)
        assert world.core.gate.open == len(world.core.gate.line) == 0
        assert all(each.ended_for in ("draining", "goaway") for each in world.core.balancer.pool.retired)
    world.core.close()
    world.run(3)

    assert_calls_kept_their_promises(world)
    assert_budgets_held(world, policy)
    assert not world.core.calls
    assert not world.core.waiting
    assert all(channel.closed for channel in world.channels)
    assert not world.has_timers


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(steps, st.integers(0, 99))
def test_every_backend_gets_its_share_back_once_all_is_well(steps, seed):
    world = World(Policy(methods={"*/Read": Method(idempotent=True, hedge=Hedge())}), BACKENDS, seed=seed)
    play(world, steps, reconfiguring=False)
    world.listed = list(world.backends)
    for member in world.backends:
        member.latency = 0.005
        member.become("up")
    world.load(40, 900, ("Read", "Write"))

    shares = world.shares(lambda: world.load(40, 200, ("Read", "Write")))
    world.run(1)

    assert all(abs(share * BACKENDS - 1) < 0.15 for share in shares)
    assert {call.code for call in world.calls[-200:]} == {StatusCode.OK}


def test_an_unused_channel_comes_to_rest_and_wakes_up():
    world = World(Policy())
    world.call()
    world.run(3600)
    assert all(channel.closed for channel in world.channels)
    assert not world.has_timers

    world.listed = world.backends[2:]
    call = world.call()
    world.run(1)
    assert call.code is StatusCode.OK
    assert [channel.backend for channel in world.channels if not channel.closed] == world.listed
