"""`host:port` texts."""

import re

_HOST_PORT = re.compile(r"(?:\[([0-9a-f:.]+(?:%\w+)?)\]|([\w.-]{1,254})):(\d{1,5})", re.IGNORECASE)


def split(address: str) -> tuple[str, int]:
    match = _HOST_PORT.fullmatch(address)
    if not match or int(match[3]) > 65535:
        raise ValueError(
            f"{address!r} is not HOST:PORT, such as 127.0.0.1:50051, 0.0.0.0:50051 or [::1]:50051"
        )
    return match[1] or match[2], int(match[3])


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def path_of(address: str) -> str:
    return address.removeprefix("unix:").removeprefix("//")


def checked(address: str) -> str:
    """Return `address` if it is `host:port` or `unix:path`."""
    if not (address.startswith("unix:") and address.removeprefix("unix:")):
        split(address)
    return address
