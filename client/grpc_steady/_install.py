"""`install()` and `uninstall()`."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from grpc_steady._channel.assembly import Hook, Request
from grpc_steady._policy.policy import Policy
from grpc_steady._policy.targets import covers
from grpc_steady._process import channels, switch
from grpc_steady._support import diversion
from grpc_steady._support.log import warn_once
from grpc_steady._sync import factories

_program_has_chosen = False


def install(
    targets: Iterable[str] | str = "*",
    *,
    policy: Policy | None = None,
    config: str | os.PathLike[str] | None = None,
    on_event: Hook | None = None,
) -> None:
    """From now on, grpcio's four factories make steady channels for the targets that match a pattern.

    `policy` and `on_event` are for those channels. `config` names the config file of all steady channels, in
    place of GRPC_STEADY_CONFIG. A second call replaces the first.
    """
    global _program_has_chosen
    patterns = (targets,) if isinstance(targets, str) else tuple(targets)
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise TypeError(f'targets must be patterns such as "orders:*", not {targets!r}')
    request = partial(Request, policy=policy, on_event=on_event)
    request("", None, None, None)  # a mistake is raised here, not in some library
    if not switch.is_off():
        channels.config_watch.choose(None if config is None else os.fspath(config))
    diversion.sync.start(partial(_divert, patterns, request, factories.beneath_patches))
    diversion.aio.start(partial(_divert, patterns, request, _aio_channel))
    _program_has_chosen = True


def uninstall() -> None:
    """Undo `install()`. The steady channels that it has made go on working."""
    global _program_has_chosen
    diversion.sync.stop()
    diversion.aio.stop()
    _program_has_chosen = True
    if not switch.is_off():
        channels.config_watch.choose(None)


def install_by_default() -> None:
    """For `grpc-steady run`, which gives way to the program's own `install()` or `uninstall()`."""
    if not _program_has_chosen:
        install()


def _aio_channel(request: Request, interceptors: Iterable[Any] | None) -> Any:
    from grpc_steady.aio import _factories  # a sync program does not pay for loading it

    return _factories.beneath_patches(request, interceptors)


def _divert(
    patterns: tuple[str, ...],
    new_request: Callable[..., Request],
    make: Callable[..., Any],
    target: str,
    options: Any,
    credentials: Any,
    compression: Any,
    *interceptors: Any,
) -> Any:
    """Return None to leave the channel to grpcio."""
    if not isinstance(target, str | bytes):
        return None
    # `options` may be an iterator, so it is left alone for as long as grpcio may need it.
    name = os.fsdecode(target)
    if not any(covers(pattern, name) for pattern in patterns):
        return None
    if channels.is_left_to_grpcio(name):
        return None
    try:
        return make(new_request(name, options, credentials, compression), *interceptors)
    except ValueError as error:
        if isinstance(options, Iterator) or not channels.grpcio_can_resolve(name):
            raise
        # grpcio fails only the calls of such a channel, and the program may never make one.
        warn_once(name, f"left to plain grpcio: {error}")
        return None
