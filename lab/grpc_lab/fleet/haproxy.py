"""One HAProxy for all of a fleet's callers."""

import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from grpc_lab.fleet.shape import Shape


def config(shape: Shape, addresses: Sequence[str], rules: Sequence[str], listener: int) -> str:
    """With `maxconn`, calls wait in HAProxy's own queue until a server has a free worker."""
    servers = (
        f"server s{n} {address} proto h2 maxconn {shape.workers}" for n, address in enumerate(addresses)
    )
    section = [
        "mode http",
        f"bind fd@{listener} proto h2",
        "option abortonclose",
        "http-reuse always",
        "timeout connect 10s",
        "timeout client 1h",
        "timeout server 1h",
        "default-server weight 100",  # many points for each server on a hash ring
        *rules,
        *servers,
    ]
    lines = ["global", "  nbthread 1", "  maxconn 2000", "listen fleet", *(f"  {line}" for line in section)]
    return "\n".join(lines) + "\n"


@contextmanager
def running(binary: str, rules: Sequence[str], shape: Shape, addresses: Sequence[str]) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        file = Path(folder, "haproxy.cfg")
        file.write_text(config(shape, addresses, rules, listener.fileno()))
        command, inherited = [binary, "-db", "-f", str(file)], [listener.fileno()]
        checked = subprocess.run([*command, "-c"], pass_fds=inherited, capture_output=True, text=True)
        if checked.returncode:
            raise RuntimeError(f"{binary} refused its settings: {checked.stderr.strip()[-500:]}")
        with subprocess.Popen(command, pass_fds=inherited) as process:
            try:
                yield [f"127.0.0.1:{listener.getsockname()[1]}"] * shape.callers
            finally:
                process.kill()
