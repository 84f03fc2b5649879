"""A client under test: how it dials, and how the report describes it."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import grpc

import grpc_steady
from grpc_lab.clients import names
from grpc_lab.clients.names import Side
from grpc_steady import Policy
from grpc_steady.events import Event

Options = Sequence[tuple[str, Any]]
OnEvent = Callable[[Event], None]

# grpcio shares connections between equal channels of a process, and these stand for separate programs.
# Loopback traffic must not go to an HTTP proxy that the environment names.
ISOLATED: Options = (("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0))

# Scenarios provoke the channel's warnings on purpose, so they are not printed.
logging.getLogger("grpc_steady").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Client:
    name: str
    side: Side
    settings: str
    dial: Callable[[str, OnEvent], grpc.Channel | grpc.aio.Channel]
    sidecar: Callable[[str], AbstractContextManager[str]] = nullcontext
    """Given the target, yields what to dial."""

    def at(self, target: str) -> Client:
        """This client, dialling `target` in place of the trial's."""
        return dataclasses.replace(self, sidecar=lambda _: nullcontext(target))


def grpcio(name: str = names.GRPCIO, options: Options = ()) -> Client:
    """Plain grpcio. It uses aio, which is its cheapest way to hold many calls open."""
    settings = "\n".join(f"{key} = {value}" for key, value in options) or "defaults"
    return Client(
        name, "peer", settings, lambda target, _: grpc.aio.insecure_channel(target, [*options, *ISOLATED])
    )


def round_robin() -> Client:
    return grpcio("grpcio, round robin", [("grpc.lb_policy_name", "round_robin")])


def pings(interval: float, timeout: float) -> Options:
    """What plain grpcio needs to notice a silent peer."""
    return [
        ("grpc.keepalive_time_ms", round(interval * 1000)),
        ("grpc.keepalive_timeout_ms", round(timeout * 1000)),
        ("grpc.http2.ping_timeout_ms", round(timeout * 1000)),
        ("grpc.http2.max_pings_without_data", 0),
    ]


def steady(policy: Policy | None = None) -> list[Client]:
    """The steady channel, sync and aio."""
    return [
        _steady(names.SYNC, "ours", policy, grpc_steady.insecure_channel),
        _steady(names.AIO, "ours", policy, grpc_steady.aio.insecure_channel),
    ]


def variant(name: str, policy: Policy | None = None) -> Client:
    """The steady channel with a setting changed, to show what that setting does."""
    return _steady(name, "variant", policy, grpc_steady.aio.insecure_channel)


def _steady(
    name: str, side: Side, policy: Policy | None, factory: Callable[..., grpc.Channel | grpc.aio.Channel]
) -> Client:
    def dial(target: str, on_event: OnEvent) -> grpc.Channel | grpc.aio.Channel:
        return factory(target, ISOLATED, policy=policy, on_event=on_event)

    return Client(name, side, changes(policy or Policy()), dial)


def changes(policy: Policy) -> str:
    default = Policy()
    fields = (field.name for field in dataclasses.fields(policy) if field.init)
    changed = [name for name in fields if getattr(policy, name) != getattr(default, name)]
    return "\n".join(f"{name} = {getattr(policy, name)!r}" for name in changed) or "defaults"
