"""Runs a function in a process of its own, with a pipe to it."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

type Pipe = Connection[Any, Any]

# Forks of a process that has imported everything and used nothing start in milliseconds.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["grpc_lab.fleet.backends", "grpc_lab.fleet.callers"])


class Process:
    def __init__(self, function: Callable[..., None], *arguments: object) -> None:
        self._name = function.__name__
        self._pipe, theirs = _CONTEXT.Pipe()
        self._process = _CONTEXT.Process(target=_run, args=(function, theirs, *arguments), daemon=True)
        with theirs:
            self._process.start()

    def send(self, message: object) -> None:
        self._pipe.send(message)

    def receive(self, timeout: float) -> Any:
        if not self._pipe.poll(timeout):
            raise TimeoutError(f"the process for `{self._name}` was silent for {timeout:.0f} s")
        try:
            return self._pipe.recv()
        except EOFError:
            raise RuntimeError(f"the process for `{self._name}` failed: see its message above") from None

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _run(function: Callable[..., None], *arguments: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    function(*arguments)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
