"""Draws a result with matplotlib: a timeline for each row, or bars where there is no timeline."""

import io
import math
from collections.abc import Mapping
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Picture
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from grpc_lab.calls import Calls
from grpc_lab.results import Result, Row
from grpc_steady._support.durations import format_duration

# Okabe and Ito's colours, which stay apart under colour blindness. Their red is kept for failures.
_SERVER_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c7b00"]
_FAILED, _INK, _FAINT = "#d02800", "#1f2933", "#9aa5b1"
_STYLE: Any = {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "axes.edgecolor": _FAINT}
_WIDTH = 9.0
_MOST_BARS = 24  # Up to this many calls are drawn as bars, more as dots.
# The shares of a panel that are kept for connections, at its foot, and for labels, at its top.
_CONNECTION_BAND, _LABEL_BAND = 0.22, 0.18


def png(result: Result) -> bytes | None:
    """Return None if the result has neither a timeline nor numbers."""
    with matplotlib.rc_context(_STYLE):
        picture = _timelines(result) if result.span else _bars(result)
        if picture is None:
            return None
        file = io.BytesIO()
        picture.savefig(file, format="png", dpi=160)
        return file.getvalue()


def _timelines(result: Result) -> Picture:
    rows = [row for row in result.rows if row.calls or row.attempts]
    servers = sorted({call.server for row in rows for call in row.calls.good})
    colours = {name: _SERVER_COLOURS[number % len(_SERVER_COLOURS)] for number, name in enumerate(servers)}
    durations = [call.duration for row in rows for call in (*row.calls.good, *row.calls.failed)]
    picture = Picture(figsize=(_WIDTH, 0.8 + 1.3 * len(rows)), layout="constrained")
    panels = picture.subplots(len(rows), sharex=True, squeeze=False)[:, 0]
    histograms = any(len(row.attempts) > _MOST_BARS for row in rows)
    dots = any(len(row.calls) > _MOST_BARS for row in rows)
    span = max(call.start for row in rows for call in row.calls) if dots and not histograms else result.span
    for row, panel in zip(rows, panels, strict=True):
        if histograms:
            _attempt_histogram(panel, row, result)
        else:
            if dots:
                _dots(panel, row.calls, colours, min(durations), max(durations))
            else:
                _call_bars(panel, row, colours)
            _connections(panel, row, colours)
        _marks(panel, row, span)
        headline = ",  ".join(f"{f.name}: {row.shown(f)}" for f in result.columns[:2] if f in row.figures)
        panel.set_title(row.name, loc="left", fontsize=10, fontweight="bold", color=_INK, pad=3)
        panel.set_title(headline, loc="right", fontsize=9, color=_INK, pad=3)
    panels[-1].set_xlim(-0.01 * span, 1.01 * span)
    panels[-1].set_xlabel("seconds")
    if not histograms and (keys := _legend(rows, colours)):
        picture.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)
    return picture


def _dots(panel: Axes, calls: Calls, colours: Mapping[str, str], shortest: float, longest: float) -> None:
    """One dot a call: when it started, and how long it took."""
    good, failed = calls.good, calls.failed
    shades = [colours[call.server] for call in good]
    panel.scatter([c.start for c in good], [c.duration for c in good], s=7, c=shades, linewidths=0)
    panel.scatter([c.start for c in failed], [c.duration for c in failed], s=16, c=_FAILED, marker="x", lw=1)
    low, high = shortest / 1.3, max(longest * 1.1, shortest * 20)
    panel.set_yscale("log")
    whole = (high / low) ** (1 / (1 - _CONNECTION_BAND - _LABEL_BAND))
    panel.set_ylim(low / whole**_CONNECTION_BAND, high * whole**_LABEL_BAND)
    panel.set_yticks([tick for tick in LogLocator().tick_values(low, high) if low <= tick <= high])
    panel.yaxis.set_major_formatter(FuncFormatter(lambda seconds, _: format_duration(seconds)))
    panel.yaxis.set_minor_locator(NullLocator())
    panel.grid(axis="y", color="#e4e7eb")
    panel.set_axisbelow(True)
    panel.set_ylabel("latency")


def _call_bars(panel: Axes, row: Row, colours: Mapping[str, str]) -> None:
    """One bar a call, from its start to its end."""
    calls = sorted(row.calls, key=lambda call: (round(call.start, 2), call.end))
    for place, call in enumerate(calls):
        colour = _FAILED if call.failed else colours.get(call.server, _FAINT)
        height = 1 - _LABEL_BAND - (place + 0.5) / len(calls) * (1 - _CONNECTION_BAND - _LABEL_BAND)
        panel.plot([call.start, call.end], [height, height], color=colour, lw=1.5)
        if call.failed or call.server:
            panel.plot(
                call.end, height, "x" if call.failed else "o", color=colour, markersize=5, clip_on=False
            )
    panel.plot(row.attempts, [0.5] * len(row.attempts), "d", color=_INK, markersize=4)
    panel.set(ylim=(0, 1), yticks=[], ylabel="calls")


