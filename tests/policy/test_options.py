"""Options beat the defaults, and the policy beats them. One that has no effect is named in a warning."""

import copy
import dataclasses
import json
import pickle
from decimal import Decimal

import grpc
import pytest

import grpc_steady
from grpc_steady import Budget, Hedge, Keepalive, Method, Policy, Retry, SizeLimits, Throttle
from grpc_steady._policy.options import REPLAY_BYTES, connection_options, settle
from tests.conformance.configs import RETRY, config, for_all_methods

NEVER_MS = 2**31 - 1
ROUND_ROBIN = config(loadBalancingConfig=[{"round_robin": {}}])
HEALTH = {"healthCheckConfig": {"serviceName": "shop"}}
RING = {"ring_hash_experimental": {"requestHashHeader": "X-User"}}


def settled(*options, **fields):
    return settle(Policy(**fields), options).policy


def balancers(*entries, **top):
    return config(loadBalancingConfig=entries, **top)


SETTING = pytest.mark.parametrize(
    ("option", "fields"),
    [
        (("grpc.keepalive_time_ms", 10_000), {"keepalive": Keepalive(interval=10)}),
        (("grpc.keepalive_time_ms", NEVER_MS), {"keepalive": None}),
        (("grpc.keepalive_timeout_ms", 5000), {"keepalive": Keepalive(timeout=5)}),
        (("grpc.keepalive_permit_without_calls", True), {"keepalive": Keepalive(without_calls=True)}),
        (("grpc.client_idle_timeout_ms", 5000), {"idle_timeout": 5}),
        (("grpc.client_idle_timeout_ms", NEVER_MS), {"idle_timeout": None}),
        (("grpc.min_reconnect_backoff_ms", 30_000), {"connect_timeout": 30}),
        ((b"grpc.lb_policy_name", "round_robin"), {"balance": "round_robin"}),
        (("grpc.lb_policy_name", b"pick_first"), {"balance": "first"}),
        (ROUND_ROBIN, {"balance": "round_robin"}),
        ((ROUND_ROBIN[0], ROUND_ROBIN[1].encode()), {"balance": "round_robin"}),
        (
            config(loadBalancingPolicy="ROUND_ROBIN", **HEALTH),
            {"balance": "round_robin", "health_service": "shop"},
        ),
        (config(connectionScaling={"maxConnectionsPerSubchannel": 99}), {"max_connections_per_address": 10}),
        (
            config(retryThrottling={"maxTokens": 5000, "tokenRatio": 0.12345}),
            {"retry_budget": Throttle(max_tokens=5000, token_ratio=0.123)},
        ),
    ],
)


@SETTING
def test_an_option_beats_the_default(option, fields):
    settings = settle(None, [option])
    assert (settings.policy, settings.notes) == (Policy(**fields), ())


@SETTING
def test_the_policy_beats_an_option_even_with_the_default_value(option, fields):
    assert settled(option, **{name: getattr(Policy(), name) for name in fields}) == Policy()


@pytest.mark.parametrize(
    "duplicate",
    [lambda policy: pickle.loads(pickle.dumps(policy)), copy.deepcopy, copy.replace, dataclasses.replace],
)
def test_a_copy_of_a_policy_beats_the_same_options(duplicate):
    options = [ROUND_ROBIN, ("grpc.client_idle_timeout_ms", 5000)]
    assert settle(duplicate(Policy(balance="fastest")), options).policy == Policy(idle_timeout=5)
    assert settle(dataclasses.replace(Policy(), idle_timeout=7), options).policy.idle_timeout == 7


def test_a_wide_pattern_of_the_policy_beats_an_exact_name_of_the_config():
    entry = {"name": [{"service": "a.B", "method": "C"}], "retryPolicy": RETRY, "timeout": "3s"}
    policy = settled(config(methodConfig=[entry]), methods={"*": Method(retry=None)})
    for twin in (policy, pickle.loads(pickle.dumps(policy)), dataclasses.replace(policy)):
        assert (twin.for_method("a.B/C").retry, twin.for_method("a.B/C").max_timeout) == (None, 3)


def test_the_policy_beats_the_option_that_turns_retries_off():
    policy = settled(("grpc.enable_retries", 0), methods={"a.B/C": Method(retry=Retry())})
    assert (policy.for_method("a.B/C").retry, policy.for_method("a.B/D").retry) == (Retry(), None)


