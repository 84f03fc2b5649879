"""What a channel factory was given, and the core that is built from it."""

from collections.abc import Callable, Iterable
from typing import Any

import grpc

from grpc_steady._call.reporter import Reporter
from grpc_steady._call.runtime import Runtime
from grpc_steady._channel.core import Core
from grpc_steady._channel.dialer import Credentials, Dialer, ask_for_credentials
from grpc_steady._policy import checks
from grpc_steady._policy.options import Settings
from grpc_steady._policy.policy import BLANK, Policy
from grpc_steady._resolver.custom import CustomResolver
from grpc_steady._resolver.destination import Destination
from grpc_steady._support.log import warn_once
from grpc_steady.events import Event

ChannelOptions = Iterable[tuple[str, Any]]
Hook = Callable[[Event], object]

# A generated service config can repeat one mistake for each of its methods.
_MOST_NOTES = 20


class Request:
    """A factory's arguments. They are kept, since an edit of the config file is laid over them anew."""

    def __init__(
        self,
        target: str | bytes,
        options: ChannelOptions | None,
        credentials: Credentials | None,
        compression: grpc.Compression | None,
        *,
        policy: Policy | None = None,
        resolver: CustomResolver | None = None,
        on_event: Hook | None = None,
    ) -> None:
        checks.instance("target", target, str, bytes)
        checks.instance("policy", policy, Policy, type(None))
        if not (on_event is None or callable(on_event)):
            raise TypeError(f"on_event must be a function, not {on_event!r}")
        self.target = target.decode() if isinstance(target, bytes) else target
        self.options = () if options is None else tuple(options)
        self.credentials, self.compression = credentials, compression
        self.policy, self.resolver, self.on_event = policy or BLANK, resolver, on_event

    def fixed_credentials(self) -> grpc.ChannelCredentials | None:
        """For a plain channel, which cannot ask again."""
        return ask_for_credentials(self.credentials) if callable(self.credentials) else self.credentials


class RequestedCore(Core):
    request: Request
    configured: object = None
    """What the config file says about it. None if it does not follow the file."""


def assemble(
    new_runtime: Callable[[], Runtime], request: Request, settings: Settings, hook: Hook | None
) -> RequestedCore:
    destination = Destination(request.target, request.resolver, settings)
    dialer = Dialer(destination, settings, request.credentials, request.compression)
    for note in settings.notes[:_MOST_NOTES]:
        warn_once(destination.name, note)
    if (more := len(settings.notes) - _MOST_NOTES) > 0:
        warn_once(destination.name, f"and {more} more remarks on its options")
    core = RequestedCore(destination, settings, dialer, Reporter(hook), new_runtime)
    core.request = request
    return core
