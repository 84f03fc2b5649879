"""Turns a command line and the environment into `Settings`."""

import argparse
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from grpc_slow.cli.flags import FAULT, FLAGS, GROUPS, SWITCH, TIME, Flag, make_fault
from grpc_slow.settings import Settings
from grpc_steady._support.durations import format_duration

_EXAMPLES = """\
examples:
  grpc-slow --listen 127.0.0.1:50051
  grpc-slow --delay 5ms --fault 'delay=500ms,probability=3%' --seed 1
  grpc-slow --upstream 127.0.0.1:6000 --method 'shop.Orders/Pay' --lose-reply

Each flag is also a variable: GRPC_SLOW_MAX_CONNECTION_AGE=30s. GRPC_SLOW_FAULT
takes several faults with ; between them. A flag beats its variable."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version  # too slow to import for every start

        print("grpc-slow", version("grpc-steady"))
        parser.exit()


def option(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse(arguments: Sequence[str], environment: Mapping[str, str]) -> Settings:
    """Raises a `ValueError` that names the flag or variable at fault."""
    typed = vars(_parser().parse_args(arguments))
    given: dict[str, list[Any]] = {}
    for name, flag in FLAGS.items():
        variable = _variable(name)
        if typed[name]:
            given[name] = [_read(option(name), flag, text) for text in typed[name]]
        elif value := environment.get(variable, "").strip():
            texts = filter(str.strip, value.split(";")) if name == "fault" else [value]
            given[name] = [_read(variable, flag, text) for text in texts]

    faults = given.pop("fault", [])
    for name in FAULT:
        if len(given.get(name, ())) > 1:
            raise ValueError(f"{option(name)} is given twice: use --fault for a second fault")
    if fault_fields := {name: given.pop(name)[0] for name in FAULT if name in given}:
        faults.insert(0, make_fault(fault_fields))
    settings = Settings(faults=tuple(faults), **{name: found[-1] for name, found in given.items()})
    _check_together(settings)
    return settings


def unknown_variables(environment: Mapping[str, str]) -> list[str]:
    """Kubernetes sets GRPC_SLOW_PORT and the like for each Service whose name starts with grpc-slow."""
    ours = {
        name for name in environment if re.fullmatch(r"GRPC_SLOW_(?!(.*_)?(PORT|SERVICE_HOST)(_|$)).*", name)
    }
    return sorted(ours.difference(map(_variable, FLAGS)))


def _variable(name: str) -> str:
    return f"GRPC_SLOW_{name.upper()}"


def _read(source: str, flag: Flag, text: str) -> Any:
    try:
        return flag.kind.parse(text.strip())
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


def _check_together(settings: Settings) -> None:
    needs = [
        ("tls_cert", "tls_key"),
        ("tls_key", "tls_cert"),
        ("tls_client_ca", "tls_cert"),
        ("upstream_cert", "upstream_key"),
        ("upstream_key", "upstream_cert"),
        ("max_connection_age_grace", "max_connection_age"),
        ("no_admission", "workers"),
        *((name, "upstream") for name in FLAGS if name.startswith("upstream_")),
    ]
    for name, needed in needs:
        if getattr(settings, name) and getattr(settings, needed) is None:
            raise ValueError(f"{option(name)} needs {option(needed)}")
    for name in ("name", "run_log"):
        if settings.upstream and getattr(settings, name):
            raise ValueError(f"{option(name)} does not go with --upstream: a proxy does not read messages")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="grpc-slow",
        usage="%(prog)s [--listen HOST:PORT] [--upstream HOST:PORT] [flags]",
        description="A gRPC server that is slow or faulty on request, alone or in front of another.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    for title, flags in GROUPS.items():
        group = parser.add_argument_group(title)
        for name, flag in flags.items():
            optional: dict[str, Any] = {"nargs": "?", "const": flag.kind.alone} if flag.kind.alone else {}
            text = (flag.help + _default(name, flag)).replace("%", "%%")
            group.add_argument(
                option(name), action="append", metavar=flag.kind.placeholder, help=text, **optional
            )
    return parser


def _default(name: str, flag: Flag) -> str:
    default = getattr(Settings, name, None)
    if default is None or flag.kind is SWITCH:
        return ""
    return f" (default: {format_duration(default) if flag.kind is TIME else default})"
