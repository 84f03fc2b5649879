"""`grpc-steady probe`: surveys a target, and reports."""

import argparse
import sys
from collections.abc import Callable, Coroutine
from typing import Any

from grpc_steady_tools.cli.exits import CommandError, Exit
from grpc_steady_tools.cli.inputs import read_access, read_service_config, read_target
from grpc_steady_tools.cli.probe_report import as_json, as_text, as_toml
from grpc_steady_tools.cli.signals import run_until_signal
from grpc_steady_tools.probe.advice import Advice, advise
from grpc_steady_tools.probe.endpoint import UNIX
from grpc_steady_tools.probe.findings import Findings
from grpc_steady_tools.probe.services import names_in
from grpc_steady_tools.probe.survey import Survey

_EXITS = {"unreachable": Exit.UNREACHABLE, "unhealthy": Exit.UNHEALTHY}


def prepare(arguments: argparse.Namespace) -> Coroutine[Any, Any, int]:
    """Check all that can be checked without the server, and return the run."""
    target, config = read_target(arguments.target), arguments.service_config
    if not (target.resolver or target.addresses or target.text.startswith(UNIX)):
        raise CommandError(f"probe dials addresses itself, and only grpcio can resolve {target.text}")
    survey = Survey(
        target=target,
        access=read_access(arguments),
        timeout=arguments.timeout,
        health_service=arguments.health_service,
        expected_names=names_in(read_service_config(config)) if config else None,
        watch_for=arguments.watch,
        ping_for=arguments.pings,
        tell=lambda progress: print(progress, file=sys.stderr, flush=True),
    )
    return _run(survey, as_json if arguments.json else as_toml if arguments.toml else as_text)


async def _run(survey: Survey, render: Callable[[Findings, Advice | None], str]) -> int:
    signal = await run_until_signal(survey.run())
    findings = survey.findings
    if signal and not (findings.backends or findings.problem):
        return Exit.SIGNAL_BASE + signal
    advice = advise(findings, survey.health_service or "") if findings.reached else None
    print(render(findings, advice), flush=True)
    if signal:
        return Exit.SIGNAL_BASE + signal
    config_fits = survey.expected_names is None or findings.missing_methods == []
    return _EXITS.get(findings.status, Exit.OK if config_fits else Exit.CONFIG_MISMATCH)