def test_the_policy_can_call_a_hedged_method_a_write():
    option = for_all_methods(hedgingPolicy={"maxAttempts": 2, "nonFatalStatusCodes": [14]})
    assert settled(option).for_method("a.B/C").hedge == Hedge(delay=0, non_fatal_codes=["UNAVAILABLE"])
    assert settled(option, methods={"*": Method(idempotent=False)}).for_method("a.B/C").hedge is None


def test_the_policy_beats_size_limits_and_scaling():
    option = config(
        methodConfig=[{"name": [{"service": "a.B"}], "maxRequestMessageBytes": 1}],
        connectionScaling={"maxConnectionsPerSubchannel": 1},
    )
    policy = settled(option, size_limits={"*": SizeLimits(request=9)}, connections_per_address=4)
    assert (policy.size_limits, policy.max_connections_per_address) == ({"*": SizeLimits(request=9)}, 4)


def test_only_a_budget_that_was_asked_for_caps_a_configs_retries():
    option = for_all_methods(retryPolicy=RETRY)
    for fields, budgeted in ({}, False), ({"retry_budget": Budget()}, True):
        for policy in settled(option, **fields), Policy.from_service_config(option[1], **fields):
            assert policy.for_method("a.B/C").retry.budgeted is budgeted


def test_a_service_configs_balancer_beats_the_option():
    assert settled(("grpc.lb_policy_name", "pick_first"), ROUND_ROBIN).balance == "round_robin"


def test_a_ring_hash_is_affinity_for_every_method():
    option = balancers({"unheard_of": {}}, RING, methodConfig=[{"name": [{"service": "a.B"}]}])
    for policy in settled(option), Policy.from_service_config(option[1]):
        assert policy.for_method("a.B/C").affinity == policy.for_method("x.Y/Z").affinity == "x-user"


@pytest.mark.parametrize(
    ("text", "seconds"), [("1.5s", 1.5), (" 2 s", 2), ("0.0019s", 0.001), ("0.0001s", None)]
)
def test_a_timeout_counts_whole_milliseconds(text, seconds):
    assert settled(for_all_methods(timeout=text)).for_method("a.B/C").max_timeout == seconds


def test_a_per_attempt_timeout_needs_grpcios_switch():
    option = for_all_methods(retryPolicy=RETRY | {"perAttemptRecvTimeout": "2s"})
    assert settled(option).for_method("a.B/C").attempt_timeout is None
    assert settled(option, ("grpc.experimental.enable_hedging", 1)).for_method("a.B/C").attempt_timeout == 2


def test_a_short_connect_timeout_is_only_a_minimum():
    assert settled(("grpc.min_reconnect_backoff_ms", 100)) == Policy()


def test_pings_are_as_rare_and_as_patient_as_on_grpcio_unless_the_policy_speaks():
    def pings(policy, *options):
        given = connection_options(settle(policy, options), nonce="0", ping_interval=10)
        first = dict(reversed(given))
        return first["grpc.http2.max_pings_without_data"], first["grpc.http2.ping_timeout_ms"]

    library = ("grpc.keepalive_time_ms", 10_000), ("grpc.keepalive_timeout_ms", 5000)
    assert pings(None, *library) == (2, 60_000)
    assert pings(None, *library, ("grpc.http2.ping_timeout_ms", 7)) == (2, 7)
    own = Policy(keepalive=Keepalive(timeout=3))
    assert pings(own, *library, ("grpc.http2.ping_timeout_ms", 7)) == (0, 3000)


def test_a_configs_writes_are_kept_for_a_retry_as_far_as_on_grpcio():
    option = for_all_methods(retryPolicy=RETRY)
    assert settle(None, [option]).retry_buffer_size == 256 * 1024
    assert settle(Policy.from_service_config(option[1]), []).retry_buffer_size == 256 * 1024
    assert settle(None, [option, ("grpc.per_rpc_retry_buffer_size", -1)]).retry_buffer_size == 0
    own = Policy(methods={"*": Method(retry=Retry(non_idempotent=True))})
    assert settle(own, []).retry_buffer_size == REPLAY_BYTES


