"""The entry point. It loads a command only once it is chosen, so that `--help` is quick."""

import asyncio
import os
import signal
import sys
from collections.abc import Sequence

from grpc_steady._support.text import printable
from grpc_steady_tools.cli.arguments import parse_arguments
from grpc_steady_tools.cli.exits import CommandError, Exit
from grpc_steady_tools.cli.streams import run_with_streams


def main(argv: Sequence[str] | None = None) -> int:
    return run_with_streams("grpc-steady", lambda: _run(sys.argv[1:] if argv is None else argv))


def _run(argv: Sequence[str]) -> int:
    arguments = parse_arguments(argv)
    if arguments.command == "run":
        from grpc_steady_tools.cli.run import run

        return run(list(argv[1:]))
    # grpcio's own log repeats what the commands say, and quotes servers without escaping.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if arguments.command == "call":
        from grpc_steady_tools.cli.call import prepare
    elif arguments.command == "config":
        from grpc_steady_tools.cli.config import prepare
    else:
        from grpc_steady_tools.cli.probe import prepare
    try:
        return asyncio.run(prepare(arguments))
    except CommandError as error:
        print(f"grpc-steady: {printable(str(error))}", file=sys.stderr)
        if error.cure:
            print(f"  {error.cure}", file=sys.stderr)
        return error.code
    except KeyboardInterrupt:
        return Exit.SIGNAL_BASE + signal.SIGINT
