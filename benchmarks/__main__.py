"""Run the chosen cases. Markdown goes to standard output, and progress to standard error."""

import argparse
import os
import platform
import shutil
import sys
from fnmatch import fnmatchcase
from importlib.metadata import version

from tabulate import tabulate

from benchmarks.cases import TABLES, growth
from benchmarks.processes import serving
from benchmarks.table import Rig, Table
from grpc_steady._support.durations import parse_duration


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="a name or its start; * matches anything")
    parser.add_argument("--list", action="store_true", help="print the names and run nothing")
    parser.add_argument("--time", type=parse_duration, default=2.5, help="spent on a case (default: 2.5s)")
    parser.add_argument("--envoy", metavar="PATH", help="the Envoy binary (default: the one on PATH, if any)")
    options = parser.parse_args()

    names = [name for table in TABLES for name in table.cases]
    chosen: set[str] = set()
    for pattern in options.cases or ["*"]:
        matches = [name for name in names if fnmatchcase(name.lower(), f"{pattern.lower()}*")]
        if not matches:
            parser.error(f"no case matches {pattern!r}: see --list")
        chosen.update(matches)
    if options.list:
        print(*(name for name in names if name in chosen), sep="\n")
        return
    envoy = shutil.which(options.envoy or "envoy")
    if options.envoy and not envoy:
        parser.error(f"--envoy: {options.envoy} is not a program")

    print(_machine(), flush=True)
    with serving("benchmarks.echo", str(growth.ADDRESSES)) as (_, backends):
        rig = Rig(backends=backends, seconds=options.time, envoy=envoy)
        for table in TABLES:
            _run(table, [name for name in table.cases if name in chosen], rig)


def _machine() -> str:
    return (
        f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, grpcio {version('grpcio')}, protobuf {version('protobuf')}. "
        "Servers run in other processes, on loopback. Contenders take short turns; a figure is the median "
        "turn, and a ratio or difference is the median of those within a round."
    )


def _run(table: Table, names: list[str], rig: Rig) -> None:
    rows = []
    for name in names:
        print(f"{name} ...", file=sys.stderr)
        rows.append({"Case": f"`{name}`", **table.cases[name](rig)})
    if rows:
        markdown = tabulate(rows, headers="keys", tablefmt="github", disable_numparse=True)
        print(f"\n## {table.title}\n\n{table.method}\n\n{markdown}", flush=True)


if __name__ == "__main__":
    main()
