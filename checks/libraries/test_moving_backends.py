"""Each library follows a name that moves, and gets past a backend that freezes."""

import signal
import sys
from pathlib import Path

import pytest

from grpc_slow.testing import wait_for

pytestmark = pytest.mark.timeout(180)

PORTS = {"triton": 8001, "qdrant": 6334, "milvus": 19530, "pubsub": 8085, "collector": 4317}
OLD, NEW = "127.0.0.2", "127.0.0.3"


class Backend:
    def __init__(self, start, library, host, folder):
        self._log = folder / host
        with self._log.open("w") as log:
            script = Path(__file__).with_name("backend.py")
            self.process = start(sys.executable, script, library, f"{host}:{PORTS[library]}", stdout=log)

    def count(self, line):
        return self._log.read_text().split().count(line)


@pytest.mark.parametrize("name", [*PORTS, "triton-aio", "qdrant-aio", "milvus-aio"])
def test_no_call_fails(name, start, point, program, tmp_path):
    library = name.removesuffix("-aio")
    old, new = (Backend(start, library, host, tmp_path) for host in (OLD, NEW))
    wait_for(lambda: old.count("listening") and new.count("listening"), 60)

    def who_answers(ask):
        before = new.count("call")
        assert ask() == "ok"
        return new if new.count("call") > before else old

    point(library, OLD)
    steady, plain = (program("programs.py", name, switch=switch) for switch in ("on", "off"))
    # qdrant-client takes several channels in turn.
    assert {who_answers(ask) for ask in [steady, plain] * 10} == {old}

    point(library, NEW)
    wait_for(lambda: who_answers(steady) is new, 30)
    assert who_answers(plain) is old

    point(library, OLD, NEW)
    wait_for(lambda: {who_answers(steady) for _ in range(10)} == {old, new}, 30)
    old.process.send_signal(signal.SIGSTOP)
    assert [who_answers(steady) for _ in range(30)] == [new] * 30
