"""The settings of one method, and how patterns select them."""

import enum
import re
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from types import NoneType
from typing import Any

import grpc

from grpc_steady._policy import checks
from grpc_steady._policy.checks import Duration
from grpc_steady._policy.patterns import Layers, matching

MAX_ATTEMPTS = 100  # more is a typo, and a retry storm
MIN_MULTIPLIER, MAX_MULTIPLIER = 0.001, 1000  # their 100th power is still a float

_PATTERN = re.compile(r"[\w.*-]+/[\w.*-]+|[\w.-]*\*[\w.*-]*")


class Unset(enum.Enum):
    """A field that a `Method` leaves to less specific patterns, or to the default."""

    UNSET = "unset"


UNSET = Unset.UNSET


@dataclass(frozen=True, kw_only=True)
class Retry:
    """When a failed call is sent again, and after how long."""

    max_attempts: int = 4
    codes: Collection[grpc.StatusCode | str | int] = frozenset({grpc.StatusCode.UNAVAILABLE})
    initial_backoff: Duration = 0.05
    max_backoff: Duration = 1.0
    multiplier: float = 2.0
    jitter: float = 0.2
    non_idempotent: bool = False
    """Also repeat writes that may have run, as a service config's `retryPolicy` does."""
    budgeted: bool = True
    """Whether these retries draw on a `Budget`. A `Throttle` holds them back either way."""

    def __post_init__(self) -> None:
        checks.count("Retry.max_attempts", self.max_attempts, most=MAX_ATTEMPTS)
        vars(self)["codes"] = checks.status_codes("Retry.codes", self.codes)
        for name in ("initial_backoff", "max_backoff"):
            vars(self)[name] = checks.duration(f"Retry.{name}", getattr(self, name), least=0)
        checks.number("Retry.multiplier", self.multiplier, least=MIN_MULTIPLIER, most=MAX_MULTIPLIER)
        checks.number("Retry.jitter", self.jitter, most=1)
        for name in ("non_idempotent", "budgeted"):
            checks.instance(f"Retry.{name}", getattr(self, name), bool)


@dataclass(frozen=True, kw_only=True)
class Hedge:
    """Send a slow call again without giving up on it. With no `delay`, it is learnt per method."""

    delay: Duration | None = None
    max_attempts: int = 2
    non_fatal_codes: Collection[grpc.StatusCode | str | int] = frozenset()
    """Codes that start the next hedge at once, as in a service config's `hedgingPolicy`."""

    def __post_init__(self) -> None:
        if self.delay is not None:
            vars(self)["delay"] = checks.duration("Hedge.delay", self.delay, least=0)
        checks.count("Hedge.max_attempts", self.max_attempts, least=2, most=MAX_ATTEMPTS)
        vars(self)["non_fatal_codes"] = checks.status_codes("Hedge.non_fatal_codes", self.non_fatal_codes)


@dataclass(frozen=True, kw_only=True, repr=False)
class Method:
    """Settings for the methods that a pattern matches. A field that is left out is inherited."""

    idempotent: bool | Unset | None = UNSET
    """None reads `idempotency_level` from the .proto, which is the default."""
    default_timeout: Duration | Unset | None = UNSET
    max_timeout: Duration | Unset | None = UNSET
    attempt_timeout: Duration | Unset | None = UNSET
    retry: Retry | Unset | None = UNSET
    hedge: Hedge | Unset | None = UNSET
    message_timeout: Duration | Unset | None = UNSET
    resume: Callable[[Any, Any], Any] | Unset | None = UNSET
    wait_for_ready: bool | Unset | None = UNSET
    affinity: str | Callable[[Any], str | bytes | int | None] | Unset | None = UNSET
    """A metadata name, or a function of the request. Calls with the same key go to the same backend."""

    def __post_init__(self) -> None:
        kinds = {"idempotent": bool, "wait_for_ready": bool, "retry": Retry, "hedge": Hedge}
        for name, value in self.given().items():
            if name in kinds:
                checks.instance(f"Method.{name}", value, kinds[name], NoneType)
            elif name == "resume":
                if not (value is None or callable(value)):
                    raise TypeError(f"Method.resume must be a function or None, not {value!r}")
            elif name == "affinity":
                if not (value is None or callable(value)):
                    vars(self)[name] = checks.metadata_name("Method.affinity", value)
            elif value is not None:
                vars(self)[name] = checks.duration(f"Method.{name}", value)
        if self.idempotent is False and isinstance(self.hedge, Hedge):
            raise ValueError("Method.hedge runs a call twice, so it cannot go with idempotent=False")

    def given(self) -> dict[str, Any]:
        """The fields that are set."""
        return {name: value for name, value in vars(self).items() if value is not UNSET}

    def over(self, weaker: Method) -> Method:
        given = weaker.given() | self.given()
        if given.get("idempotent") is False and given.get("hedge"):
            given["hedge"] = None
        return Method(**given)

    def __repr__(self) -> str:
        return f"Method({', '.join(f'{name}={value!r}' for name, value in self.given().items())})"


DEFAULTS = Method(
    idempotent=None,
    default_timeout=None,
    max_timeout=None,
    attempt_timeout=None,
    retry=Retry(),
    hedge=None,
    message_timeout=None,
    resume=None,
    wait_for_ready=None,
    affinity=None,
)


def check_pattern(field: str, pattern: object) -> str:
    if not isinstance(pattern, str) or not _PATTERN.fullmatch(pattern.removeprefix("/")):
        raise ValueError(f'{field}: {pattern!r} must look like "pkg.Service/Method" or "pkg.Service/*"')
    return pattern.removeprefix("/")


def given_for(methods: Mapping[str, Method], name: str) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for _, method in matching(methods, name):
        given |= method.given()
    return given


def effective(methods: Mapping[str, Method], name: str, *, streaming: bool) -> Method:
    """Merge the defaults and all that matches `name` into a `Method` with every field set."""
    merged = DEFAULTS.given() | given_for(methods, name)
    if merged["idempotent"] is None:
        merged["idempotent"] = _declared_idempotent(name)
    if streaming or not merged["idempotent"]:
        merged["hedge"] = None
    method = object.__new__(Method)  # each value has been checked, and this runs for every method of a stub
    vars(method).update(merged)
    return method


def under_budget(methods: Mapping[str, Method]) -> Layers[Method]:
    """The default budget spares a service config's retries. One that somebody asked for does not."""
    tables = [
        {
            pattern: replace(method, retry=replace(retry, budgeted=True))
            if (retry := method.given().get("retry"))
            else method
            for pattern, method in table.items()
        }
        for table in Layers(methods).tables
    ]
    return Layers(*tables)


def _declared_idempotent(name: str) -> bool:
    # A program that has not loaded protobuf has no .proto to ask.
    pools = sys.modules.get("google.protobuf.descriptor_pool")
    if pools is None:
        return False
    service, _, method = name.partition("/")
    try:
        descriptor = pools.Default().FindServiceByName(service).methods_by_name[method]
    except KeyError:
        return False
    return bool(descriptor.GetOptions().idempotency_level)
