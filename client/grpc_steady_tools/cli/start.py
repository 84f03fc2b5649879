"""The entry point. `run` delays a program's start, so it gets by without the other commands' imports."""

import sys


def main() -> int:
    if sys.argv[1:2] == ["run"]:
        from grpc_steady_tools.cli.run import run

        return run(sys.argv[2:])
    from grpc_steady_tools.cli.main import main

    return main()
