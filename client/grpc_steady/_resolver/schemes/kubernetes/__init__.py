"""`kubernetes:///orders.shop:grpc`: the pods of a Service, as the API server tells of them."""

import re

from grpc_steady._resolver.address import port_number
from grpc_steady._resolver.resolver import shared
from grpc_steady._resolver.schemes.kubernetes.slices import Service
from grpc_steady._resolver.schemes.kubernetes.watcher import SliceWatcher
from grpc_steady._resolver.uri import Target, Uri
from grpc_steady._resolver.watching import Watching

_FORM = "service.namespace:port"
_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
# The rest of the Service's DNS name may follow, for a certificate that has it.
_TARGET = re.compile(
    rf"(?P<host>(?P<name>{_LABEL})(?:\.(?P<namespace>{_LABEL})(?:\.svc(?:\.{_LABEL}){{0,8}}\.?)?)?)"
    rf"(?::(?P<port>{_LABEL}))?",
    re.IGNORECASE | re.ASCII,
)


def parse(uri: Uri) -> Target:
    parts = _TARGET.fullmatch(uri.name(_FORM))
    if not parts:
        raise ValueError(f"expected {_FORM}, where the port is a name or a number")
    port = parts["port"] and (
        port_number(parts["port"]) if parts["port"].isdigit() else parts["port"].lower()
    )
    service = Service(parts["name"].lower(), parts["namespace"] and parts["namespace"].lower(), port)
    return Target(
        text=uri.text,
        resolver=lambda: shared((uri.scheme, service), lambda: Watching(lambda: SliceWatcher(service))),
        authority=f"{parts['host']}:{port}" if isinstance(port, int) else parts["host"],
        is_local=True,
    )
