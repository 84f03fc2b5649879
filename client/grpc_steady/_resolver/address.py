"""Reads and writes "host:port"."""

import ipaddress
import re
from urllib.parse import quote

DEFAULT_PORT = 443

_HOST_PORT = re.compile(r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<host>[^:\[\]]+))(?::(?P<port>[^:]*))?")
_LABEL = re.compile(r"[\w-]{1,63}")
_NAMED_PORTS = {"http": "80", "https": "443"}
_LONGEST_NAME = 253  # RFC 1035


def split_host_port(text: str, default_port: int = DEFAULT_PORT) -> tuple[str, int]:
    if is_ip(text):
        return text, default_port
    match = _HOST_PORT.fullmatch(text)
    if not match:
        raise ValueError("expected host:port, with an IPv6 address in brackets")
    host = match["bracketed"] or match["host"]
    if not (is_ip(host) or (is_name(host) and not match["bracketed"])):
        raise ValueError(f"{host!r:.300} is not a host name or an IP address")
    port = match["port"]
    return host, port_number(_NAMED_PORTS.get(port, port)) if port else default_port


def port_number(text: str) -> int:
    digits = re.fullmatch(r" *\+?0*([0-9]{1,5})", text)
    if not digits or not 0 < int(digits[1]) < 65536:
        raise ValueError(f"the port must be a number from 1 to 65535, not {text!r:.20}")
    return int(digits[1])


def join_host_port(host: str, port: int) -> str:
    """The one spelling of an IP address and a port, which is also grpcio's."""
    address = ipaddress.ip_address(host)
    return f"[{address}]:{port}" if address.version == 6 else f"{address}:{port}"


def is_ip(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return host.isprintable()  # the zone of an IPv6 address can be any text


def is_name(host: str) -> bool:
    host = host.removesuffix(".")
    return len(host) <= _LONGEST_NAME and all(map(_LABEL.fullmatch, host.split(".")))


def family(address: str) -> int:
    """4 or 6, for what `join_host_port` made."""
    return 6 if address.startswith("[") else 4


def literal_target(address: str) -> str:
    """The target under which grpcio dials exactly this address."""
    return f"ipv{family(address)}:{quote(address, safe='[]:')}"
