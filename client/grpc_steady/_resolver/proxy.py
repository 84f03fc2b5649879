"""Whether grpcio would reach a host through an HTTP proxy.

grpcio decides by the target that it dials, and we dial addresses. So its rule is applied to the name first.
We differ in one point: a dot at the end of a name does not make it another name.
"""

import ipaddress
import os
import re
from typing import NamedTuple

from grpc_steady._support.text import printable

OPTION = "grpc.http_proxy"

_URL = re.compile(r"http://(?:[^/?#]*@)?(?P<address>[^@/?#]+)(?P<rest>[/?#].*)?", re.IGNORECASE | re.DOTALL)


class Proxy(NamedTuple):
    url: str
    """It may hold a password."""
    note: str


def proxy_for(host: str, *, proxy_option: str | bytes | None, enabled_option: int | None) -> Proxy | None:
    source, url = _first_set("grpc_proxy", "https_proxy", "http_proxy")
    if proxy_option is not None:
        source, url = f"the option {OPTION}", os.fsdecode(proxy_option)
    parts = _URL.fullmatch(url)
    if enabled_option == 0 or not parts:
        return None
    if any(_covers(entry.strip(), host) for entry in _first_set("no_grpc_proxy", "no_proxy")[1].split(",")):
        return None
    # A bare slash in a password makes the password's start look like the address.
    address = "an invalid address" if "@" in (parts["rest"] or "") else printable(parts["address"], 300)
    return Proxy(url, f"connections go through the proxy at {address}, as {source} says")


def _covers(entry: str, host: str) -> bool:
    if "/" in entry:
        try:
            return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
        except ValueError:
            return False
    suffix = entry.removeprefix(".").removesuffix(".").lower()
    return bool(suffix) and f".{host}".removesuffix(".").lower().endswith(f".{suffix}")


def _first_set(*names: str) -> tuple[str, str]:
    return next(((name, os.environ[name]) for name in names if name in os.environ), ("", ""))
