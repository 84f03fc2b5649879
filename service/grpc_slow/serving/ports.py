"""Opens a server's port, or says in one line why it cannot."""

import errno
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc

from grpc_slow import addresses
from grpc_slow.settings import StartError

_REASONS = {
    errno.EADDRINUSE: "the port is already in use",
    errno.EACCES: "permission denied (a port below 1024 needs privileges)",
    errno.EADDRNOTAVAIL: "this machine has no such address",
}
_NO_SUCH_FAMILY = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)


def listen(server: grpc.aio.Server, address: str, credentials: grpc.ServerCredentials | None) -> str:
    """Return the address that `server` now has, with the port filled in."""
    # grpcio gives no reason for a failure, and takes half of `localhost` if the other half is in use.
    for trial in bind(address):
        trial.close()
    with _explained(address):
        port = (
            server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
        )
    return address if address.startswith("unix:") else addresses.join(addresses.split(address)[0], port)


def bind(address: str) -> list[socket.socket]:
    """Return a bound socket for each IP address that this machine has of the name, all on one port."""
    with _explained(address), ExitStack() as unless_all_bind:
        if address.startswith("unix:"):
            bound = [_bind_path(addresses.path_of(address), unless_all_bind)]
        else:
            bound = _bind_port(*addresses.split(address), unless_all_bind)
        unless_all_bind.pop_all()
        return bound


def is_same(own: str, other: str) -> bool:
    """Return whether `other` plainly leads back to the server that listens on `own`."""
    if own.startswith("unix:") or other.startswith("unix:"):
        return own == other
    (own_host, own_port), (host, port) = addresses.split(own), addresses.split(other)
    here = {"localhost", "127.0.0.1", "0.0.0.0", "::"}
    return own_port == port and (own_host == host or {own_host, host} <= here)


@contextmanager
def _explained(address: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, UnicodeError) as error:
        reason = _REASONS.get(getattr(error, "errno", 0)) or getattr(error, "strerror", None) or error
        raise StartError(f"cannot listen on {address}: {reason}") from None


def _bind_port(host: str, port: int, cleanup: ExitStack) -> list[socket.socket]:
    candidates = dict.fromkeys(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    bound, missing = [], 0
    for family, kind, protocol, _, where in candidates:
        try:
            with ExitStack() as unless_it_binds:
                listener = unless_it_binds.enter_context(socket.socket(family, kind, protocol))
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                listener.bind((where[0], port, *where[2:]))
                cleanup.push(unless_it_binds.pop_all())
        except OSError as error:
            missing += 1
            if error.errno not in _NO_SUCH_FAMILY or missing == len(candidates):
                raise
        else:
            bound.append(listener)
            port = listener.getsockname()[1]
    return bound


def _bind_path(path: str, cleanup: ExitStack) -> socket.socket:
    with socket.socket(socket.AF_UNIX) as trial:
        # grpcio would delete a live server's socket file and take its place.
        if trial.connect_ex(path) == 0:
            raise OSError(errno.EADDRINUSE, "in use")
    if Path(path).is_socket():
        Path(path).unlink()
    listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    listener.bind(path)
    return listener
