"""The flags. As with grpcurl, each takes one dash or two, and may stand before or after the positionals."""

import argparse
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn, get_args

from grpc_steady._policy.method import MAX_ATTEMPTS
from grpc_steady._policy.values import MAX_CONNECTIONS_PER_ADDRESS, Balance
from grpc_steady._support.durations import parse_duration
from grpc_steady._support.text import printable
from grpc_steady_tools.cli.exits import Exit

_LONGEST = 7 * 24 * 3600  # grpcio's options hold at most 24 days of milliseconds
_TARGET_HELP = "host:port, unix:path, or a target with a scheme: dns, ipv4, ipv6, kubernetes, srv or mdns"
_CONFIG_SUMMARY = "check a config file, and show the settings in force and where each comes from"
_CALL_EPILOG = """examples:
  grpc-steady call -plaintext -max-time 5 -d '{"delay": "0.2s"}' 127.0.0.1:50051 slow.v1.Slow/Get
  grpc-steady call -protoset shop.protoset -max-time 5 orders:443 shop.Orders/List
  grpc-steady call orders:443 shop.Orders/List --forever --interval 200ms --max-time 1s

exit codes: 0 all calls OK, 1 no usable reflection or no room for the output, 2 bad input,
  64 + the last failed status code"""
_PROBE_EPILOG = """examples:
  grpc-steady probe 127.0.0.1:50051 --plaintext
  grpc-steady probe orders:443 --watch 10m --pings 2m

exit codes: 0 healthy, 1 no room for the output, 2 bad input, 3 unreachable, 4 unhealthy,
  5 service config not confirmed"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(Exit.USAGE, f"{self.prog}: {printable(message)} (see --help)\n")

    def print_help(self, file: Any = None) -> None:
        print(self.format_help(), end="", file=file)  # argparse's own would hide a full disk


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="grpc-steady",
        description="Run a program on steady channels, or call or probe any gRPC server.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(dest="command", title="commands")
    for name, summary, epilog, add_flags in (
        (
            "call",
            "call a method, once or repeatedly",
            _CALL_EPILOG,
            _add_call,
        ),
        ("probe", "find out what a server is and tolerates, and what to set", _PROBE_EPILOG, _add_probe),
    ):
        command = commands.add_parser(
            name,
            help=summary,
            usage=f"grpc-steady {name} TARGET{' METHOD' if name == 'call' else ''} [flags]",
            description=f"{summary[0].upper()}{summary[1:]}.\nDurations are like 500ms, 0.5s or 2m.",
            epilog=epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.add_argument("target", metavar="TARGET", help=_TARGET_HELP)
        add_flags(command)
        _add_access(command)
    _add_config(
        commands.add_parser("config", help=_CONFIG_SUMMARY, description=f"{_CONFIG_SUMMARY.capitalize()}.")
    )
    commands.add_parser("run", help="run a Python program with steady channels in place of grpcio's")
    # Only listed here: start.py hands it to run.py, which reads its own words.
    if list(argv[:1]) == ["run"]:
        return argparse.Namespace(command="run")
    arguments = parser.parse_args([_with_usual_dashes(word) for word in argv])
    if arguments.version:
        from importlib.metadata import version

        print(f"grpc-steady {version('grpc-steady')}")
        parser.exit()
    if arguments.command is None:
        parser.error("choose a command: run, config, call or probe")
    return arguments


def _with_usual_dashes(word: str) -> str:
    flag = re.fullmatch(r"--?([a-zA-Z][a-z-]*)(=.*)?", word, re.DOTALL)
    if not flag:
        return word
    return ("-" if len(flag[1]) == 1 else "--") + flag[1] + (flag[2] or "")


def _add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument("target", metavar="TARGET", nargs="?", help="as the program writes it")
    parser.add_argument("method", metavar="METHOD", nargs="?", help="pkg.Service/Method")


def _add_call(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("method", metavar="METHOD", help="pkg.Service/Method or pkg.Service.Method")
    add = parser.add_argument
    add(
        "-d",
        "--data",
        action="append",
        type=lambda text: text if text.startswith("@") else _text(text),
        metavar="JSON",
        help="the request(s), @FILE, or @ for stdin; if repeated, calls take each in turn",
    )
    add(
        "--max-time",
        "--timeout",
        type=_duration,
        metavar="D",
        help="the deadline of each call (default: none)",
    )
    add(
        "--protoset",
        action="append",
        type=Path,
        metavar="FILE",
        help="take the method from this FileDescriptorSet, not from reflection; may repeat",
    )
    add("--proto", "--import-path", help=argparse.SUPPRESS)  # known only to be refused with the cure
    add("--max-msg-sz", type=_count(2**31 - 1), metavar="BYTES", help="the largest response (default 4 MiB)")
    add("--wait", type=_duration, metavar="D", help="wait this long for the server to come up")

    repeating = parser.add_argument_group("repeating")
    add = repeating.add_mutually_exclusive_group().add_argument
    add("-n", "--count", type=_count(10**12), metavar="N", help="make this many calls")
    add("--duration", type=_duration, metavar="D", help="start calls for this long")
    add("--forever", action="store_true", help="wait for the server, and call until Ctrl-C or SIGTERM")
    add = repeating.add_argument
    add("--interval", type=_pause, metavar="D", help="from one call's start to the next (default 1s)")
    add("--concurrency", type=_count(10_000), metavar="N", help="callers, each at that pace (default 1)")

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON lines")
    add("--responses", action="store_true", help="print the responses of repeated calls too")
    add("--emit-defaults", action="store_true", help="print fields that have their default value")
    add("-v", "--verbose", action="store_true", help="print every attempt and look-up")

    add = parser.add_argument_group("policy").add_argument
    add("--service-config", type=Path, metavar="FILE", help="a standard gRPC service config")
    add("--dns-refresh", type=_duration, metavar="D", help="look the name up this often")
    add("--connection-lifetime", type=_duration, metavar="D", help="replace a connection this old")
    add("--idle-timeout", type=_duration, metavar="D", help="close a connection unused for this long")
    add("--connect-timeout", type=_duration, metavar="D", help="the limit for one dial")
    add("--outage-wait", type=_pause, metavar="D", help="how long into an outage calls wait")
    add("--keepalive-time", type=_duration, metavar="D", help="the interval of HTTP/2 pings")
    add(
        "--connections-per-address",
        type=_count(MAX_CONNECTIONS_PER_ADDRESS),
        metavar="N",
        help="for an address that hides many",
    )
    add(
        "--max-connections-per-address",
        type=_count(MAX_CONNECTIONS_PER_ADDRESS),
        metavar="N",
        help="under a stream limit",
    )
    add("--heartbeat", action="store_const", const=True, help="check a quiet connection with a tiny call")
    add("--balance", choices=get_args(Balance), help="how a backend is picked")
    add(
        "--health-service",
        type=_text,
        metavar="NAME",
        help="follow this service's health ('' for the whole server)",
    )
    add("--idempotent", action="store_true", help="retry the method, whatever its .proto says")
    add(
        "--max-attempts", type=_count(MAX_ATTEMPTS), metavar="N", help="attempts per call, the first included"
    )
    add("--attempt-timeout", type=_duration, metavar="D", help="give up on an attempt and try elsewhere")
    add("--message-timeout", type=_duration, metavar="D", help="the longest silence in a response stream")
    add("--hedge", action="store_true", help="send a slow call to a second backend too")
    add("--hedge-delay", type=_pause, metavar="D", help="hedge after this long, instead of learning when")


def _add_probe(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--watch", type=_duration, metavar="D", help="hold connections to find age and idle limits and drops")
    add("--pings", type=_duration, metavar="D", help="spend up to D finding the ping limit; provokes GOAWAYs")
    add("--service-config", type=Path, metavar="FILE", help="report its methods that the server lacks")
    add(
        "--health-service",
        type=_text,
        metavar="NAME",
        help="the service to check (default: the whole server)",
    )
    add(
        "--timeout",
        "--connect-timeout",
        "--max-time",
        type=_duration,
        default=5.0,
        metavar="D",
        help="how long to wait for each answer (default 5s)",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print one JSON object")
    add("--toml", action="store_true", help="print only the advice, as a config file")


def _add_access(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("TLS and headers").add_argument
    add("--plaintext", action="store_true", help="connect without TLS")
    add("--cacert", type=Path, metavar="FILE", help="trust these CAs (PEM) instead of the default ones")
    add("--cert", type=Path, metavar="FILE", help="a client certificate (PEM), for mutual TLS")
    add("--key", type=Path, metavar="FILE", help="its private key (PEM)")
    add("--authority", "--servername", metavar="NAME", help="the name to ask for and to verify")
    add("-H", "--header", action="append", default=[], metavar="'NAME: VALUE'", help="a header; may repeat")
    add("--insecure", action="store_true", help=argparse.SUPPRESS)  # known only to be refused with the cure


def _text(text: str) -> str:
    """In an ASCII locale, Python leaves the bytes of other characters undecoded."""
    try:
        return text.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise argparse.ArgumentTypeError("must be UTF-8") from None


def _pause(text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if seconds > _LONGEST:
        raise argparse.ArgumentTypeError(f"{text} is longer than the limit of 7 days")
    return seconds


def _duration(text: str) -> float:
    if (seconds := _pause(text)) < 0.001:
        raise argparse.ArgumentTypeError("must be at least 1ms")
    return seconds


def _count(limit: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if not re.fullmatch(r"\d{1,18}", text.strip()) or not 1 <= int(text) <= limit:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {limit}")
        return int(text)

    return count
