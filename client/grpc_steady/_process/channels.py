"""Decides whether a channel is ours or plain grpcio's, and keeps ours under the config file.

From the weakest to the strongest: the defaults, the options, the code's policy, the config file.
"""

import os
import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from grpc_steady._call.runtime import Runtime
from grpc_steady._channel.assembly import Hook, Request, RequestedCore, assemble
from grpc_steady._channel.core import live_cores
from grpc_steady._channel.snapshot import Snapshot
from grpc_steady._policy.config_file import Config
from grpc_steady._policy.merge import overlay
from grpc_steady._policy.method import Method
from grpc_steady._policy.options import Settings, settle
from grpc_steady._policy.policy import Policy
from grpc_steady._process import switch
from grpc_steady._process.config_watch import ConfigWatch, telemetry_hook
from grpc_steady._resolver.target import parse_target
from grpc_steady._support import plain_grpcio
from grpc_steady._support.log import guarded
from grpc_steady.events import Event

# For a channel that is switched off and cannot be grpcio's: it exists already, or needs our resolver.
_HANDS_OFF = Policy(connection_lifetime=None, balance="round_robin", methods={"*": Method(retry=None)})


def is_left_to_grpcio(target: str, resolver: object = None) -> bool:
    # The switch comes first, so that it also helps against a broken file.
    off = switch.is_off() or not config_watch.current().enabled(target)
    return off and resolver is None and grpcio_can_resolve(target)


def grpcio_can_resolve(text: str) -> bool:
    try:
        target = parse_target(text)
    except ValueError:
        return True  # it is grpcio's to judge, then
    return target.resolver is None or target.host is not None


def open_core(new_runtime: Callable[[], Runtime], request: Request) -> RequestedCore:
    if switch.is_off():
        return assemble(new_runtime, request, _hands_off(request), request.on_event)
    config = config_watch.current()
    core = assemble(new_runtime, request, _settings(request, config), _hook(request, config))
    with config_watch.lock:
        core.configured = _concerning(request, config)
        if config_watch.config is not config:  # an edit came meanwhile
            _reconfigure(core, config_watch.config)
        config_watch.watch()
    return core


def with_snapshot[Plain](channel: Plain, target: str) -> Plain:
    """A program that looks at its channels must survive their being switched off."""
    # A strong reference would keep the channel from closing when the program lets go of it.
    channel.snapshot = partial(_plain_snapshot, weakref.ref(channel), target)  # type: ignore[attr-defined]
    return channel


def _plain_snapshot(channel: Callable[[], Any], target: str) -> Snapshot:
    return Snapshot(target=target, state=plain_grpcio.state_of(channel()), policy=_HANDS_OFF)


def snapshots() -> list[Snapshot]:
    """The snapshots of this process's open steady channels, sync and aio, in the order of their targets."""
    return sorted((core.snapshot() for core in _open_cores()), key=lambda snapshot: snapshot.target)


def _open_cores() -> list[RequestedCore]:
    return [core for core in live_cores() if isinstance(core, RequestedCore)]


def _hands_off(request: Request) -> Settings:
    settings = settle(None, request.options)
    return replace(settings, policy=overlay(_HANDS_OFF, settings.policy))


def _settings(request: Request, config: Config) -> Settings:
    if not config.enabled(request.target):
        return _hands_off(request)
    return settle(overlay(request.policy, config.policy(request.target)), request.options)


def _hook(request: Request, config: Config) -> Hook | None:
    own, telemetry = request.on_event, telemetry_hook(config.opentelemetry)
    # A program that reports to OpenTelemetry by itself would have each call counted twice.
    if telemetry is None or isinstance(own, type(telemetry)):
        return own
    return telemetry if own is None else partial(_tell_both, own, telemetry)


def _tell_both(own: Hook, telemetry: Hook, event: Event) -> None:
    guarded(own, event)
    telemetry(event)


def _concerning(request: Request, config: Config) -> object:
    """What must differ for a channel to need new settings."""
    return config.enabled(request.target), config.policy(request.target).given()


def _apply(config: Config) -> None:
    for core in _open_cores():
        if core.configured is not None:
            guarded(_reconfigure, core, config)


def _reconfigure(core: RequestedCore, config: Config) -> None:
    core.reporter.hook = _hook(core.request, config)
    if (configured := _concerning(core.request, config)) != core.configured:
        core.reconfigure(_settings(core.request, config))
        core.configured = configured


config_watch = ConfigWatch(_apply, lambda: bool(_open_cores()))

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=config_watch.after_fork)
