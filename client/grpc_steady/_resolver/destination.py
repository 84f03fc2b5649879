"""Where a channel gets its addresses, and how grpcio is told to dial one."""

from functools import partial

from grpc_steady._policy.options import Options, Settings
from grpc_steady._resolver import lookups
from grpc_steady._resolver.endpoint import Endpoint
from grpc_steady._resolver.polling import Polling
from grpc_steady._resolver.proxy import uses_proxy
from grpc_steady._resolver.resolver import Fixed, Resolver, shared
from grpc_steady._resolver.target import literal_target, parse_target


class Destination:
    """`fixed` holds the addresses if there is nothing to look up. `options` go with every dial."""

    def __init__(self, text: str, resolver: lookups.Resolver | None, settings: Settings) -> None:
        if not (resolver is None or callable(resolver)):
            raise TypeError(f"resolver must be a function, not {resolver!r}")
        self._target = target = parse_target(text)
        self._resolver = resolver
        is_name = target.host is not None and not target.addresses
        proxied = is_name and uses_proxy(
            str(target.host),
            proxy_option=settings.option("grpc.http_proxy"),
            enabled_option=settings.option("grpc.enable_http_proxy"),
        )
        self._unresolved = resolver is None and not target.addresses and (proxied or not is_name)
        self.name = target.text
        self.fixed = (target.text,) if self._unresolved else () if resolver else target.addresses
        self.options: Options = []
        if is_name and not proxied:
            self.options.append(("grpc.enable_http_proxy", 0))
        # With an override grpcio takes the authority from that, and so must we.
        if target.authority and settings.option("grpc.ssl_target_name_override") is None:
            self.options.append(("grpc.default_authority", target.authority))

    def dial_target(self, address: str) -> str:
        return address if self._unresolved else literal_target(address)

    def resolver(self) -> Resolver:
        if self.fixed:
            return Fixed(tuple(Endpoint((address,)) for address in self.fixed))
        if function := self._resolver:
            return shared(id(function), lambda: Polling(partial(lookups.ask_function, function)))
        host, port, nameserver = str(self._target.host).lower(), self._target.port, self._target.nameserver
        ask = partial(lookups.ask_nameserver, nameserver) if nameserver else lookups.ask_system
        return shared((host, port, nameserver), lambda: Polling(partial(ask, host, port)))
