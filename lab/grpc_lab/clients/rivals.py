"""The six clients of a comparison, each set up as well as it can be for a workload."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import urlsplit

from grpc_lab.clients import envoy, names
from grpc_lab.clients.client import Client, grpcio, pings, steady
from grpc_lab.workload import Workload
from grpc_steady import Hedge, Method, Policy

_SERVICE = "slow.v1.Slow"
# One try for all loads: long enough to leave a usual fast call alone, short enough to retry in time.
_GENERAL_TRY = 0.1
# How often the fitted peers ping and check health: far more often than most servers allow.
_QUICK_CHECK = 0.2

# Get is the read. Put, which is idempotent, plays the slow read of a mix.
HEDGED_READS = Policy(methods={f"{_SERVICE}/{name}": Method(hedge=Hedge()) for name in ("Get", "Put")})


def rivals(load: Workload, envoy_binary: str | None, policy: Policy) -> list[Client]:
    fitted = {"Get": _fitted_try(load.latency), "Put": _fitted_try(load.slow_latency)}
    binary = envoy_binary or "envoy"
    return [
        grpcio(),
        _tuned_grpcio(load, fitted),
        _envoy(names.ENVOY, binary, dict.fromkeys(fitted, _GENERAL_TRY), check_interval=1),
        _envoy(names.ENVOY_FITTED, binary, fitted, check_interval=_QUICK_CHECK),
        *steady(policy),
    ]


def _fitted_try(latency: float) -> float:
    """Just above what a healthy call takes: the best that someone who knew the load could choose."""
    return 1.2 * latency + 0.005


def _tuned_grpcio(load: Workload, tries: dict[str, float]) -> Client:
    outlier_detection = {
        # The shortest interval in which a backend still sees enough calls to be judged.
        "interval": f"{max(0.25, 6 * load.backends / load.rate):.3f}s",
        "baseEjectionTime": "10s",
        "maxEjectionPercent": 50,
        "failurePercentageEjection": {"threshold": 50, "minimumHosts": 2, "requestVolume": 3},
        "childPolicy": [{"round_robin": {}}],
    }
    retry = {
        "maxAttempts": 5,
        "initialBackoff": "0.002s",  # with 1 ms, half of the retries after a try are never sent
        "maxBackoff": "0.4s",
        "backoffMultiplier": 8,
        "retryableStatusCodes": ["UNAVAILABLE"],
    }
    config = {
        "loadBalancingConfig": [{"outlier_detection_experimental": outlier_detection}],
        "methodConfig": [
            {
                "name": [{"service": _SERVICE, "method": method}],
                "waitForReady": True,
                # This try cancels the attempt, where Envoy's only hedges it, so it needs more room.
                "retryPolicy": {**retry, "perAttemptRecvTimeout": f"{seconds + 0.005:.3f}s"},
            }
            for method, seconds in tries.items()
        ],
        "retryThrottling": {"maxTokens": max(100, round(load.rate)), "tokenRatio": 0.5},
    }
    options = [
        ("grpc.service_config", json.dumps(config)),
        ("grpc.experimental.enable_hedging", 1),  # turns on perAttemptRecvTimeout; grpcio has no hedging
        *pings(interval=_QUICK_CHECK, timeout=_QUICK_CHECK),
        ("grpc.dns_min_time_between_resolutions_ms", 100),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.min_reconnect_backoff_ms", 1000),
        ("grpc.max_reconnect_backoff_ms", 1000),
    ]
    return grpcio(names.TUNED, options)


def _envoy(name: str, binary: str, tries: dict[str, float], check_interval: float) -> Client:
    paths = {f"/{_SERVICE}/{method}": seconds for method, seconds in tries.items()}

    @contextmanager
    def sidecar(target: str) -> Iterator[str]:
        url = urlsplit(target)
        config = envoy.tuned_config(url.path.lstrip("/"), url.netloc, paths, check_interval)
        with envoy.running(binary, config) as address:
            yield address

    example = envoy.tuned_config("name:50051", "127.0.0.1:53", paths, check_interval)
    return replace(grpcio(name), settings=json.dumps(example["static_resources"], indent=1), sidecar=sidecar)
