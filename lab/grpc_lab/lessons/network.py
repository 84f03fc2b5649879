"""Hosts, switches and a router, made of Linux network namespaces. No packet can leave them."""

import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_OWN_NAMESPACE = "/proc/thread-self/ns/net"
_CLOSED_PORT = 9
_LINK_TIMEOUT = 10.0  # a new link carries packets within a second


class NoNamespaces(Exception):
    """This machine cannot make them, for the reason given."""


class Host:
    """A new namespace, which the calling thread moves into. It lasts as long as the process."""

    address = ""

    def __init__(self) -> None:
        os.unshare(os.CLONE_NEWNET)
        self._namespace = os.open(_OWN_NAMESPACE, os.O_RDONLY)
        self.path = f"/proc/{os.getpid()}/fd/{self._namespace}"

    def move_in(self) -> None:
        os.setns(self._namespace, os.CLONE_NEWNET)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Sockets, threads and processes that are made in the block belong to this host for good."""
        with open(_OWN_NAMESPACE) as before:
            self.move_in()
            try:
                yield
            finally:
                os.setns(before, os.CLONE_NEWNET)

    def configure(self, *commands: str) -> None:
        program = shutil.which("ip", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"]))
        if not program:
            raise NoNamespaces("`ip` is not installed; it comes with iproute2")
        with self.entered():
            done = subprocess.run(
                [program, "-batch", "-"], input="\n".join(commands), capture_output=True, text=True
            )
        if done.returncode:
            raise NoNamespaces(f"`ip` cannot build the network: {' '.join(done.stderr.split())}")


class Network:
    """Subnets 10.0.N.0/24, each a switch, and a router between them.

    Make it in a process of its own, before any thread starts. That process leaves the machine's network.
    """

    def __init__(self, subnets: int) -> None:
        if sys.platform != "linux":
            raise NoNamespaces("network namespaces need Linux")
        try:
            if os.geteuid():
                _become_root_of_a_user_namespace()
            self._router = Host()
            Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        except OSError as error:
            raise NoNamespaces(
                f"this process may not make network namespaces ({error.strerror}): it needs root with "
                "CAP_SYS_ADMIN, or user namespaces, which containers and some distributions forbid"
            ) from None
        self._hosts = 0
        for subnet in range(subnets):
            self._router.configure(
                f"link add name switch{subnet} type bridge",
                f"address add 10.0.{subnet}.1/24 dev switch{subnet}",
                f"link set dev switch{subnet} up",
            )

    def add_host(self, subnet: int) -> Host:
        """Return it once it reaches the router."""
        with self._router.entered():
            host = Host()
        self._hosts += 1
        host.address, gateway, cable = (
            f"10.0.{subnet}.{self._hosts + 1}",
            f"10.0.{subnet}.1",
            f"cable{self._hosts}",
        )
        self._router.configure(
            f"link add name {cable} type veth peer name eth0 netns {host.path}",
            f"link set dev {cable} master switch{subnet} up",
        )
        host.configure(
            "link set dev lo up",
            f"address add {host.address}/24 broadcast + dev eth0",
            "link set dev eth0 up",
            f"route add default via {gateway}",
        )
        with host.entered(), suppress(ConnectionRefusedError):  # a refusal has been there and back
            socket.create_connection((gateway, _CLOSED_PORT), _LINK_TIMEOUT).close()
        return host


def _become_root_of_a_user_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    os.unshare(os.CLONE_NEWUSER)
    for name, text in (("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")):
        Path("/proc/self", name).write_text(text)
