"""`ipv4:10.0.0.1:443,10.0.0.2:443` and `ipv6:[::1]:443`: a fixed list."""

import ipaddress

from grpc_steady._resolver.address import join_host_port, split_host_port
from grpc_steady._resolver.uri import Target, Uri


def parse(uri: Uri) -> Target:
    listed = uri.name("address:port,address:port").removesuffix("/").split(",")
    entries = [split_host_port(entry) for entry in map(str.strip, listed) if entry]
    if not entries:
        raise ValueError("the list is empty")
    for host, _ in entries:
        if f"ipv{ipaddress.ip_address(host).version}" != uri.scheme:
            raise ValueError(f"{host} is not an {uri.scheme} address")
    return Target(text=uri.text, addresses=tuple(dict.fromkeys(join_host_port(*entry) for entry in entries)))