@pytest.mark.parametrize(
    ("option", "named", "fields"),
    [
        (("grpc.max_receive_message_length", 1e8), None, {}),
        (("grpc.max_receive_message_length", Decimal(1)), None, {}),
        (("grpc.max_receive_message_length", "100"), None, {}),
        (("grpc.keepalive_time_ms", "often"), None, {}),
        (("grpc.keepalive_time_ms", -1), None, {"keepalive": Keepalive(interval=0.001)}),
        (("grpc.keepalive_timeout_ms", 20), None, {"keepalive": Keepalive(timeout=1)}),
        (("grpc.enable_retries", "false"), None, {}),
        (("grpc.default_authority", 1), None, {}),
        (("grpc.lb_policy_name", "least_request"), None, {}),
        (("grpc.use_local_subchannel_pool", 0), None, {}),
        (("grpc.dns_min_time_between_resolutions_ms", 1000), None, {}),
        (config(method_config=[]), "method_config", {}),
        (config(**{"\x1b[2J": 1}), r"\x1b[2J", {}),
        (config(methodConfig=[{"name": [], "timeout": "1s"}]), "methodConfig[0].name", {}),
        (config(methodConfig=[{"name": [{"service": "a.B", "method": "*"}]}]), "a.B/*", {}),
        (for_all_methods(hedgingPolicy={"maxAttempts": 1}), "hedgingPolicy", {"methods": {"*": Method()}}),
        (config(**HEALTH), "healthCheckConfig", {}),
        (balancers({"pick_first": {}}, **HEALTH), "healthCheckConfig", {"balance": "first"}),
        (balancers({"weighted_round_robin": {}}, {"pick_first": {}}), "weighted_round_robin", {}),
        (balancers({"ring_hash_experimental": {}}), "ring_hash_experimental", {}),
        (
            balancers({"outlier_detection_experimental": {"childPolicy": [{"round_robin": {}}]}}),
            "outlier_detection_experimental",
            {"balance": "round_robin"},
        ),
        (
            config(retryThrottling={"maxTokens": 10, "tokenRatio": 1}),
            "tokenRatio",
            {"retry_budget": Throttle(max_tokens=10, token_ratio=0.001)},
        ),
    ],
)
def test_what_does_not_do_as_it_says_is_named_in_one_warning(caplog, request, option, named, fields):
    target = f"host{abs(hash(request.node.name))}:1"
    for _ in range(2):
        with grpc_steady.insecure_channel(target, [option]) as channel:
            assert channel.snapshot().policy == Policy(**fields)
    [warning] = caplog.records
    assert warning.levelname == "WARNING"
    assert (named or option[0]) in warning.getMessage()


def test_warnings_are_bounded_and_never_show_a_value(caplog):
    options = [("grpc.http_proxy", f"http://me:{word}@proxy") for word in ("one", "secret")]
    grpc_steady.insecure_channel("bounded:1", [*options, config(**{str(n): n for n in range(500)})]).close()
    assert len(caplog.records) == 21
    assert "grpc.http_proxy" in caplog.text
    assert "secret" not in caplog.text


@pytest.mark.parametrize("library", ["sync", "aio"])
@pytest.mark.parametrize(
    "options",
    [
        {"grpc.enable_retries": 0},
        ("grpc.default_authority", "orders"),
        [("a", 1, 2)],
        [1],
        [(1, 1)],
        [("grpc.max_receive_message_length", None)],
        [("grpc.max_receive_message_length", 2**40)],
        [("grpc.service_config", {"methodConfig": []})],
    ],
    ids=str,
)
async def test_malformed_options_raise_what_they_do_on_grpcio(library, options):
    raised = []
    for module in (grpc, grpc_steady):
        with pytest.raises((TypeError, ValueError, OverflowError)) as caught:
            (module.aio if library == "aio" else module).insecure_channel("orders:1", options)
        raised.append(caught.type)
    assert raised[0] is raised[1]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("{", "not JSON"),
        (json.dumps({"retryThrottling": {"maxTokens": 10}}), "retryThrottling.tokenRatio"),
        (json.dumps({"ignored": 1, "retryThrottling": {"maxTokens": 10}}), "retryThrottling.tokenRatio"),
        (for_all_methods(timeout="500ms")[1], "durations only in seconds"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(" " * 5_000_000, "limit", id="large"),
    ],
)
def test_a_config_that_grpcio_rejects_raises_at_once(text, named):
    with pytest.raises(ValueError, match=r"grpc\.service_config") as caught:
        settled(("grpc.service_config", text))
    assert named in str(caught.value)
