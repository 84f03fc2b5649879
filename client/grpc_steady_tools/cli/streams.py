"""The standard streams of a command: their encoding, and what to do when they take no more."""

import contextlib
import errno
import io
import sys
from collections.abc import Callable

from grpc_steady_tools.cli.exits import Exit, abandon_stdout

_WRITE_FAILURES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF)


def run_with_streams(program: str, command: Callable[[], int]) -> int:
    """Return the command's exit code, or that of a failure to write its output."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # JSON is UTF-8, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        try:
            return command()
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except BrokenPipeError:
        return abandon_stdout()
    except OSError as error:
        if error.errno not in _WRITE_FAILURES:
            raise
        abandon_stdout()
        with contextlib.suppress(OSError):
            print(f"{program}: cannot write the output: {error.strerror}", file=sys.stderr, flush=True)
        return Exit.FAILED
