"""A result as plain text: timeline, figures, the reason, and the verdict."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence

from grpc_lab.results import Result, Row
from grpc_steady._support.durations import format_duration
from grpc_steady._support.text import printable

LEGEND = (
    "Timelines run left to right. A, B, C: an answer from that server (the case flips on a new connection).\n"
    "-: calls are waiting.  !: a call failed.  *: an attempt began (#: many).  ^: what the scenario did."
)
_WIDTH = 100
_CELLS = 60


def render(result: Result) -> str:
    indent = max((len(row.name) for row in result.rows), default=0)
    parts = [
        _wrap(str(result.workload or "")),
        _timeline(result, indent),
        _table(result),
        _wrap(result.why),
        [
            *(line for note in result.notes for line in _wrap(note)),
            *(f"skipped {name}: {reason}" for name, reason in result.skipped.items()),
            *(line for win in result.peer_wins() for line in _wrap(f"a peer wins on {win}")),
            *(f"FAILED {printable(problem)}" for problem in result.problems),
            *_errors_behind_misses(result),
        ],
    ]
    blocks = ["\n".join(f"  {line}".rstrip() for line in part) for part in parts if part]
    return f"== {result.name}: {result.title}\n" + "\n\n".join(blocks) + "\n"


def verdict(results: Sequence[Result]) -> str:
    checks = [check for result in results for check in result.checks]
    took = format_duration(sum(result.duration for result in results))
    line = f"{sum(check.held for check in checks)} of {len(checks)} expectations held, in {took}."
    failed = [result.name for result in results if result.problems]
    return f"{line} FAILED: {', '.join(failed)}" if failed else line


def _errors_behind_misses(result: Result) -> list[str]:
    missed = {check.row for check in result.checks if not check.held}
    return [
        f"  {row.name}, {count} x {printable(error, 200)}"
        for row in result.rows
        if row.name in missed
        for error, count in row.errors().most_common(3)
    ]


def _wrap(text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH - 2)


def _timeline(result: Result, indent: int) -> list[str]:
    span = result.span
    if not span:
        return []
    lines = [f"{'':{indent}}  0{format_duration(span):>{_CELLS - 1}}"]
    drawn = [row for row in result.rows if row.calls or row.attempts]
    marks = [{_cell(mark.time, span): mark.label for mark in row.marks} for row in drawn]
    for row, own, following in zip(drawn, marks, [*marks[1:], {}], strict=True):
        lines.append(f"{row.name:{indent}}  {_strip(row, span)}")
        if list(own.values()) != list(following.values()):
            lines += [f"{'':{indent + cell}}  ^ {label}" for cell, label in own.items()]
    return lines


def _cell(moment: float, span: float) -> int:
    return min(_CELLS - 1, max(0, int(moment / span * _CELLS)))


def _strip(row: Row, span: float) -> str:
    cells = [" "] * _CELLS
    for call in row.calls:
        first, last = _cell(call.start, span), _cell(call.end, span)
        cells[first : last + 1] = "-" * (last + 1 - first)
    for cell, count in Counter(_cell(moment, span) for moment in row.attempts).items():
        cells[cell] = "#" if count >= 10 else "*"
    by_server: defaultdict[str, list[str]] = defaultdict(list)
    for connection in row.calls.connections():
        by_server[connection.server].append(connection.name)
    for call in sorted(row.calls.good, key=lambda call: call.end):
        letter = call.server[0]
        flipped = by_server[call.server].index(call.connection) % 2
        cells[_cell(call.end, span)] = letter.lower() if flipped else letter
    for call in row.calls.failed:
        cells[_cell(call.end, span)] = "!"
    return "".join(cells)


def _table(result: Result) -> list[str]:
    """Short values stand in columns. Sentences go under their row."""
    if not result.rows:
        return []
    figures = result.columns
    table = [["", *(figure.name for figure in figures)]]
    table += [[row.name, *(row.shown(figure) for figure in figures)] for row in result.rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = []
    for row, (name, *values) in zip([Row(""), *result.rows], table, strict=True):
        lines.append("  ".join([name.ljust(widths[0]), *map(str.rjust, values, widths[1:], strict=False)]))
        for figure in result.sentences:
            if row.shown(figure):
                text = f"{figure.name}: {row.shown(figure)}"
                lines += textwrap.wrap(text, _WIDTH - 2, initial_indent="    ", subsequent_indent="      ")
    return lines
