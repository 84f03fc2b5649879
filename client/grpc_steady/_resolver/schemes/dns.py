"""`host:port`, `dns:///host:port` and `dns://server/host:port`: a name's A and AAAA records."""

from dataclasses import replace

from grpc_steady._resolver.address import is_ip, join_host_port, split_host_port
from grpc_steady._resolver.host import Host
from grpc_steady._resolver.polling import Polling
from grpc_steady._resolver.resolver import Resolver, shared
from grpc_steady._resolver.uri import Target, Uri


def parse(uri: Uri) -> Target:
    name, nameserver = uri.name("host:port", may_name_server=True), uri.nameserver()
    host, port = split_host_port(name)
    target = Target(text=uri.text, host=host, port=port, nameserver=nameserver, authority=name)
    if is_ip(host):
        return replace(target, addresses=(join_host_port(host, port),))

    def resolver() -> Resolver:
        key = (host.lower(), port, nameserver)
        return shared((uri.scheme, key), lambda: Polling(Host(*key).look_up, may_be_partial=True))

    return replace(target, resolver=resolver)
