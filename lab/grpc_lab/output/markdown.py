"""A run's figures as Markdown tables, for a document or a pull request."""

import re
from collections.abc import Iterable, Sequence

from grpc_lab.output import environment
from grpc_lab.results import Result


def render(results: Sequence[Result]) -> str:
    return "\n\n".join([f"Measured on {environment()}.", *map(_section, results)]) + "\n"


def _section(result: Result) -> str:
    load = f": {result.workload}" if result.workload else ""
    table = [
        _line(["", *(figure.name for figure in result.figures)]),
        "|---|" + "".join("---|" if figure.unit == "text" else "--:|" for figure in result.figures),
        *(_line([row.name, *map(row.shown, result.figures)]) for row in result.rows),
    ]
    notes = [
        *result.notes,
        *(f"Skipped {name}: {reason}." for name, reason in result.skipped.items()),
        *(f"A peer wins on {win}." for win in result.peer_wins()),
        *(f"Missed: {problem}." for problem in result.problems),
    ]
    blocks = [
        f"### {result.title}",
        f"`grpc-lab run {result.name}`{load}.",
        "\n".join(table) if result.rows else "",
        "\n".join(f"- {_escape(note)}" for note in notes),
    ]
    return "\n\n".join(filter(None, blocks))


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escape, cells))} |"


def _escape(text: str) -> str:
    return re.sub(r"[\\`*|<\[]", r"\\\g<0>", " ".join(text.split()))
