"""What the parser of a scheme takes, and what it returns."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self
from urllib.parse import unquote

from grpc_steady._resolver.address import DEFAULT_PORT, is_ip, split_host_port
from grpc_steady._resolver.resolver import Resolver

type Nameserver = tuple[str, int]

_AFTER_SCHEME = re.compile(r"(?://(?P<server>[^/?#]*))?/*(?P<path>[^?#]*)(?P<query>.*)", re.DOTALL)
# A URI spells the % before an IPv6 zone as %25, and people leave it bare.
_BARE_ZONE = re.compile(r"%(?!25[\w.-])(?=[\w.-]+\])")


class Uri(NamedTuple):
    """`scheme://server/path?query`. The `path` is decoded, and the `query` includes any fragment."""

    text: str
    scheme: str
    server: str
    path: str
    query: str

    @classmethod
    def split(cls, text: str, scheme: str, rest: str) -> Self:
        parts = _AFTER_SCHEME.fullmatch(rest)
        assert parts  # every part is optional
        path = unquote(_BARE_ZONE.sub("%25", parts["path"]))
        return cls(text, scheme, parts["server"] or "", path, parts["query"])

    def name(self, form: str, *, may_name_server: bool = False) -> str:
        """The path, for a scheme whose targets have the `form` `scheme:///form`."""
        if self.server and not (self.path and may_name_server):
            raise ValueError(f"write {self.scheme}:///{form}, with three slashes")
        if not self.path:
            raise ValueError(f"the name is missing; expected {form}")
        return self.path

    def nameserver(self) -> Nameserver | None:
        nameserver = split_host_port(self.server, default_port=53) if self.server else None
        if nameserver and not is_ip(nameserver[0]):
            raise ValueError(f"the DNS server {nameserver[0]!r} must be an IP address")
        return nameserver


@dataclass(frozen=True, kw_only=True)
class Target:
    """It has fixed `addresses`, or a `resolver`, or neither: then it is grpcio's to resolve."""

    text: str
    addresses: tuple[str, ...] = ()
    resolver: Callable[[], Resolver] | None = field(default=None, compare=False)
    authority: str | None = None
    """The name for TLS and `:authority`, as it was written."""
    host: str | None = None
    """With `port` and `nameserver`, set if grpcio would understand the target as this one host."""
    port: int = DEFAULT_PORT
    nameserver: Nameserver | None = None
    is_local: bool = False
    """Its backends are on this network, where a proxy for the outside cannot reach them."""
    ignored: str = ""

    @property
    def server_name(self) -> str | None:
        """The authority without the dot that ends a full name, which TLS forbids (RFC 6066)."""
        return self.authority and re.sub(r"\.(?=:|$)", "", self.authority)
