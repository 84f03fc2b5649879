"""Parses gRPC's target syntax, and lists the schemes."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module

from grpc_steady._resolver.schemes import dns, grpcio, literal
from grpc_steady._resolver.uri import Target, Uri
from grpc_steady._support.text import printable


def _on_use(module: str) -> Callable[[Uri], Target]:
    """For a scheme whose imports a program should pay for only if it has such a target."""

    def parse(uri: Uri) -> Target:
        target: Target = import_module(f"grpc_steady._resolver.schemes.{module}").parse(uri)
        return target

    return parse


_SCHEMES: dict[str, Callable[[Uri], Target]] = {
    "dns": dns.parse,
    "ipv4": literal.parse,
    "ipv6": literal.parse,
    "kubernetes": _on_use("kubernetes"),
    "srv": _on_use("srv"),
    "mdns": _on_use("mdns"),
    "unix": grpcio.parse,
    "unix-abstract": grpcio.parse,
    "vsock": grpcio.parse,
    "xds": grpcio.parse,
    "google-c2p": grpcio.parse,
}


def parse_target(text: str | bytes) -> Target:
    if not isinstance(text, str | bytes):
        raise TypeError(f"target must be a string, not {text!r}")
    try:
        return _parse((text.decode() if isinstance(text, bytes) else text).strip())
    except ValueError as error:
        raise ValueError(f"invalid target {text!r:.300}: {error}") from None


def _parse(text: str) -> Target:
    scheme, colon, rest = text.partition(":")
    scheme = scheme.lower()
    parse = _SCHEMES.get(scheme) if colon else None
    if parse is grpcio.parse:
        return parse(Uri(text, scheme, "", rest, ""))
    # A host may be called after a scheme.
    if parse is None or rest.isdigit() or rest in ("http", "https"):
        if rest.startswith("//"):
            raise ValueError(f"the scheme {printable(scheme, 40)}:// is unknown; write host:port")
        parse, scheme, rest = dns.parse, "dns", f"///{text}"
    uri = Uri.split(text, scheme, rest)
    return replace(parse(uri), ignored=uri.query)
