"""The two places where a `Server` can run: a process of its own, or a thread of this one."""

import asyncio
import os
import pickle
import selectors
import signal
import subprocess
import sys
from concurrent.futures import Future
from pathlib import Path

from grpc_slow.server import SlowServer
from grpc_slow.settings import Settings, StartError
from grpc_slow.testing.background import PATIENCE, Background


class ProcessRunner:
    def __init__(self, settings: Settings, log: Path) -> None:
        self._log = log
        self._frozen = False
        with log.open("ab") as stderr:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "grpc_slow.cli.child"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
            )
        assert self._process.stdin
        assert self._process.stdout
        self._stdin, self._stdout = self._process.stdin, self._process.stdout
        self.pid = self._process.pid
        pickle.dump(settings, self._stdin)
        self._stdin.flush()

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def wait_ready(self) -> str:
        """Return the admin address."""
        with selectors.DefaultSelector() as selector:
            selector.register(self._stdout, selectors.EVENT_READ)
            line = self._stdout.readline() if selector.select(PATIENCE) else b""
        if not line:
            self.kill()
            raise StartError(self._log.read_text(errors="replace").strip() or "the server did not start")
        return line.decode().strip()

    def freeze(self) -> None:
        if self.running and not self._frozen:
            self._frozen = True
            self._process.send_signal(signal.SIGSTOP)
            os.waitpid(self.pid, os.WUNTRACED)

    def thaw(self) -> None:
        self._frozen = False
        self._process.send_signal(signal.SIGCONT)

    def start_drain(self) -> None:
        self._process.terminate()
        self.thaw()

    def wait_drained(self, timeout: float) -> None:
        self._process.wait(timeout)
        self.kill()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._stdin.close()
        self._stdout.close()


class ThreadRunner:
    pid = None

    def __init__(self, settings: Settings, log: Path) -> None:
        self._server = SlowServer(settings)
        self._background = Background("grpc-slow-server")
        self._started = self._background.submit(self._server.start())
        self._drained: Future[None] | None = None
        self.running = True

    def wait_ready(self) -> str:
        self._started.result(PATIENCE)
        return str(self._server.admin_address)

    def freeze(self) -> None:
        raise RuntimeError("only a process can be frozen: make the server without in_process=True")

    thaw = freeze

    def start_drain(self) -> None:
        self._drained = self._background.submit(self._drain())

    def wait_drained(self, timeout: float) -> None:
        if self._drained and self.running:
            self._drained.result(timeout)
        self.kill()

    def kill(self) -> None:
        if self._drained:
            self._drained.cancel()
        self._background.close(self._stop)
        self.running = False

    async def _drain(self) -> None:
        await self._server.drain()
        await asyncio.shield(self._server.stop())
        self.running = False

    async def _stop(self) -> None:
        await asyncio.gather(asyncio.wrap_future(self._started), return_exceptions=True)
        await self._server.stop()
        await self._background.settle()
