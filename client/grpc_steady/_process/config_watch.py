"""Keeps the process's config file in force on its live channels.

The file is read, not watched: that sees an editor's rename and a ConfigMap's symlink swap alike.
"""

import os
import threading
from collections.abc import Callable
from functools import cache

from grpc_steady._channel.assembly import Hook
from grpc_steady._policy import config_file
from grpc_steady._policy.config_file import Config, Telemetry
from grpc_steady._support.log import logger
from grpc_steady._support.worker import Worker

# An edit counts once two readings agree, so that half a file is never in force. That takes 2 s at most.
PERIOD = 1.0


class ConfigWatch:
    """`apply` puts a config in force. `is_needed` says whether any channel is left to follow it.

    Nothing is logged under the lock: a log handler may be waiting for a thread that makes a channel.
    """

    def __init__(self, apply: Callable[[Config], None], is_needed: Callable[[], bool]) -> None:
        self._apply, self._is_needed = apply, is_needed
        self.config = Config()
        self._chosen: str | None = None
        self._name: str | None = None  # as it was given
        self._path = ""
        # Each is the file's content, or why it cannot be read.
        self._judged: bytes | str = b""
        self._last_read: bytes | str = b""
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.lock = threading.RLock()
        # Not the shared timer thread: a network disk can block a read.
        self._worker = Worker("grpc-steady config")
        self._watching = False

    def after_fork(self) -> None:
        watching = self._watching
        self._start_afresh()
        if watching:
            self.watch()

    def choose(self, path: str | None) -> None:
        """Use this file, or with None the one that the environment names. A broken one is raised."""
        with self.lock:
            self._open(path or _named_by_environment())
            self._chosen = path

    def current(self) -> Config:
        with self.lock:
            is_new, path = self._open(self._chosen or _named_by_environment()), self._path
        if path and not (is_new or self._watching):
            self._judge(path, _read(path))
        return self.config

    def watch(self) -> None:
        with self.lock:
            if self._name and not self._watching and self._is_needed():
                self._worker.call_later(PERIOD, self._look)
                self._watching = True

    def _open(self, name: str | None) -> bool:
        """Return whether that is another file than before."""
        if name == self._name:
            return False
        path, content, config = "", b"", Config()
        if name:
            path = os.path.abspath(name)  # the program may change its directory
            content, config = _first_reading(path)
        self._name, self._path, self.config = name, path, config
        self._judged = self._last_read = content
        self._apply(config)
        self.watch()
        return True

    def _look(self) -> None:
        reading = _read(path := self._path)
        with self.lock:
            self._watching = False
            self.watch()
            is_steady, self._last_read = reading == self._last_read, reading
        if path and is_steady:
            self._judge(path, reading)

    def _judge(self, path: str, reading: bytes | str) -> None:
        try:
            with self.lock:
                if path != self._path or reading == self._judged:
                    return
                self._judged = self._last_read = reading
                if isinstance(reading, str):
                    raise ValueError(reading)
                self.config = config_file.parse(path, reading)
                self._apply(self.config)
        except ValueError as error:
            logger.error("%s (the last good settings stay in force)", error)
        else:
            logger.info("config file %r is now in force", path)


def _first_reading(path: str) -> tuple[bytes, Config]:
    """A worker that starts after a broken edit goes by what `grpc-steady run` found at the start."""
    try:
        return (content := config_file.read_bytes(path)), config_file.parse(path, content)
    except ValueError:
        checked, _, text = os.environ.get(config_file.AT_START, "").partition("\n")
        if checked != path:
            raise
    return (content := os.fsencode(text)), config_file.parse(path, content)


def _read(path: str) -> bytes | str:
    try:
        return config_file.read_bytes(path)
    except ValueError as error:
        return str(error)


def _named_by_environment() -> str | None:
    return os.environ.get("GRPC_STEADY_CONFIG") or None


@cache
def telemetry_hook(telemetry: Telemetry | None) -> Hook | None:
    if telemetry is None:
        return None
    try:
        from grpc_steady.otel import OpenTelemetry
    except ModuleNotFoundError as error:
        # The file may serve many programs, and is no reason to stop this one's calls.
        logger.error("the config file cannot turn OpenTelemetry on: %s", error)
        return None
    return OpenTelemetry(**vars(telemetry))
