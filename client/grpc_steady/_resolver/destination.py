"""Where a channel gets its endpoints, and how grpcio is told to dial one."""

from grpc_steady._policy.options import Options, Settings
from grpc_steady._resolver import custom, proxy
from grpc_steady._resolver.address import literal_target, split_host_port
from grpc_steady._resolver.endpoint import Endpoint
from grpc_steady._resolver.resolver import Fixed, Resolver
from grpc_steady._resolver.target import parse_target
from grpc_steady._resolver.uri import Target
from grpc_steady._support.log import logger


class Destination:
    """`fixed` holds the addresses if there is nothing to look up.

    `options` go with every dial, ahead of the user's. `note` belongs in the error when no backend is reached.
    """

    def __init__(self, text: str | bytes, resolver: custom.CustomResolver | None, settings: Settings) -> None:
        target = parse_target(text)
        if target.ignored:
            logger.warning("the end of the target, %.100r, is ignored", target.ignored)
        hosts = [split_host_port(each)[0] for each in _known_as(target)]
        found = (_proxy(host, target, settings) for host in hosts)
        through = next(filter(None, found), None)
        own = None if resolver is None else custom.adapt(resolver)
        # A proxy looks a host up itself: it may be the only one that can.
        self._resolver = own or (None if through and target.host else target.resolver)
        self._left_to_grpcio = not (self._resolver or target.addresses)
        self.name = target.text
        self.fixed = () if self._resolver else target.addresses or (target.text,)
        self.note: str | None = through.note if through else None
        self.options: Options = []
        # grpcio would read the environment at each dial, and its own channels read it once.
        if hosts:
            self.options.append((proxy.OPTION, through.url) if through else ("grpc.enable_http_proxy", 0))
        # With an override grpcio takes the authority from that, and so must we.
        given = settings.option("grpc.default_authority"), settings.option("grpc.ssl_target_name_override")
        if target.server_name and given == (None, None):
            self.options.append(("grpc.default_authority", target.server_name))

    def dial_target(self, address: str) -> str:
        return address if self._left_to_grpcio else literal_target(address)

    def resolver(self) -> Resolver:
        return self._resolver() if self._resolver else Fixed(tuple(map(Endpoint, self.fixed)))


def _known_as(target: Target) -> tuple[str, ...]:
    return (target.authority,) if target.authority else target.addresses


def _proxy(host: str, target: Target, settings: Settings) -> proxy.Proxy | None:
    option = settings.option(proxy.OPTION)
    if target.is_local and option is None:
        return None
    return proxy.proxy_for(
        host, proxy_option=option, enabled_option=settings.option("grpc.enable_http_proxy")
    )
