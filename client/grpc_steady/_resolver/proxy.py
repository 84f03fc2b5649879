"""Whether grpcio would reach a name through an HTTP proxy.

grpcio decides by the target that it dials, and we dial addresses. So its rule is applied to the name first.
"""

import os


def uses_proxy(host: str, *, proxy_option: str | bytes | None, enabled_option: int | None) -> bool:
    if enabled_option == 0:
        return False
    proxy = _first_set("grpc_proxy", "https_proxy", "http_proxy") if proxy_option is None else proxy_option
    if not os.fsdecode(proxy).startswith("http://"):
        return False
    excluded = (
        entry.strip().removeprefix(".") for entry in _first_set("no_grpc_proxy", "no_proxy").split(",")
    )
    return not any(entry and f".{host}".lower().endswith(f".{entry}".lower()) for entry in excluded)


def _first_set(*names: str) -> str:
    return next((os.environ[name] for name in names if name in os.environ), "")
