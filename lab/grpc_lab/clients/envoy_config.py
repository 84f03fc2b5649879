"""The pieces of an Envoy configuration, for listeners on loopback that carry gRPC."""

from collections.abc import Sequence
from typing import Any

type Config = dict[str, Any]

UNLIMITED = 1_000_000


def bootstrap(listeners: Sequence[Config], clusters: Sequence[Config]) -> Config:
    return {
        "admin": {"address": address("127.0.0.1:0")},
        "static_resources": {"listeners": listeners, "clusters": clusters},
    }


def listener(name: str, routes: Sequence[Config], filters: Sequence[Config] = ()) -> Config:
    router = extension("envoy.filters.http.router", "filters.http.router.v3.Router", dynamic_stats=False)
    manager = extension(
        "envoy.filters.network.http_connection_manager",
        "filters.network.http_connection_manager.v3.HttpConnectionManager",
        stat_prefix=name,
        codec_type="HTTP2",
        generate_request_id=False,
        stream_idle_timeout="0s",
        route_config={"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": routes}]},
        http_filters=[*filters, router],
    )
    return {"name": name, "address": address("127.0.0.1:0"), "filter_chains": [{"filters": [manager]}]}


def cluster(name: str, upstreams: Sequence[str], settings: Config, **http2_options: Any) -> Config:
    options = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions"
    endpoints = [{"endpoint": {"address": address(upstream)}} for upstream in upstreams]
    return {
        "name": name,
        "connect_timeout": "1s",
        "load_assignment": {"cluster_name": name, "endpoints": [{"lb_endpoints": endpoints}]},
        "typed_extension_protocol_options": {
            options: {
                "@type": f"type.googleapis.com/{options}",
                "explicit_http_config": {"http2_protocol_options": http2_options},
            }
        },
        **settings,
    }


def route(match: Config, cluster: str = "backends", **action: Any) -> Config:
    deadline = {"timeout": "0s", "max_stream_duration": {"grpc_timeout_header_max": "0s"}}
    return {"match": match, "route": {"cluster": cluster, **deadline, **action}}


def address(host_and_port: str) -> Config:
    host, _, port = host_and_port.rpartition(":")
    return {"socket_address": {"address": host, "port_value": int(port)}}


def extension(name: str, message: str, **fields: Any) -> Config:
    return {
        "name": name,
        "typed_config": {"@type": f"type.googleapis.com/envoy.extensions.{message}", **fields},
    }


def duration(seconds: float) -> str:
    return f"{seconds:.3f}s"


# The part of a retry policy that sends a retry to another backend, soon.
ELSEWHERE: Config = {
    "num_retries": 3,
    "retry_back_off": {"base_interval": "0.001s", "max_interval": "0.05s"},
    "host_selection_retry_max_attempts": 5,
    "retry_host_predicate": [
        extension(
            "envoy.retry_host_predicates.previous_hosts",
            "retry.host.previous_hosts.v3.PreviousHostsPredicate",
        )
    ],
}
