"""Keeps a fork from catching one of our threads at work.

The child would inherit the locks that it held (ours, grpcio's, the resolver's, an import's), and hang.
"""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from grpc_steady._support.clock import now

# A look-up or a callback may hang, and must not hold up every fork.
_PATIENCE = 1.0


class ForkGate:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._working_since: dict[int, float] = {}
        self._forks = 0

    @contextmanager
    def working(self) -> Iterator[None]:
        thread = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: not self._forks)
            self._working_since[thread] = now()
        try:
            yield
        finally:
            with self._changed:
                self._working_since.pop(thread, None)
                self._changed.notify_all()

    def shut(self) -> None:
        with self._changed:
            self._forks += 1
            self._working_since.pop(threading.get_ident(), None)  # a callback may be the one that forks
            while (left := max(self._working_since.values(), default=-math.inf) + _PATIENCE - now()) > 0:
                self._changed.wait(left)

    def open(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()


fork_gate = ForkGate()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=fork_gate.shut, after_in_parent=fork_gate.open, after_in_child=fork_gate.reset)
