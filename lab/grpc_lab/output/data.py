"""A run's figures as one JSON object. Times are seconds; a time that never came is null."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from grpc_lab.figures import Value
from grpc_lab.output import environment
from grpc_lab.results import Result


def render(results: Sequence[Result], *, interrupted: bool = False) -> str:
    run = {
        "passed": not interrupted and not any(result.problems for result in results),
        "environment": environment(),
        "scenarios": [_scenario(result) for result in results],
    }
    return json.dumps(run, indent=2, allow_nan=False)


def _scenario(result: Result) -> dict[str, Any]:
    load = result.workload
    return {
        "name": result.name,
        "title": result.title,
        "passed": not result.problems,
        "error": result.error,
        "duration": result.duration,
        "workload": load and {**asdict(load), "duration": load.measured, "deadline": load.deadline},
        "servers": result.servers,
        "units": {figure.name: figure.unit for figure in result.figures},
        "rows": [
            {
                "name": row.name,
                "settings": row.settings,
                "figures": {figure.name: _finite(value) for figure, value in row.figures.items()},
                "errors": row.errors(),
            }
            for row in result.rows
        ],
        "expectations": [
            {"row": check.row, "figure": check.figure.name, "expected": check.wanted, "held": check.held}
            for check in result.checks
        ],
        "peer_wins": result.peer_wins(),
        "skipped": result.skipped,
        "notes": result.notes,
    }


def _finite(value: Value) -> Value | None:
    return value if isinstance(value, str) or math.isfinite(value) else None
