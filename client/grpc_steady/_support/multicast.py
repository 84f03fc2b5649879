"""What the two ends of multicast discovery share. Importing this needs the `mdns` extra."""

import re
from ipaddress import IPv4Interface

try:
    import ifaddr
    import zeroconf  # noqa: F401
except ImportError:
    raise ImportError("multicast discovery needs zeroconf: pip install 'grpc-steady[mdns]'") from None

# RFC 6335's rule, but as long as a DNS label allows.
_NAME = re.compile(r"(?=.{1,62}$)(?=.*[a-z])[a-z0-9]+(?:-[a-z0-9]+)*", re.IGNORECASE | re.ASCII)


def service_type(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"{name!r:.100} is not a service's name: use up to 62 letters, digits and single hyphens, "
            "with no port or domain"
        )
    return f"_{name.lower()}._tcp.local."


def local_interfaces() -> frozenset[IPv4Interface]:
    return frozenset(
        IPv4Interface((address.ip, address.network_prefix))
        for adapter in ifaddr.get_adapters()
        for address in adapter.ips
        if isinstance(address.ip, str)  # an IPv6 address is a tuple
    )
