"""An echo server, `sync` or `aio`, on two ports: bare, and with an `Admission` that always has room."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from grpc_steady.server import Admission, aio

METHOD = "/bench.Echo/unary_unary"
WORKERS = 128


def _listen(server: Any, echo: Any) -> str:
    server.add_registered_method_handlers(
        "bench.Echo", {"unary_unary": grpc.unary_unary_rpc_method_handler(echo)}
    )
    return f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"


def _serve() -> None:
    chains: list[list[Any]] = [[], [Admission(WORKERS)]]
    servers = [grpc.server(ThreadPoolExecutor(WORKERS), interceptors=chain) for chain in chains]
    addresses = [_listen(server, lambda request, context: request) for server in servers]
    for server in servers:
        server.start()
    print(*addresses, flush=True)
    servers[0].wait_for_termination()


async def _serve_aio() -> None:
    async def echo(request: bytes, context: object) -> bytes:
        return request

    chains: list[list[Any]] = [[], [aio.Admission(WORKERS)]]
    servers = [grpc.aio.server(interceptors=chain) for chain in chains]
    addresses = [_listen(server, echo) for server in servers]
    for server in servers:
        await server.start()
    print(*addresses, flush=True)
    await servers[0].wait_for_termination()


if __name__ == "__main__":
    asyncio.run(_serve_aio()) if sys.argv[1] == "aio" else _serve()
