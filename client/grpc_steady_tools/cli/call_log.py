"""Prints a run of calls as it happens, as text or as JSON lines."""

import contextlib
import logging
import sys
import threading
import time
from collections import Counter
from datetime import datetime
from typing import TextIO

from grpc_steady._explain import Cause
from grpc_steady._support.durations import format_duration
from grpc_steady._support.text import printable
from grpc_steady.events import Close, Event
from grpc_steady_tools.cli.output import cure_for, fields_of, to_json
from grpc_steady_tools.cli.tally import Outcome, Tally


class CallLog:
    """Where responses are printed as text, stdout holds them alone, and the log goes to stderr."""

    def __init__(self, *, as_json: bool, verbose: bool, shows_responses: bool) -> None:
        self._log_stream = sys.stderr if shows_responses and not as_json else sys.stdout
        self._as_json = as_json
        self._verbose = verbose
        self._lock = threading.Lock()  # events may come from the channel's threads
        self._cured: set[Cause] = set()

    def waiting(self, target: str, reason: str, cure: str | None) -> None:
        line = printable(f"waiting for {target}: {reason}") + (f"\n  {cure}" if cure else "")
        self._write("waiting", {"target": target, "reason": reason, "cure": cure}, line)

    def event(self, event: Event) -> None:
        is_our_exit = isinstance(event, Close) and event.reason == "channel closed"
        if self._verbose or (event.level >= logging.INFO and not is_our_exit):
            # A hook cannot end the run. The next call's line will.
            with contextlib.suppress(OSError):
                self._write("event", {"event": type(event).__name__, **fields_of(event)}, str(event))

    def response(self, call: int, message: object) -> None:
        if self._as_json:
            self._write("response", {"call": call, "message": message}, "")
        else:
            self._print(to_json(message, indent=2), sys.stdout)

    def call(self, outcome: Outcome) -> None:
        cure = cure_for(outcome.cause) if outcome.cause else None
        line = _describe_call(outcome)
        if cure and outcome.cause and outcome.cause not in self._cured:
            self._cured.add(outcome.cause)
            line += f"\n  {cure}"
        self._write("call", {**fields_of(outcome), "cure": cure}, line)

    def summary(self, tally: Tally) -> None:
        fields = {
            "calls": tally.calls,
            "interrupted": tally.interrupted,
            "attempts": tally.attempts,
            "statuses": tally.statuses,
            "backends": tally.backends,
            "durations": tally.durations(),
        }
        self._write("summary", fields, _describe_tally(tally))

    def _write(self, kind: str, fields: dict[str, object], line: str) -> None:
        if self._as_json:
            self._print(to_json({"type": kind, "time": time.time(), **fields}), self._log_stream)
        else:
            self._print(f"{datetime.now().time().isoformat('milliseconds')} {line}", self._log_stream)

    def _print(self, text: str, stream: TextIO) -> None:
        with self._lock:
            print(text, file=stream, flush=True)


def _describe_call(outcome: Outcome) -> str:
    parts = [f"call {outcome.call}: {outcome.status.name} in {format_duration(outcome.duration)}"]
    if outcome.backend and outcome.connection_age is not None:
        parts += [f"backend {outcome.backend}", f"connection age {format_duration(outcome.connection_age)}"]
    parts.append(_counted(outcome.attempts, "attempt"))
    if outcome.responses > 1:
        parts.append(_counted(outcome.responses, "response"))
    return printable(", ".join(parts) + (f": {outcome.details}" if outcome.details else ""))


def _describe_tally(tally: Tally) -> str:
    parts = [f"summary: {_counted(tally.calls, 'call')}"]
    if tally.calls:
        parts[0] += f" ({_shares(tally.statuses)}), {_counted(tally.attempts, 'attempt')}"
    if tally.interrupted:
        parts[0] += f", {tally.interrupted} interrupted"
    if tally.calls > 1:
        parts.append(", ".join(f"{name} {format_duration(took)}" for name, took in tally.durations().items()))
        parts.append(f"backends: {_shares(tally.backends) or 'none'}")
    return "\n  ".join(parts)


def _shares(counts: Counter[str]) -> str:
    return ", ".join(f"{printable(name)} x{count}" for name, count in counts.most_common())


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
