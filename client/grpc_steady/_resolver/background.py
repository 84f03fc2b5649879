"""Runs a blocking look-up beside others."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from grpc_steady._support.fork_gate import fork_gate


def in_background[T](work: Callable[[], T]) -> Future[T]:
    """An executor's thread would hold up the process's exit for as long as the look-up hangs."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        with fork_gate.working():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, name="grpc-steady-dns", daemon=True).start()
    return future
