"""Reads the `grpc.service_config` option as grpcio does, since it often comes from somebody else's library.

grpcio itself says whether the config is valid, so nothing here checks it. What has no effect there has
none here, and is noted. The one exception is `hedgingPolicy`.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from grpc_steady._policy import checks, service_config
from grpc_steady._policy.json_fields import MAX_CONFIG_SIZE, Fields, load
from grpc_steady._policy.method import MAX_MULTIPLIER, MIN_MULTIPLIER, Retry
from grpc_steady._policy.policy import BLANK, Policy
from grpc_steady._policy.service_config import BALANCERS, ENTRY_KEYS, RETRY_KEYS, RING_HASH, SIZES
from grpc_steady._policy.values import MAX_CONNECTIONS_PER_ADDRESS, SizeLimits, Throttle
from grpc_steady._support import plain_grpcio

Note = Callable[[str], None]

_KNOWN_TO_GRPCIO = {*BALANCERS, *plain_grpcio.OTHER_BALANCERS, *plain_grpcio.CONFIGURED_BALANCERS}
_CHECKED_KEYS = {
    *service_config.TOP_LEVEL_KEYS,
    *ENTRY_KEYS,
    *RETRY_KEYS,
    *("service", "method", "maxTokens", "tokenRatio", "serviceName", "maxConnectionsPerSubchannel"),
} - {"hedgingPolicy", "perAttemptRecvTimeout"}
_OURS = "so calls are balanced by grpc-steady's own rule"


class ServiceConfigOption:
    """`policy()` is what `config` means beside these other options."""

    def __init__(self, config: bytes | None, note: Note, *, per_attempt_timeouts: bool) -> None:
        self._note, self._per_attempt_timeouts = note, per_attempt_timeouts
        self._fields: dict[str, Any] = {}
        self._affinity: str | None = None
        self._top: dict[str, Any] = {}
        if config is not None:
            if len(config) > MAX_CONFIG_SIZE or not plain_grpcio.accepts_service_config(
                config, per_attempt_timeouts
            ):
                _refuse(config)
            # grpcio keeps a number as its text, and so takes a quoted one too.
            top = json.loads(config, parse_int=str, parse_float=str, strict=False)
            self._top = self._object("", top, *service_config.TOP_LEVEL_KEYS)

    def policy(self, *, balancer: str | None, retries: bool, health: bool, connection_cap: int) -> Policy:
        self._read_health(self._read_balancer(balancer) != "pick_first" and health)
        self._read_scaling(connection_cap)
        if retries and "retryThrottling" in self._top:
            self._read_throttle()
        for_all: dict[str, Any] = {} if retries else {"retry": None}
        if self._affinity:
            for_all["affinity"] = self._affinity
        fields = self._fields | service_config.policy_fields(*self._entries(retries), for_all)
        return Policy(**fields) if fields else BLANK

    def _ignore(self, path: str, why: str) -> None:
        self._note(f"{path:.200} in the service config is ignored: {why}")

    def _object(self, path: str, value: Mapping[str, Any], *known: str) -> dict[str, Any]:
        for key in value:
            if key not in known:
                self._ignore(f"{path}.{key}".removeprefix("."), "grpcio has no such key")
        return {key: item for key, item in value.items() if key in known and item is not None}

    def _read_balancer(self, option: str | None) -> str:
        """Return the name of the one that grpcio would use."""
        if "loadBalancingConfig" in self._top:
            return self._read_balancer_list("loadBalancingConfig", self._top["loadBalancingConfig"])
        name = self._top.get("loadBalancingPolicy", "").lower() or option
        if name in BALANCERS:
            self._fields["balance"] = BALANCERS[name]
        elif name is not None:
            source = "loadBalancingPolicy" if name != option else "the option grpc.lb_policy_name"
            self._note(f"{source} names {name!r:.80}, which grpc-steady lacks, {_OURS}")
        return name if name in ("round_robin", *plain_grpcio.OTHER_BALANCERS) else "pick_first"

    def _read_balancer_list(self, path: str, entries: list[Any]) -> str:
        # grpcio looks no further than the first that it has.
        offered = [pair for entry in entries if isinstance(entry, dict) for pair in entry.items()]
        name, settings = next((pair for pair in offered if pair[0] in _KNOWN_TO_GRPCIO), offered[0])
        path = f"{path}.{name}"
        if name in BALANCERS:
            self._fields["balance"] = BALANCERS[name]
            known = ["shuffleAddressList"] if name == "pick_first" else []
            if self._object(path, settings, *known).get("shuffleAddressList"):
                self._fields["shuffle_addresses"] = True
        elif name == RING_HASH and settings.get("requestHashHeader"):
            header = self._object(path, settings, *service_config.RING_KEYS)["requestHashHeader"]
            try:
                self._affinity = checks.metadata_name("requestHashHeader", header)
            except ValueError as error:
                self._ignore(path, str(error))
        elif name == "outlier_detection_experimental":
            self._ignore(path, "grpc-steady judges backends by its own rule, and follows only childPolicy")
            return self._read_balancer_list(f"{path}.childPolicy", settings["childPolicy"])
        else:
            self._ignore(path, f"grpc-steady lacks that balancer, {_OURS}")
        return str(name)

    def _read_health(self, in_force: bool) -> None:
        path = "healthCheckConfig"
        service = self._object(path, self._top.get(path, {}), "serviceName").get("serviceName")
        if service is not None and in_force:
            self._fields["health_service"] = service
        elif service is not None:
            self._ignore(
                path,
                "grpcio checks no health under pick_first, its default, or with grpc.inhibit_health_checking."
                " Policy.health_service does",
            )

    def _read_scaling(self, cap: int) -> None:
        path, key = "connectionScaling", "maxConnectionsPerSubchannel"
        most = self._object(path, self._top.get(path, {}), key).get(key)
        if most is not None and int(most) == 0:
            self._ignore(f"{path}.{key}", "it is 0")
        elif most is not None:
            self._fields["max_connections_per_address"] = min(int(most), cap, MAX_CONNECTIONS_PER_ADDRESS)

    def _read_throttle(self) -> None:
        fields = self._object("retryThrottling", self._top["retryThrottling"], "maxTokens", "tokenRatio")
        whole, point, decimals = fields["tokenRatio"].partition(".")
        thousandths = int(whole) * 1000 + _scaled(decimals[:3], 3) if point else int(whole)
        if not point:
            self._note(
                f"retryThrottling.tokenRatio in the service config has no decimal point, so it means "
                f"{thousandths / 1000}, as on grpcio"
            )
        self._fields["retry_budget"] = Throttle(
            max_tokens=int(fields["maxTokens"]), token_ratio=thousandths / 1000
        )

    def _entries(self, retries: bool) -> tuple[dict[str, dict[str, Any]], dict[str, SizeLimits]]:
        entries, sizes = {}, {}
        for index, value in enumerate(self._top.get("methodConfig", ())):
            path = f"methodConfig[{index}]"
            entry = self._object(path, value, *ENTRY_KEYS)
            settings = self._repeats(path, entry) if retries else {}
            if not retries and entry.keys() & {"retryPolicy", "hedgingPolicy"}:
                self._ignore(f"the retryPolicy or hedgingPolicy of {path}", "an option turns retries off")
            if "timeout" in entry:
                settings["max_timeout"] = _seconds(entry["timeout"]) or None
            if "waitForReady" in entry:
                settings["wait_for_ready"] = entry["waitForReady"]
            limits = SizeLimits(**{side: int(entry[key]) for key, side in SIZES.items() if key in entry})
            for pattern in self._patterns(f"{path}.name", entry.get("name", [])):
                entries[pattern], sizes[pattern] = settings, limits
        return entries, sizes

    def _patterns(self, path: str, names: list[Any]) -> list[str]:
        if not names:
            self._ignore(path, "it is empty, and so matches no method")
        patterns = []
        for index, value in enumerate(names):
            name = self._object(place := f"{path}[{index}]", value, "service", "method")
            service = name.get("service", "")
            try:
                patterns.append(
                    service_config.name_pattern(place, service, service and name.get("method", ""))
                )
            except ValueError:
                self._ignore(place, f"no method is named {service}/{name.get('method', '')}"[:200])
        return patterns

    def _repeats(self, path: str, entry: dict[str, Any]) -> dict[str, Any]:
        if "retryPolicy" in entry:
            if "hedgingPolicy" in entry:
                self._ignore(f"{path}.hedgingPolicy", "the entry has a retryPolicy")
            return self._retry_policy(f"{path}.retryPolicy", entry["retryPolicy"])
        if "hedgingPolicy" in entry:
            path, hedging = f"{path}.hedgingPolicy", entry["hedgingPolicy"]
            if isinstance(hedging, dict):
                hedging = self._object(path, hedging, *service_config.HEDGING_KEYS)
                if isinstance(codes := hedging.get("nonFatalStatusCodes"), list):
                    hedging["nonFatalStatusCodes"] = [int(c) if str(c).isdecimal() else c for c in codes]
            try:
                return service_config.hedging_policy(Fields(path, hedging, *service_config.HEDGING_KEYS))
            except (TypeError, ValueError) as error:
                self._ignore(path, str(error))
        return {}

    def _retry_policy(self, path: str, value: Mapping[str, Any]) -> dict[str, Any]:
        fields = self._object(path, value, *RETRY_KEYS)
        retry = Retry(
            max_attempts=min(int(fields["maxAttempts"]), service_config.STANDARD_MAX_ATTEMPTS),
            codes=[code for code in fields.get("retryableStatusCodes", ()) if code != "OK"],
            initial_backoff=_seconds(fields["initialBackoff"]),
            max_backoff=_seconds(fields["maxBackoff"]),
            multiplier=max(MIN_MULTIPLIER, min(MAX_MULTIPLIER, float(fields["backoffMultiplier"]))),
            non_idempotent=True,
            budgeted=False,
        )
        if (key := "perAttemptRecvTimeout") in fields:
            if self._per_attempt_timeouts:
                return {"retry": retry, "attempt_timeout": _seconds(fields[key]) or None}
            self._ignore(f"{path}.{key}", f"it needs the option {plain_grpcio.PER_ATTEMPT_TIMEOUT_SWITCH}")
        return {"retry": retry}


def _scaled(decimals: str, places: int) -> int:
    return int(int(decimals) * 10 ** (places - len(decimals)))


def _seconds(text: str) -> float:
    """grpcio counts whole milliseconds."""
    whole, point, decimals = text.removesuffix("s").strip().partition(".")
    return max(int(whole) * 1000 + (_scaled(decimals, 9) // 1_000_000 if point else 0), 0) / 1000


def _known_part(config: Any) -> Any:
    """Without the keys that grpcio passes over, since they cannot be what it rejects."""
    if isinstance(config, list):
        return [_known_part(item) for item in config]
    if not isinstance(config, dict):
        return config
    return {
        key: value if key == "loadBalancingConfig" else _known_part(value)
        for key, value in config.items()
        if key in _CHECKED_KEYS
    }


def _refuse(config: bytes) -> NoReturn:
    # grpcio only logs its reason. The strict reader can mostly name the place.
    try:
        service_config.read(Policy, {}, _known_part(load(config)))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"grpcio rejects the option grpc.service_config: {error}") from None
    raise ValueError(
        "grpcio rejects the option grpc.service_config: invalid service config. It takes durations only in "
        'seconds ("0.5s"), status codes only as names in capitals, whole numbers without a point, and UTF-8 '
        "without a byte order mark. Policy.from_service_config is less particular"
    )
