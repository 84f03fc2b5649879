"""The entry point. It loads a command only once it is chosen, so that `--help` is quick."""

import asyncio
import io
import os
import signal
import sys
from collections.abc import Sequence

from grpc_steady._support.text import printable
from grpc_steady_tools.cli.arguments import parse_arguments
from grpc_steady_tools.cli.exits import CommandError, Exit, abandon_stdout


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
    # grpcio's own log repeats what the commands say, and quotes servers without escaping.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if arguments.command == "call":
        from grpc_steady_tools.cli.call import prepare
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
    except BrokenPipeError:
        return abandon_stdout()
