"""Calls at a steady rate, whether or not earlier ones have ended."""

import itertools
import threading
from collections import Counter, deque

import grpc

from grpc_slow.testing import wait_for


class Load:
    """Goes through `methods` in turn. After the block, `replies` and `failures` hold every outcome."""

    def __init__(self, client, *methods, rate=100, **keywords):
        self._client, self._methods, self._pause = client, methods or ("Get", "Post"), 1 / rate
        self._keywords = {"timeout": 10} | keywords
        self._started, self._stop = deque(), threading.Event()
        self._thread = threading.Thread(target=self._run)
        self.replies, self.failures = [], []

    def __enter__(self):
        self._thread.start()
        self.more(len(self._methods))
        return self

    def __exit__(self, *exception):
        self._stop.set()
        self._thread.join()
        self._writes = [call_id for call_id, _ in self._started if call_id.startswith("Post")]
        # Each is let go of, because a finished grpc.aio call keeps its socket open.
        while self._started:
            call_id, pending = self._started.popleft()
            try:
                self.replies.append(pending.result())
            except grpc.RpcError as error:
                self.failures.append((call_id, error.code(), error.details()))

    def more(self, calls):
        """Wait until so many more have started."""
        goal = len(self._started) + calls
        wait_for(lambda: len(self._started) >= goal, what=f"{calls} more calls")

    def assert_flawless(self, *servers):
        """No call failed, and each write ran exactly once."""
        assert not self.failures
        runs = sum((server.run_counts() for server in servers), Counter())
        assert {call_id: runs[call_id] for call_id in self._writes if runs[call_id] != 1} == {}

    def _run(self):
        for number, method in enumerate(itertools.cycle(self._methods)):
            call_id = f"{method}-{number}"
            self._started.append((call_id, self._client.start(method, id=call_id, **self._keywords)))
            if self._stop.wait(self._pause):
                return