def _attempt_histogram(panel: Axes, row: Row, result: Result) -> None:
    width = 0.05 * math.ceil(result.span / 5)
    edges = [number * width for number in range(math.ceil(result.span / width) + 2)]
    panel.hist(row.attempts, bins=edges, color=_SERVER_COLOURS[0])
    panel.set_ylabel(f"attempts\nin {format_duration(width)}")
    drawn = [other for other in panel.figure.axes if other.patches]
    tallest = max(other.dataLim.y1 for other in drawn)
    for other in drawn:
        other.set_ylim(0, tallest / (1 - _LABEL_BAND))


def _connections(panel: Axes, row: Row, colours: Mapping[str, str]) -> None:
    """Along the foot: a line for the life of each connection, and a triangle for each DNS look-up."""
    foot = panel.get_xaxis_transform()
    lanes: list[float] = []
    placed = []
    for connection in sorted(row.calls.connections(), key=lambda connection: connection.opened):
        lane = next((n for n, busy in enumerate(lanes) if busy < connection.opened), len(lanes))
        lanes[lane : lane + 1] = [connection.last_used]
        placed.append((lane, connection))
    for lane, connection in placed:
        height = 0.06 + (_CONNECTION_BAND - 0.06) * (lane + 0.5) / len(lanes)
        times = [connection.opened, connection.last_used]
        style: dict[str, Any] = {
            "color": colours[connection.server],
            "marker": "|",
            "markevery": [0],
            "markersize": 5,
        }
        panel.plot(times, [height, height], transform=foot, lw=1.2, **style)
    panel.plot(row.lookups, [0.025] * len(row.lookups), "^", color=_INK, markersize=3.5, transform=foot)


def _marks(panel: Axes, row: Row, span: float) -> None:
    for mark in row.marks:
        panel.axvline(mark.time, color=_INK, lw=0.8, linestyle="--")
        late = mark.time > 0.85 * span
        panel.annotate(
            mark.label,
            (mark.time, 1),
            xycoords=("data", "axes fraction"),
            xytext=(-3 if late else 3, -2),
            textcoords="offset points",
            ha="right" if late else "left",
            va="top",
            fontsize=8,
            color=_INK,
        )


def _legend(rows: list[Row], colours: Mapping[str, str]) -> list[Line2D]:
    few = len(colours) <= len(_SERVER_COLOURS)
    keys: list[tuple[str, str, str, Any]] = [
        (f"server {name}", colour, "o", "") for name, colour in colours.items() if few
    ]
    optional = [
        (not few, ("answer, coloured by server", _FAINT, "o", "")),
        (any(row.calls.failed for row in rows), ("failed", _FAILED, "x", "")),
        (bool(colours), ("connection", _FAINT, "|", "-")),
        (any(row.lookups for row in rows), ("steady's DNS look-up", _INK, "^", "")),
        (any(row.calls and row.attempts for row in rows), ("attempt", _INK, "d", "")),
    ]
    keys += [key for present, key in optional if present]
    return [
        Line2D([], [], label=label, color=colour, marker=marker, linestyle=line, markersize=5)
        for label, colour, marker, line in keys
    ]


def _bars(result: Result) -> Picture | None:
    figures = [figure for figure in result.figures if figure.unit != "text"][:3]
    if not figures:
        return None
    picture = Picture(figsize=(_WIDTH, 0.6 + 0.3 * len(result.rows)), layout="constrained")
    panels = picture.subplots(1, len(figures), sharey=True, squeeze=False)[0]
    compared = any(row.side == "peer" for row in result.rows)
    colours = [_FAINT if compared and row.side != "ours" else _SERVER_COLOURS[0] for row in result.rows]
    for figure, panel in zip(figures, panels, strict=True):
        values = [float(row.figures.get(figure, 0)) for row in result.rows]
        lengths = [value if math.isfinite(value) else 0 for value in values]
        bars = panel.barh([row.name for row in result.rows], lengths, height=0.6, color=colours)
        panel.bar_label(bars, [row.shown(figure) for row in result.rows], padding=3)
        panel.set_title(figure.name, loc="left", fontsize=10, fontweight="bold", color=_INK)
        panel.set(xticks=[], xlim=(0, 1.25 * max(lengths) or 1))
        panel.spines["bottom"].set_visible(False)
    panels[0].set_ylim(len(result.rows) - 0.5, -0.5)
    return picture
