"""A service config is read as people save it, and each mistake is reported with its path."""

import codecs
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grpc_steady import Hedge, Method, Policy, Retry, Throttle

SHIPPED = (Path(__file__).parents[2] / "client/service_config.json").read_text()
RETRY = {
    "maxAttempts": 3,
    "initialBackoff": "0.5s",
    "maxBackoff": "2s",
    "backoffMultiplier": 1.5,
    "retryableStatusCodes": ["UNAVAILABLE"],
}


def entry(**fields):
    return {"methodConfig": [{"name": [{}]} | fields]}


def retrying(**fields):
    return entry(retryPolicy=RETRY | fields)


def test_the_shipped_config():
    policy = Policy.from_service_config(SHIPPED, dns_refresh=1)
    assert (policy.balance, policy.dns_refresh) == ("round_robin", 1)
    assert policy.retry_budget == Throttle(max_tokens=10, token_ratio=0.5)
    assert policy.for_method("slow.v1.Slow/Put").retry.initial_backoff == 0.2
    assert not policy.for_method("slow.v1.Slow/Post").retry.non_idempotent


SAVED = {
    "dict": json.loads(SHIPPED),
    "bytes": SHIPPED.encode(),
    "CRLF": SHIPPED.replace("\n", "\r\n"),
    "BOM in text": "\ufeff" + SHIPPED,
    "BOM in bytes": codecs.BOM_UTF8 + SHIPPED.encode(),
    "UTF-16": SHIPPED.encode("utf-16"),
}


@pytest.mark.parametrize("form", SAVED)
def test_it_means_the_same_however_it_was_saved(form):
    assert Policy.from_service_config(SAVED[form]) == Policy.from_service_config(SHIPPED)


@pytest.mark.parametrize(
    "config",
    [
        retrying(initialBackoff="500ms"),
        retrying(initialBackoff="0.500000000S"),
        retrying(maxAttempts="3", backoffMultiplier="1.5"),
        retrying(maxAttempts=3.0),
        retrying(retryableStatusCodes=["unavailable"]),
        retrying(retryableStatusCodes=[14]),
        retrying() | {"retryThrottling": None},
        {"method_config": [{"Name": [{"service": "", "method": ""}], "retry_policy": RETRY}]},
    ],
)
def test_spellings_of_one_retry_policy(config):
    expected = Retry(
        max_attempts=3,
        initial_backoff=0.5,
        max_backoff=2,
        multiplier=1.5,
        non_idempotent=True,
        budgeted=False,
    )
    assert Policy.from_service_config(json.dumps(config)) == Policy(methods={"*": Method(retry=expected)})


def test_a_hedging_policy_takes_the_place_of_retries():
    config = entry(hedgingPolicy={"maxAttempts": 9, "nonFatalStatusCodes": ["ABORTED"]})
    method = Policy.from_service_config(config).for_method("a.B/C")
    assert (method.retry, method.hedge) == (None, Hedge(delay=0, max_attempts=5, non_fatal_codes=["ABORTED"]))


WIDE_TO_NARROW = [{}, {"service": "a.B"}, {"service": "a.B", "method": "C"}]
SETTINGS = st.sampled_from(
    [
        {},
        {"timeout": "1s"},
        {"waitForReady": True},
        {"retryPolicy": RETRY | {"perAttemptRecvTimeout": "1s"}},
        {"hedgingPolicy": {"maxAttempts": 2}},
    ]
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.integers(0, 2), SETTINGS, min_size=1))
def test_one_entry_applies_as_if_it_stood_alone(entries):
    config = {"methodConfig": [{"name": [WIDE_TO_NARROW[rank]]} | each for rank, each in entries.items()]}
    whole, alone = map(Policy.from_service_config, (config, entry(**entries[max(entries)])))
    assert whole.for_method("a.B/C") == alone.for_method("a.B/C")


