"""Runs `grpc-steady`, in this process or as one of its own."""

import contextlib
import io
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from unittest import mock

from grpc_steady_tools.cli.main import main

COMMAND = [sys.executable, "-m", "grpc_steady_tools.cli"]


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def lines(self, kind):
        return [line for line in map(json.loads, self.out.splitlines()) if line["type"] == kind]


def run(*words):
    out, err = io.StringIO(), io.StringIO()
    # The command quietens grpcio's log, which other tests read.
    environment = mock.patch.dict(os.environ, {"GRPC_VERBOSITY": os.environ.get("GRPC_VERBOSITY", "")})
    with environment, contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
    return Result(code, out.getvalue(), err.getvalue())


@contextlib.contextmanager
def process(*words):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with subprocess.Popen([*COMMAND, *map(str, words)], text=True, env=environment, **pipes) as running:
        try:
            yield running
        finally:
            running.kill()


def read_until(stream, text):
    """Return the lines up to the first that holds `text`."""
    lines = []
    for line in stream:
        lines.append(line)
        if text in line:
            return "".join(lines)
    raise AssertionError(f"no {text!r} in {lines}")


def is_safe_for_a_terminal(text):
    return text.replace("\n", "").isprintable()
