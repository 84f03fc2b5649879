"""Parses gRPC's target syntax."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

_HANDED_TO_GRPCIO = ("unix", "unix-abstract", "vsock", "xds", "google-c2p")
_HOST_PORT = re.compile(r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<host>[^:\[\]]+))(?::(?P<port>[^:]*))?")
_LABEL = re.compile(r"[\w-]{1,63}")
_NAMED_PORTS = {"http": "80", "https": "443"}


@dataclass(frozen=True, kw_only=True)
class Target:
    """A name to look up (`host` and no `addresses`), fixed `addresses`, or neither: grpcio's to resolve."""

    text: str
    host: str | None = None
    port: int = 443
    nameserver: tuple[str, int] | None = None
    addresses: tuple[str, ...] = ()
    authority: str | None = None


def parse_target(text: str) -> Target:
    if not isinstance(text, str):
        raise TypeError(f"target must be a string, not {text!r}")
    try:
        return _parse(text.strip())
    except ValueError as error:
        raise ValueError(f"invalid target {text!r:.300}: {error}") from None


def _parse(text: str) -> Target:
    scheme, _, rest = text.partition(":")
    scheme = scheme.lower()
    if scheme in _HANDED_TO_GRPCIO and not rest.isdigit():
        if not rest.strip("/"):
            raise ValueError(f"nothing follows {scheme}:")
        return Target(text=f"{scheme}:{rest}")
    if scheme in ("ipv4", "ipv6") and not rest.isdigit():
        entries = [split_host_port(entry.strip()) for entry in rest.removeprefix("///").split(",")]
        for host, _ in entries:
            if f"ipv{ipaddress.ip_address(host).version}" != scheme:
                raise ValueError(f"{host} is not an {scheme} address")
        return Target(text=text, addresses=tuple(dict.fromkeys(join_host_port(*entry) for entry in entries)))
    name, nameserver = text, None
    if scheme == "dns" and not rest.isdigit():
        name, nameserver = _split_nameserver(rest)
    elif rest.startswith("//"):
        raise ValueError(f"the scheme {scheme}:// is not one of gRPC's; write host:port")
    host, port = split_host_port(name)
    addresses = (join_host_port(host, port),) if is_ip(host) else ()
    return Target(text=text, host=host, port=port, nameserver=nameserver, addresses=addresses, authority=name)


def _split_nameserver(rest: str) -> tuple[str, tuple[str, int] | None]:
    if not rest.startswith("//"):
        return unquote(rest.removeprefix("/")), None
    server, _, name = rest[2:].partition("/")
    if not name:
        raise ValueError("the name is missing; write dns:///host:port, with three slashes")
    nameserver = split_host_port(server, default_port=53) if server else None
    if nameserver and not is_ip(nameserver[0]):
        raise ValueError(f"the DNS server {nameserver[0]!r} must be an IP address")
    return unquote(name), nameserver


def split_host_port(text: str, default_port: int = 443) -> tuple[str, int]:
    if is_ip(text):
        return text, default_port
    match = _HOST_PORT.fullmatch(text)
    if not match:
        raise ValueError("expected host:port, with an IPv6 address in brackets")
    host = match["bracketed"] or match["host"]
    is_name = len(host) <= 254 and all(map(_LABEL.fullmatch, host.removesuffix(".").split(".")))
    if not (is_ip(host) or (is_name and not match["bracketed"])):
        raise ValueError(f"{host!r:.300} is not a host name or an IP address")
    port = str(default_port) if match["port"] is None else _NAMED_PORTS.get(match["port"], match["port"])
    if not re.fullmatch(r"[0-9]{1,5}", port) or not 0 < int(port) < 65536:
        raise ValueError(f"the port must be a number from 1 to 65535, not {port!r:.20}")
    return host, int(port)


def join_host_port(host: str, port: int) -> str:
    """The one spelling of an IP address and a port, which is also grpcio's."""
    address = ipaddress.ip_address(host)
    return f"[{address}]:{port}" if address.version == 6 else f"{address}:{port}"


def is_ip(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def literal_target(address: str) -> str:
    """The target under which grpcio dials exactly this address."""
    return f"ipv6:{quote(address, safe='[]:')}" if address.startswith("[") else f"ipv4:{address}"
