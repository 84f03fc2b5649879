"""One look-up of a host, made as a channel makes it."""

from grpc_steady._resolver.host import Host
from grpc_steady._resolver.queries import Answer
from grpc_steady._resolver.resolver import LookupFailed
from grpc_steady._resolver.uri import Nameserver

__all__ = ["Answer", "LookupFailed", "ask_nameserver", "ask_system"]


def ask_system(host: str, port: int) -> Answer:
    return Host(host, port).addresses()


def ask_nameserver(nameserver: Nameserver, host: str, port: int) -> Answer:
    return Host(host, port, nameserver).addresses()
