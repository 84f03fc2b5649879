"""How the commands end."""

import os
import sys
from enum import IntEnum

_SIGPIPE = 13


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    UNREACHABLE = 3
    UNHEALTHY = 4
    CONFIG_MISMATCH = 5
    STATUS_BASE = 64  # plus a failed call's status code, as with grpcurl
    SIGNAL_BASE = 128


class CommandError(Exception):
    """Ends the command with this message and exit code."""

    def __init__(self, message: str, code: int = Exit.USAGE, *, cure: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.cure = cure


def abandon_stdout() -> int:
    """For when it takes no more. Python would flush it again at exit. Returns a closed pipe's exit code."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return Exit.SIGNAL_BASE + _SIGPIPE
