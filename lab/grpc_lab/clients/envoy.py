"""Configures and runs an Envoy sidecar on loopback."""

import json
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from grpc_lab.clients.envoy_config import (
    ELSEWHERE,
    UNLIMITED,
    Config,
    address,
    bootstrap,
    cluster,
    duration,
    extension,
    listener,
    route,
)

_START_TIMEOUT = 30.0


class EnvoyError(RuntimeError):
    """Envoy did not start."""


def plain_config(upstream: str) -> Config:
    """Pass every call to one `ip:port`."""
    return _one_sidecar([route({"prefix": "/"})], upstream, {"type": "STATIC"})


def tuned_config(upstream: str, nameserver: str, tries: Mapping[str, float], check_interval: float) -> Config:
    """Balance over the addresses of `host:port`, and retry and hedge the methods in `tries` (path -> try)."""
    not_run = "connect-failure,refused-stream,reset-before-request"
    routes = [
        route(
            {"path": path},
            retry_policy={
                "retry_on": f"{not_run},reset,gateway-error,unavailable",
                "per_try_timeout": duration(seconds),
                **ELSEWHERE,
            },
            hedge_policy={"hedge_on_per_try_timeout": True},
        )
        for path, seconds in tries.items()
    ]
    routes.append(route({"prefix": "/"}, retry_policy={"retry_on": not_run, **ELSEWHERE}))
    interval = duration(check_interval)
    settings = {
        "cluster_type": extension(
            "envoy.cluster.dns",
            "clusters.dns.v3.DnsCluster",
            dns_lookup_family="V4_ONLY",
            respect_dns_ttl=True,
            dns_refresh_rate="1s",
            typed_dns_resolver_config=extension(
                "envoy.network.dns_resolver.cares",
                "network.dns_resolver.cares.v3.CaresDnsResolverConfig",
                resolvers=[address(nameserver)],
                dns_resolver_options={"no_default_search_domain": True},
            ),
        ),
        "lb_policy": "LEAST_REQUEST",
        # Panic mode would send calls to hosts that are known to be down.
        "common_lb_config": {"healthy_panic_threshold": {"value": 1}},
        "outlier_detection": {
            "interval": "0.25s",
            "consecutive_5xx": 3,
            "base_ejection_time": "10s",
            "max_ejection_percent": 50,
            # A slow host passes its health checks, which must not end its ejection.
            "successful_active_health_check_uneject_host": False,
        },
        "health_checks": [
            {
                "grpc_health_check": {},
                "interval": interval,
                "no_traffic_interval": interval,
                "timeout": interval,
                "unhealthy_threshold": 1,
                "healthy_threshold": 1,
            }
        ],
        "ignore_health_on_host_removal": True,
    }
    return _one_sidecar(
        routes, upstream, settings, connection_keepalive={"interval": interval, "timeout": interval}
    )


@contextmanager
def running(binary: str | Path, config: Config) -> Iterator[str]:
    """`listening`, for a config with one listener."""
    with listening(binary, config) as (only,):
        yield only


@contextmanager
def listening(binary: str | Path, config: Config) -> Iterator[list[str]]:
    """Run Envoy with one worker, and yield the `ip:port` of each listener once it is ready."""
    with tempfile.TemporaryDirectory() as folder:
        config_file, admin_file, log_file = (Path(folder, name) for name in ("envoy.json", "admin", "log"))
        config_file.write_text(json.dumps(config))
        command = [str(binary), "--config-path", str(config_file), "--admin-address-path", str(admin_file)]
        command += ["--concurrency", "1", "--disable-hot-restart", "--log-level", "critical"]
        with log_file.open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
            try:
                give_up = time.monotonic() + _START_TIMEOUT
                while not (addresses := _listening_addresses(admin_file)):
                    if process.poll() is not None or time.monotonic() > give_up:
                        said = log_file.read_text(errors="replace").strip()[-500:]
                        raise EnvoyError(f"{binary} did not start: {said or 'it printed nothing'}")
                    time.sleep(0.02)
                yield addresses
            finally:
                process.kill()


def _listening_addresses(admin_file: Path) -> list[str]:
    admin = admin_file.read_text() if admin_file.exists() else ""
    if not admin:
        return []
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(f"http://{admin}/ready", timeout=_START_TIMEOUT).close()
    except urllib.error.HTTPError as still_starting:
        still_starting.close()
        return []
    with direct.open(f"http://{admin}/listeners", timeout=_START_TIMEOUT) as response:
        return [line.partition("::")[2] for line in response.read().decode().split()]


def _one_sidecar(routes: list[Config], upstream: str, settings: Config, **http2_options: Any) -> Config:
    limits = {
        "max_requests": UNLIMITED,
        "max_pending_requests": UNLIMITED,
        # It caps the retries that are open at once, so it cannot hold back those that fail quickly.
        "retry_budget": {"budget_percent": {"value": 25}, "min_retry_concurrency": 10},
    }
    settings = {"circuit_breakers": {"thresholds": [limits]}, **settings}
    return bootstrap(
        [listener("sidecar", routes)], [cluster("backends", [upstream], settings, **http2_options)]
    )
