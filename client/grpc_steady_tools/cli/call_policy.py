"""Turns the flags of `call` into a `Policy`. A flag beats the service config."""

import argparse
from dataclasses import replace
from typing import Any

from google.protobuf.descriptor import MethodDescriptor

from grpc_steady._policy.method import Hedge, Method, Retry
from grpc_steady._policy.policy import Policy
from grpc_steady._policy.values import Keepalive
from grpc_steady_tools.cli.caller import method_name
from grpc_steady_tools.cli.exits import CommandError
from grpc_steady_tools.cli.inputs import read_service_config

_POLICY_FLAGS = (
    "balance",
    "connect_timeout",
    "connection_lifetime",
    "connections_per_address",
    "dns_refresh",
    "health_service",
    "heartbeat",
    "idle_timeout",
    "max_connections_per_address",
    "outage_wait",
)


def channel_policy(arguments: argparse.Namespace) -> Policy:
    policy = read_service_config(arguments.service_config) if arguments.service_config else Policy()
    fields = _given(arguments, *_POLICY_FLAGS)
    if arguments.keepalive_time:
        fields["keepalive"] = Keepalive(interval=arguments.keepalive_time)
    try:
        return replace(policy, **fields)
    except ValueError as error:
        raise CommandError(str(error)) from None


def with_method_flags(policy: Policy, method: MethodDescriptor, arguments: argparse.Namespace) -> Policy:
    """Add the method's settings. A flag that could do nothing for this method is an error."""
    name = method_name(method)
    fields = _given(arguments, "attempt_timeout", "message_timeout")
    # The channel looks for `idempotency_level` only in generated code, and this method has none.
    if arguments.idempotent or method.GetOptions().idempotency_level:
        fields["idempotent"] = True
    current = policy.for_method(name)
    is_idempotent = fields.get("idempotent", current.idempotent)
    retry = current.retry if isinstance(current.retry, Retry) else Retry()
    if arguments.max_attempts:
        if arguments.max_attempts > 1 and not (is_idempotent or retry.non_idempotent):
            raise _not_idempotent("--max-attempts", name)
        fields["retry"] = replace(retry, max_attempts=arguments.max_attempts)
    if arguments.hedge or arguments.hedge_delay is not None:
        if method.client_streaming or method.server_streaming:
            raise CommandError(f"--hedge is for unary calls, and {name} streams")
        if not is_idempotent:
            raise _not_idempotent("--hedge", name)
        fields["hedge"] = Hedge(delay=arguments.hedge_delay)
    if arguments.message_timeout and not method.server_streaming:
        raise CommandError(f"--message-timeout is for response streams, and {name} has none; use --max-time")
    configured = policy.methods.get(name, Method())
    return replace(policy, methods={**policy.methods, name: replace(configured, **fields)})


def _not_idempotent(flag: str, name: str) -> CommandError:
    return CommandError(f"{flag} could run {name} twice; add --idempotent if that is harmless")


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}
