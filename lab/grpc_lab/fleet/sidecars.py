"""An Envoy sidecar for each of a fleet's callers.

They share a process, to spare the machine. Each has a listener, filters and a cluster of its own, and so sees
only its own caller's calls.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from grpc_lab.clients import envoy, envoy_config
from grpc_lab.clients.envoy_config import UNLIMITED, Config
from grpc_lab.fleet.callers import KEY_HEADER
from grpc_lab.fleet.shape import Shape

_BUFFER = 64 << 20  # a request that does not fit cannot be sent again


@dataclass(frozen=True, kw_only=True)
class Sidecar:
    cluster: Config = field(default_factory=lambda: {"lb_policy": "LEAST_REQUEST"})
    route: Config = field(default_factory=dict)
    filters: Sequence[Config] = ()

    def running(
        self, binary: str, shape: Shape, addresses: Sequence[str]
    ) -> AbstractContextManager[list[str]]:
        names = [f"caller{number}" for number in range(shape.callers)]
        limits = dict.fromkeys(("max_requests", "max_pending_requests", "max_retries"), UNLIMITED)
        settings = {"type": "STATIC", "circuit_breakers": {"thresholds": [limits]}, **self.cluster}
        listeners = [
            envoy_config.listener(
                name, [envoy_config.route({"prefix": "/"}, cluster=name, **self.route)], self.filters
            )
            | {"per_connection_buffer_limit_bytes": _BUFFER}
            for name in names
        ]
        clusters = [envoy_config.cluster(name, addresses, settings) for name in names]
        return envoy.listening(binary, envoy_config.bootstrap(listeners, clusters))


def retrying(retries: int, longest_pause: float) -> Sidecar:
    """For servers that refuse a call when they are full: try another, and then again after a pause."""
    pauses = {"base_interval": "0.001s", "max_interval": envoy_config.duration(max(0.001, longest_pause))}
    policy = {**envoy_config.ELSEWHERE, "retry_on": "resource-exhausted", "num_retries": retries}
    return Sidecar(route={"retry_policy": policy | {"retry_back_off": pauses}})


def adaptive(least: int) -> Sidecar:
    """The adaptive concurrency filter, with samples few enough for a sidecar that sees ten calls a second."""
    controller = {
        "concurrency_limit_params": {"concurrency_update_interval": "0.5s"},
        "min_rtt_calc_params": {"interval": "60s", "request_count": 10, "min_concurrency": least},
    }
    limiter = envoy_config.extension(
        "envoy.filters.http.adaptive_concurrency",
        "filters.http.adaptive_concurrency.v3.AdaptiveConcurrency",
        gradient_controller_config=controller,
    )
    return Sidecar(filters=[limiter])


def ring_hash(balance_factor: int | None = None) -> Sidecar:
    """With `balance_factor`, a backend that has that percentage of the mean load is passed over."""
    cluster: Config = {"lb_policy": "RING_HASH", "ring_hash_lb_config": {"minimum_ring_size": 4096}}
    if balance_factor:
        cluster["common_lb_config"] = {
            "consistent_hashing_lb_config": {"hash_balance_factor": balance_factor}
        }
    return Sidecar(cluster=cluster, route={"hash_policy": [{"header": {"header_name": KEY_HEADER}}]})
