"""Runs one server until a signal stops it."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from grpc_slow import tasks
from grpc_slow.cli.parser import parse, unknown_variables
from grpc_slow.settings import Settings, StartError
from grpc_steady._support.text import printable
from grpc_steady_tools.cli.streams import run_with_streams

if TYPE_CHECKING:
    from grpc_slow.server import SlowServer


def main() -> None:
    sys.exit(run_with_streams("grpc-slow", _main))


def _main() -> int:
    try:
        settings = parse(sys.argv[1:], os.environ)
    except ValueError as error:
        _say(f"{error} (see --help)")
        return 2
    for variable in unknown_variables(os.environ):
        _say(f"{variable} matches no flag, and has no effect (see --help)")
    run(settings, on_ready=lambda server: _say(server.describe()))
    return 0


def run(settings: Settings, on_ready: Callable[[SlowServer], None]) -> None:
    _log_errors()
    try:
        asyncio.run(_serve(settings, on_ready))
    except StartError as error:
        _say(str(error))
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


async def _serve(settings: Settings, on_ready: Callable[[SlowServer], None]) -> None:
    from grpc_slow.server import SlowServer  # --help should not wait for protobuf

    signals: asyncio.Queue[None] = asyncio.Queue()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, None)
    server = SlowServer(settings)
    await server.start()
    on_ready(server)

    await signals.get()
    _say("draining; a second signal stops at once")
    racers = [asyncio.create_task(server.drain()), asyncio.create_task(signals.get())]
    await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
    await server.stop()
    await tasks.settle(*racers)
    _say("stopped")


def _say(line: str) -> None:
    print(f"grpc-slow: {printable(line)}", file=sys.stderr, flush=True)


def _log_errors() -> None:
    handler = logging.StreamHandler()
    # grpcio logs this, with a traceback, whenever a caller leaves just as its answer is being sent.
    handler.addFilter(lambda record: not str(record.msg).startswith("ExecuteBatchError raised in core"))
    logging.basicConfig(format="grpc-slow: %(message)s", level=logging.ERROR, handlers=[handler])
