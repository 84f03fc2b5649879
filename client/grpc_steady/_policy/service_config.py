"""Turns a standard gRPC service config into policy settings, with the meaning that gRFC A6 gives it."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from grpc_steady._policy import checks
from grpc_steady._policy.json_fields import Fields, load
from grpc_steady._policy.method import (
    DEFAULTS,
    MAX_MULTIPLIER,
    MIN_MULTIPLIER,
    Hedge,
    Method,
    Retry,
    check_pattern,
    under_budget,
)
from grpc_steady._policy.values import (
    MAX_CONNECTIONS_PER_ADDRESS,
    Balance,
    Budget,
    SizeLimits,
    Throttle,
)

BALANCERS: dict[str, Balance] = {"pick_first": "first", "round_robin": "round_robin"}
RING_HASH = "ring_hash_experimental"

STANDARD_MAX_ATTEMPTS = 5  # gRFC A6
SIZES = {"maxRequestMessageBytes": "request", "maxResponseMessageBytes": "response"}
TOP_LEVEL_KEYS = (
    "methodConfig",
    "retryThrottling",
    "loadBalancingConfig",
    "loadBalancingPolicy",
    "healthCheckConfig",
    "connectionScaling",
)
ENTRY_KEYS = ("name", "timeout", "waitForReady", "retryPolicy", "hedgingPolicy", *SIZES)
RETRY_KEYS = (
    "maxAttempts",
    "initialBackoff",
    "maxBackoff",
    "backoffMultiplier",
    "retryableStatusCodes",
    "perAttemptRecvTimeout",
)
HEDGING_KEYS = ("maxAttempts", "hedgingDelay", "nonFatalStatusCodes")
# Affinity needs no ring, so it has the even spread that the sizes are there to buy.
RING_KEYS = ("requestHashHeader", "minRingSize", "maxRingSize")


def read[Policy](
    make: Callable[..., Policy], own: dict[str, Any], config: str | bytes | Mapping[str, Any]
) -> Policy:
    """The policy that has the fields in `own` and those that `config` sets. They must not contradict."""
    try:
        top = Fields("", load(config), *TOP_LEVEL_KEYS)
        fields = dict(_channel_settings(top))
        methods, sizes = _method_configs(top) if "methodConfig" in top else ({}, {})
        for_all = {"affinity": fields.pop("affinity")} if "affinity" in fields else {}
        fields |= policy_fields(methods, sizes, for_all)
        patterns = fields.pop("methods", {})
        if isinstance(own.get("retry_budget"), Budget):
            patterns = under_budget(patterns)
        patterns = dict(patterns)
        for pattern, method in own.get("methods", {}).items():
            given = patterns.get(pattern, method).given()
            patterns[pattern] = Method(**_joined(given, method.given(), f"Method.{{}} for {pattern!r}"))
        fields = _joined(fields, own, "Policy.{}")
        if patterns:
            fields["methods"] = patterns
        return make(**fields)
    except (TypeError, ValueError) as error:
        raise ValueError(f"invalid service config: {error}") from None


def _joined(configured: dict[str, Any], own: dict[str, Any], field: str) -> dict[str, Any]:
    for name in configured.keys() & own.keys():
        if configured[name] != own[name]:
            raise ValueError(f"it contradicts {field.format(name)}: keep one of them")
    return configured | own


def _balancer(field: str, name: str) -> Balance:
    if name.lower() not in BALANCERS:
        raise ValueError(
            f"{field} must name {' or '.join(BALANCERS)}, not {name!r:.80}; "
            "leave it out to balance by latency and load"
        )
    return BALANCERS[name.lower()]


def _channel_settings(top: Fields) -> Iterator[tuple[str, Any]]:
    if "loadBalancingConfig" in top:
        yield from _load_balancing(top)
    elif "loadBalancingPolicy" in top:
        yield "balance", _balancer("loadBalancingPolicy", top.text("loadBalancingPolicy"))
    if "retryThrottling" in top:
        fields = top.child("retryThrottling", "maxTokens", "tokenRatio")
        tokens = checks.number(fields.path("maxTokens"), fields.number("maxTokens"), least=0.001, most=1000)
        ratio = checks.number(fields.path("tokenRatio"), fields.number("tokenRatio"), least=0.001)
        yield "retry_budget", Throttle(max_tokens=tokens, token_ratio=ratio)
    if "healthCheckConfig" in top:
        fields = top.child("healthCheckConfig", "serviceName")
        if "serviceName" in fields:
            yield "health_service", fields.text("serviceName")
    if "connectionScaling" in top:
        name = "maxConnectionsPerSubchannel"
        fields = top.child("connectionScaling", name)
        most = checks.count(fields.path(name), fields.number(name), most=MAX_CONNECTIONS_PER_ADDRESS)
        yield "max_connections_per_address", most


def _load_balancing(top: Fields) -> Iterator[tuple[str, Any]]:
    offered = []
    for path, entry in top.items("loadBalancingConfig"):
        if not isinstance(entry, Mapping) or len(entry) != 1:
            raise ValueError(f'{path} must have one key, like {{"round_robin": {{}}}}')
        offered += [(path, str(name), settings) for name, settings in entry.items()]
    if not offered:
        raise ValueError("loadBalancingConfig is empty")
    # The first entry that a client supports is the one that counts.
    supported = (entry for entry in offered if entry[1].lower() in (*BALANCERS, RING_HASH))
    path, name, settings = next(supported, offered[0])
    if name.lower() == RING_HASH:
        ring, key = Fields(f"{path}.{name}", settings, *RING_KEYS), "requestHashHeader"
        yield "affinity", checks.metadata_name(ring.path(key), ring[key])
        return
    balance = _balancer(path, name)
    yield "balance", balance
    fields = Fields(f"{path}.{name}", settings, *(["shuffleAddressList"] if balance == "first" else []))
    if "shuffleAddressList" in fields:
        checks.instance(fields.path("shuffleAddressList"), fields["shuffleAddressList"], bool)
        yield "shuffle_addresses", fields["shuffleAddressList"]


def _method_configs(top: Fields) -> tuple[dict[str, dict[str, Any]], dict[str, SizeLimits]]:
    stated: dict[str, dict[str, Any]] = {}
    sizes = {}
    for path, value in top.items("methodConfig"):
        entry = Fields(path, value, *ENTRY_KEYS)
        settings = _method_settings(entry)
        limits = {
            side: checks.count(entry.path(name), entry.number(name), least=0, most=2**32 - 1)
            for name, side in SIZES.items()
            if name in entry
        }
        for pattern in _patterns(entry):
            if pattern in stated:
                raise ValueError(f"{path}.name repeats {pattern!r}")
            stated[pattern], sizes[pattern] = settings, SizeLimits(**limits)
    return stated, sizes


def policy_fields(
    stated: dict[str, dict[str, Any]], sizes: dict[str, SizeLimits], for_all: dict[str, Any]
) -> dict[str, Any]:
    """Only one entry applies to a method, whereas patterns merge: undo what a wider entry would pass on."""
    defaults = DEFAULTS.given()
    methods = {"*": for_all} if for_all else {}
    for pattern, settings in stated.items():
        wider = stated.get("*", {}) | stated.get(pattern.partition("/")[0] + "/*", {})
        methods[pattern] = {name: defaults[name] for name in wider} | settings | methods.get(pattern, {})
    fields: dict[str, Any] = {}
    if methods:
        fields["methods"] = {pattern: Method(**given) for pattern, given in methods.items()}
    if any(limits != SizeLimits() for limits in sizes.values()):
        fields["size_limits"] = sizes
    return fields


def _patterns(entry: Fields) -> Iterator[str]:
    if not entry.items("name"):
        raise ValueError(f"{entry.path('name')} is empty and matches nothing: use [{{}}] for all methods")
    for path, value in entry.items("name"):
        name = Fields(path, value, "service", "method")
        yield name_pattern(path, name.text("service"), name.text("method"))


def name_pattern(path: str, service: str, method: str) -> str:
    if method and not service:
        raise ValueError(f"{path} has a method but no service")
    if "*" in service + method:
        raise ValueError(f"{path} cannot hold *: leave a field out to match everything")
    return check_pattern(path, f"/{service}/{method or '*'}") if service else "*"


def _method_settings(entry: Fields) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if "timeout" in entry:
        settings.update(max_timeout=_timeout(entry))
    if "waitForReady" in entry:
        checks.instance(entry.path("waitForReady"), entry["waitForReady"], bool)
        settings.update(wait_for_ready=entry["waitForReady"])
    if "retryPolicy" in entry and "hedgingPolicy" in entry:
        raise ValueError(f"{entry.path('retryPolicy')} and hedgingPolicy exclude each other")
    if "retryPolicy" in entry:
        settings.update(_retry_policy(entry))
    if "hedgingPolicy" in entry:
        settings.update(hedging_policy(entry.child("hedgingPolicy", *HEDGING_KEYS)))
    return settings


def _timeout(entry: Fields) -> float | None:
    # grpcio reads zero as none.
    timeout = entry.duration("timeout")
    return checks.duration(entry.path("timeout"), timeout) if timeout else None


def _retry_policy(entry: Fields) -> dict[str, Any]:
    codes, multiplier, per_attempt = "retryableStatusCodes", "backoffMultiplier", "perAttemptRecvTimeout"
    fields = entry.child("retryPolicy", *RETRY_KEYS)
    retry = Retry(
        max_attempts=_max_attempts(fields),
        codes=checks.status_codes(fields.path(codes), fields[codes]),
        initial_backoff=_positive_duration(fields, "initialBackoff"),
        max_backoff=_positive_duration(fields, "maxBackoff"),
        multiplier=checks.number(
            fields.path(multiplier), fields.number(multiplier), least=MIN_MULTIPLIER, most=MAX_MULTIPLIER
        ),
        non_idempotent=True,
        budgeted=False,
    )
    if per_attempt in fields:
        return {"retry": retry, "attempt_timeout": _positive_duration(fields, per_attempt)}
    if not retry.codes:
        raise ValueError(f"{fields.path(codes)} is empty")
    return {"retry": retry}


def hedging_policy(fields: Fields) -> dict[str, Any]:
    codes = "nonFatalStatusCodes"
    hedge = Hedge(
        max_attempts=_max_attempts(fields),
        delay=fields.duration("hedgingDelay") if "hedgingDelay" in fields else 0,
        non_fatal_codes=checks.status_codes(fields.path(codes), fields[codes]) if codes in fields else (),
    )
    return {"idempotent": True, "hedge": hedge, "retry": None}


def _max_attempts(fields: Fields) -> int:
    return min(
        checks.count(fields.path("maxAttempts"), fields.number("maxAttempts"), least=2),
        STANDARD_MAX_ATTEMPTS,
    )


def _positive_duration(fields: Fields, name: str) -> float:
    return checks.duration(fields.path(name), fields.duration(name), least=1e-9)
