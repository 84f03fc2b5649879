"""The `grpc-lab` command's arguments. What they start is imported late, so that --help is quick."""

import argparse
import os
import shutil
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

from grpc_lab.clients.names import PROXIES
from grpc_steady._support.durations import parse_duration
from grpc_steady_tools.cli.streams import run_with_streams


def main(argv: Sequence[str] | None = None) -> int:
    return run_with_streams("grpc-lab", lambda: _run(argv))


def _run(argv: Sequence[str] | None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    # grpcio logs each GOAWAY and failed ping, which scenarios provoke on purpose.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    from grpc_lab import commands

    try:
        return commands.execute(args)
    except commands.UsageError as error:
        parser.exit(2, f"grpc-lab: {error}\n")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="grpc-lab",
        description="Runs the steady channel, plain grpcio and Envoy against slow and failing servers.",
        epilog="Exit status: 0 if every expectation held, 1 if one did not, 2 for a mistake in the command.",
    )
    parser.add_argument("--version", action="version", version=f"grpc-lab {version('grpc-steady')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser("list", help="name the scenarios")
    _add_outputs(commands.add_parser("demo", help="run the short scenarios, in under a minute"))

    run = commands.add_parser("run", help="run scenarios or groups of them by name")
    run.add_argument("names", nargs="*", metavar="NAME", help="a scenario or a group, from `grpc-lab list`")
    run.add_argument("--all", action="store_true", help="run every scenario, in about fifteen minutes")
    _add_outputs(run)

    add = run.add_argument_group("for the groups `rivals` and `fleets`").add_argument
    for program, name in PROXIES.items():
        add(
            f"--{program}",
            type=_program,
            metavar="PATH",
            help=f"{name}'s binary (default: on PATH, or skip it)",
        )
    add("--clients", type=_names, metavar="A,B", help="run only these, by their names in the tables")
    add("--backends", type=_within(int, 2, 100), help="servers (default: 3 for rivals, 6 for fleets)")
    add("--duration", type=_within(parse_duration, 0.5, 600, "s"), help="measured for each client")

    add = run.add_argument_group("for the group `rivals`").add_argument
    add("--latency", type=_within(parse_duration, 0.001, 5, "s"), help="of a healthy backend (default: 5ms)")
    add("--rate", type=_within(float, 1, 10_000), help="calls a second (default: 100)")
    add("--mix", action="store_true", default=None, help="add slow calls and idle streams to the channel")

    add = run.add_argument_group("for the group `fleets`").add_argument
    add("--workers", type=_within(int, 1, 64), help="of each server (default: 2)")
    add("--callers", type=_within(int, 1, 500), help="channels, each like a separate program (default: 24)")
    add("--load", type=_within(float, 0.01, 5), help="work offered over capacity, such as 0.8")
    add("--cost", type=_within(parse_duration, 0.001, 10, "s"), help="of the mean call (default: 80ms)")
    add(
        "--costs",
        type=str.lower,
        choices=("equal", "mixed", "skewed"),
        help="how they vary (default: skewed)",
    )
    add("--unequal", type=_within(float, 1, 100), metavar="TIMES", help="make every second server slower")
    add("--request-size", type=_within(int, 0, 32_000_000), metavar="BYTES", help="pad each request to this")
    add("--round-trip", type=_within(parse_duration, 0, 1, "s"), help="network delay to each server and back")
    add("--sync", action="store_true", default=None, help="call from threads, not from an event loop")
    add("--aio-servers", action="store_true", default=None, help="serve with grpc.aio, not a thread pool")
    add("--seed", type=int, help="draws other calls (default: 1)")
    add("--cells", type=_names, metavar="A,B", help="run only these parts of a scenario that has several")
    return parser


def _add_outputs(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", action="store_true", help="print one JSON object in place of the text")
    add("--markdown", type=Path, metavar="FILE", help="write the figures as Markdown tables")
    add("--report", type=Path, metavar="FILE", help="write one HTML page (needs the `report` extra)")
    add(
        "--charts",
        type=Path,
        metavar="FOLDER",
        help="write the report's charts as PNG files (the same extra)",
    )


def _within(parse: Callable[[str], float], low: float, high: float, unit: str = "") -> Callable[[str], float]:
    def convert(text: str) -> float:
        try:
            value = parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None
        if not low <= value <= high:
            raise argparse.ArgumentTypeError(f"{text!r} is not between {low}{unit} and {high}{unit}")
        return value

    return convert


def _names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip().lower().replace("_", "-") for name in text.split(",")))


def _program(text: str) -> str:
    if found := shutil.which(os.path.expanduser(text)):
        return found
    raise argparse.ArgumentTypeError(f"{text!r} is not a program that can be run")
