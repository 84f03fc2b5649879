"""Carries out `grpc-lab list`, `demo` and `run`."""

import argparse
import importlib.util
import os
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from grpc_lab import catalog, runner
from grpc_lab.catalog import FLEETS, Scenario
from grpc_lab.clients.names import PROXIES, proxy_of
from grpc_lab.lab import Setup
from grpc_lab.output import data, markdown, terminal
from grpc_lab.results import Result
from grpc_steady_tools.cli.exits import abandon_stdout

_INTERRUPTED = 130


class UsageError(Exception):
    """The command cannot be carried out as it was given."""


def execute(args: argparse.Namespace) -> int:
    if args.command == "list":
        _show(_listing())
        return 0
    scenarios, setup = (
        (catalog.select(catalog.DEMO), Setup(brief=True)) if args.command == "demo" else _chosen(args)
    )
    _check_outputs(args)
    results = _run(scenarios, setup, show=not args.json)
    interrupted = len(results) < len(scenarios)
    _show(data.render(results, interrupted=interrupted) if args.json else terminal.verdict(results))
    failed = any(result.problems for result in results)
    if failed:
        _mention_load()
    _write_outputs(args, results)
    return _INTERRUPTED if interrupted else int(failed)


def _listing() -> str:
    scenarios = catalog.everything()
    width = max(len(scenario.name) for scenario in scenarios)
    return "\n\n".join(
        "\n".join([group, *(f"  {s.name:{width}}  {s.title}" for s in scenarios if s.group == group)])
        for group in catalog.GROUPS
    )


def _chosen(args: argparse.Namespace) -> tuple[list[Scenario], Setup]:
    if args.all == bool(args.names):
        raise UsageError("give either the names of scenarios or --all; `grpc-lab list` names them")
    try:
        scenarios = catalog.select(args.names or catalog.GROUPS)
    except ValueError as error:
        raise UsageError(error) from None
    every_flag = dict.fromkeys(flag for scenario in catalog.everything() for flag in scenario.flags)
    flags = {flag: value for flag in every_flag if (value := getattr(args, flag)) is not None}
    for scenario in scenarios:
        _check_flags(scenario, flags)
    programs = {name: getattr(args, name) or shutil.which(name) for name in PROXIES}
    for client in flags.get("clients", ()):
        if (program := proxy_of(client)) and not programs[program]:
            raise UsageError(
                f"--clients asks for {PROXIES[program]}, which is not on PATH: give it with --{program}"
            )
    return scenarios, Setup(flags=flags, programs=programs)


def _check_flags(scenario: Scenario, flags: Mapping[str, Any]) -> None:
    for flag in flags:
        if flag not in scenario.flags:
            takers = ", ".join(other.name for other in catalog.everything() if flag in other.flags)
            raise UsageError(
                f"--{flag.replace('_', '-')} does not apply to {scenario.name}: it is for {takers}"
            )
    for kind, choices in (("client", scenario.clients), ("cell", scenario.cells)):
        for name in flags.get(f"{kind}s", ()):
            if name not in choices:
                raise UsageError(f"{scenario.name} has no {kind} {name!r}: choose from {', '.join(choices)}")


def _check_outputs(args: argparse.Namespace) -> None:
    """Before the run, so that a mistake does not cost its minutes."""
    if (args.report or args.charts) and not all(map(importlib.util.find_spec, ["matplotlib", "jinja2"])):
        raise UsageError(
            "--report and --charts need the `report` extra: "
            'run `pip install ".[report]"` in a checkout, or `pip install matplotlib jinja2`'
        )
    for file in filter(None, [args.markdown, args.report]):
        if file.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
            raise UsageError(f"cannot write {file}: give a file in a folder that exists and is writable")
    if args.charts:
        try:
            args.charts.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot make the folder {args.charts}: {error.strerror}") from None
        if not os.access(args.charts, os.W_OK):
            raise UsageError(f"cannot write to the folder {args.charts}")


def _run(scenarios: Sequence[Scenario], setup: Setup, show: bool) -> list[Result]:
    """After Ctrl-C or SIGTERM, return the results so far."""
    results = []
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if show and any(scenario.group != FLEETS for scenario in scenarios):
            _show(terminal.LEGEND + "\n")
        for result in runner.run(scenarios, setup, _progress):
            results.append(result)
            _progress()
            if show:
                _show(terminal.render(result))
    except KeyboardInterrupt:
        _progress()
        print(f"grpc-lab: interrupted after {len(results)} of {len(scenarios)} scenarios", file=sys.stderr)
    finally:
        signal.signal(signal.SIGTERM, previous)
    return results


def _show(text: str) -> None:
    """A reader that leaves, as `head` does, must not cost the files that were asked for."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        abandon_stdout()


def _progress(step: str = "", detail: str = "") -> None:
    text = f"{step} {detail}".strip()
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)
    elif text:
        print(text, file=sys.stderr, flush=True)


def _mention_load() -> None:
    load, cores = os.getloadavg()[0], os.cpu_count() or 1
    if load > cores:
        print(f"grpc-lab: a load average of {load:.1f} on {cores} cores spoils timings", file=sys.stderr)


def _write_outputs(args: argparse.Namespace, results: Sequence[Result]) -> None:
    if not results:
        return
    files: dict[Path, bytes] = {}
    if args.markdown:
        files[args.markdown] = markdown.render(results).encode()
    if args.report or args.charts:
        from grpc_lab.output import plots, report

        charts = {result.name: chart for result in results if (chart := plots.png(result))}
        if args.report:
            files[args.report] = report.render(results, charts).encode()
        if args.charts:
            files.update({args.charts / f"{name}.png": chart for name, chart in charts.items()})
    for file, content in files.items():
        try:
            file.write_bytes(content)
        except OSError as error:
            raise UsageError(f"cannot write {file}: {error.strerror}") from None
        print(f"wrote {file}", file=sys.stderr)