def test_an_entry_without_a_timeout_gives_its_streams_none():
    config = {"methodConfig": [{"name": [{}], "timeout": "5s"}, {"name": [{"service": "a.B"}]}]}
    method = Policy.from_service_config(config).for_method("a.B/Watch", streaming=True)
    assert (method.default_timeout, method.max_timeout) == (None, None)


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ("", "not JSON"),
        ('{"methodConfig": [],}', "line 1 column"),
        (b"\xff{}", "not JSON"),
        ("[]", "top level"),
        ('{"methodConfig": [], "methodConfig": []}', "twice"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(" " * 5_000_000, "limit", id="large"),
        ({"methodConfigs": []}, "did you mean methodConfig?"),
        ({"methodConfig": {}}, "methodConfig must be a list"),
        ({"methodConfig": [{"timeout": "1s"}]}, "methodConfig[0].name is required"),
        (entry(name=[]), "methodConfig[0].name is empty"),
        (entry(name={"service": "a.B"}), "methodConfig[0].name must be a list"),
        (entry(name=[{"method": "C"}]), "methodConfig[0].name[0]"),
        (entry(name=[{"service": "a.B", "method": "*"}]), "methodConfig[0].name[0]"),
        (entry(name=[{"service": "a.B/C"}]), "methodConfig[0].name[0]"),
        (entry(name=[{}, {}]), "methodConfig[0].name repeats"),
        (entry(timeout=5), "methodConfig[0].timeout"),
        (entry(timeout="5"), "methodConfig[0].timeout"),
        (entry(timeout="-1s"), "methodConfig[0].timeout"),
        (entry(timeout="5 parsecs"), "methodConfig[0].timeout"),
        (entry(timeout="0.0001s"), "methodConfig[0].timeout"),
        (entry(waitForReady="yes"), "methodConfig[0].waitForReady"),
        (entry(maxRequestMessageBytes=-1), "methodConfig[0].maxRequestMessageBytes"),
        (entry(retryPolicy={"maxAttempts": 2}), "is required"),
        (entry(retryPolicy=RETRY, hedgingPolicy={"maxAttempts": 2}), "hedgingPolicy"),
        (entry(hedgingPolicy={"maxAttempts": 1}), "hedgingPolicy.maxAttempts"),
        (retrying(maxAtempts=3), "did you mean maxAttempts?"),
        (retrying(max_attempts=3), "retryPolicy.maxAttempts is given twice"),
        (retrying(maxAttempts=1), "retryPolicy.maxAttempts"),
        (retrying(maxAttempts=2.5), "retryPolicy.maxAttempts"),
        (retrying(initialBackoff="0s"), "retryPolicy.initialBackoff"),
        (retrying(backoffMultiplier=float("nan")), "retryPolicy.backoffMultiplier"),
        (retrying(retryableStatusCodes=[]), "retryPolicy.retryableStatusCodes"),
        (retrying(retryableStatusCodes=["DOWN"]), "retryPolicy.retryableStatusCodes"),
        ({"retryThrottling": {"maxTokens": 0, "tokenRatio": 1}}, "retryThrottling.maxTokens"),
        ({"retryThrottling": {"maxTokens": 10}}, "retryThrottling.tokenRatio"),
        ({"loadBalancingConfig": [{"ring_hash": {}}]}, "loadBalancingConfig[0]"),
        ({"loadBalancingConfig": ["round_robin"]}, "loadBalancingConfig[0]"),
        ({"loadBalancingPolicy": "grpclb"}, "loadBalancingPolicy"),
        ({"healthCheckConfig": {"serviceName": 1}}, "healthCheckConfig.serviceName"),
        ({"connectionScaling": {"maxConnectionsPerSubchannel": 1000}}, "maxConnectionsPerSubchannel"),
    ],
)
def test_a_mistake_fails_at_once_and_names_its_place(config, named):
    with pytest.raises(ValueError, match="invalid service config") as caught:
        Policy.from_service_config(config)
    assert named in str(caught.value)


def test_a_config_cannot_contradict_the_fields_beside_it():
    with pytest.raises(ValueError, match=r"Method\.retry"):
        Policy.from_service_config(retrying(), methods={"*": Method(retry=None)})


def leaves(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(child, (*path, key))


JUNK = st.sampled_from([True, -1, 0, 1.5, 1e300, 10**30, "", "x", "\x1b", "1s", [], [[]], [{}], {}, {"": {}}])


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(leaves(json.loads(SHIPPED)))[1:]), JUNK)
def test_junk_anywhere_is_accepted_or_refused_by_the_name_of_its_field(path, junk):
    parent = config = json.loads(SHIPPED)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = junk
    try:
        outcome = isinstance(Policy.from_service_config(config), Policy)
    except ValueError as error:
        outcome = path[0] in str(error) and str(error).isprintable()
    assert outcome
