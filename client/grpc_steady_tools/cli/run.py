"""`grpc-steady run`: becomes the program, with bootstrap/ on its PYTHONPATH.

Even argparse or pathlib would add more to the program's start than all the rest, so neither is used.
"""

import os
import signal
import sys

_BOOTSTRAP = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "bootstrap")
_USAGE, _CANNOT_RUN, _NOT_FOUND = 2, 126, 127  # the last two as in a shell
_LONGEST_COPY = 30_000  # every system allows a variable of this size
_HELP = """usage: grpc-steady run [--config FILE] [--] PROGRAM [ARGUMENT...]

Run a Python program, and its child processes, with steady channels in place of grpcio's.

options:
  -h, --help     show this help message and exit
  --config FILE  the config file; edits take effect while the program runs (default: $GRPC_STEADY_CONFIG)

examples:
  grpc-steady run python app.py
  grpc-steady run --config steady.toml -- gunicorn app:app

GRPC_STEADY=off in the environment leaves the channels to grpcio.
exit codes: the program's own; 2 bad flags or config file, 126 cannot be run, 127 not found"""


def run(words: list[str]) -> int:
    config = os.environ.get("GRPC_STEADY_CONFIG")
    while words and words[0].startswith("-"):
        word, *words = words
        flag, equals, value = word.lstrip("-").partition("=")
        if word == "--":
            break
        if flag in ("h", "help"):
            print(_HELP)
            return 0
        if flag != "config":
            return _fail(f"there is no flag {word!r:.80} (see --help)", _USAGE)
        if not equals and words:
            value, *words = words
        if not (config := value):
            return _fail("--config needs a file (see --help)", _USAGE)
    if not words or not words[0]:
        return _fail("name the program to run (see --help)", _USAGE)
    environment = dict(os.environ)
    if config:
        environment["GRPC_STEADY_CONFIG"] = path = os.path.abspath(config)
        try:
            environment |= _check(path)
        except ValueError as error:
            return _fail(str(error), _USAGE)
    others = [entry for entry in _python_path() if entry != _BOOTSTRAP]
    environment["PYTHONPATH"] = os.pathsep.join([_BOOTSTRAP, *others])
    return _become(words, environment)


def after_opentelemetry_instrument() -> None:
    """An entry point for that command, whose sitecustomize displaces ours and runs no other."""
    if _BOOTSTRAP in _python_path():
        from grpc_steady._install import install_by_default

        install_by_default()


def _python_path() -> list[str]:
    path = os.environ.get("PYTHONPATH")
    return path.split(os.pathsep) if path else []


def _check(path: str) -> dict[str, str]:
    """Return the variable that stands in for the file if an edit breaks it."""
    from importlib.util import find_spec, module_from_spec

    # The package's __init__ would load the whole channel, in a process that is about to be replaced.
    if "grpc_steady" not in sys.modules and (package := find_spec("grpc_steady")):
        sys.modules["grpc_steady"] = module_from_spec(package)
    from grpc_steady._process import switch

    if switch.is_off():
        return {}
    from grpc_steady._policy import config_file

    config_file.parse(path, content := config_file.read_bytes(path))
    return {config_file.AT_START: f"{path}\n{os.fsdecode(content)}" if len(content) <= _LONGEST_COPY else ""}


def _become(command: list[str], environment: dict[str, str]) -> int:
    # Python ignores these two, and the program would inherit that.
    for name in ("SIGPIPE", "SIGXFSZ"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        hint = "; put python before a script" if command[0].endswith(".py") else ""
        code = _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN
        return _fail(f"cannot run {command[0]!r}: {error.strerror}{hint}", code)


def _fail(message: str, code: int) -> int:
    print(f"grpc-steady run: {message}", file=sys.stderr)
    return code
