"""Reads and checks what both commands are given: the target, TLS files, headers and a service config."""

import argparse
import base64
import json
import os
import re
import ssl
import sys
from pathlib import Path

from grpc_steady._policy.policy import Policy
from grpc_steady._resolver.address import split_host_port
from grpc_steady._resolver.target import parse_target
from grpc_steady._resolver.uri import Target
from grpc_steady_tools.cli.exits import CommandError
from grpc_steady_tools.probe.access import Access

_MAX_FILE_BYTES = 256 << 20
_RESERVED_HEADERS = ("content-type", "grpc-timeout", "te", "user-agent")


def read_target(text: str) -> Target:
    try:
        return parse_target(text)
    except (ValueError, ImportError) as error:  # a scheme may need an extra
        raise CommandError(str(error)) from None


def read_bytes(flag: str, path: Path | None) -> bytes:
    """Return the content of a file, or of stdin."""
    name = path or "stdin"
    try:
        with open(path or sys.stdin.fileno(), "rb", closefd=path is not None) as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise CommandError(f"{flag}: cannot read {name}: {error.strerror}") from None
    if len(content) > _MAX_FILE_BYTES:
        raise CommandError(f"{flag}: {name} is larger than the limit of {_MAX_FILE_BYTES >> 20} MiB")
    return content


def read_text(flag: str, path: Path | None) -> str:
    content = read_bytes(flag, path)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise CommandError(f"{flag}: {path or 'stdin'} is not text: save it as UTF-8") from None


def read_service_config(path: Path) -> Policy:
    try:
        return Policy.from_service_config(read_text("--service-config", path))
    except ValueError as error:
        raise CommandError(f"{path}: {error}") from None


def read_access(arguments: argparse.Namespace) -> Access:
    if arguments.insecure:
        raise CommandError("--insecure: certificates are always verified; use --cacert and --authority")
    if arguments.plaintext and (arguments.cacert or arguments.cert or arguments.key):
        raise CommandError("--plaintext turns TLS off, so it cannot go with --cacert, --cert or --key")
    if bool(arguments.cert) != bool(arguments.key):
        raise CommandError("--cert and --key must be given together")
    try:
        if arguments.authority is not None:
            split_host_port(arguments.authority)
    except ValueError as error:
        raise CommandError(f"--authority: {error}") from None
    _check_tls_files(arguments.cacert, arguments.cert, arguments.key)
    return Access(
        plaintext=arguments.plaintext,
        ca_file=arguments.cacert,
        cert_file=arguments.cert,
        key_file=arguments.key,
        authority=arguments.authority,
        metadata=tuple(_header(text) for text in arguments.header),
    )


def _check_tls_files(ca: Path | None, cert: Path | None, key: Path | None) -> None:
    """grpcio takes any bytes, and only its log says that they are no use."""
    for flag, path in (("--cacert", ca), ("--cert", cert), ("--key", key)):
        if path and not (path.is_file() and os.access(path, os.R_OK)):
            raise CommandError(f"{flag}: {path} is not a file that can be read")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for flag, path in (("--cacert", ca), ("--cert", cert)):
        try:
            if path:
                context.load_verify_locations(path)
        except ssl.SSLError:
            raise CommandError(f"{flag}: {path} holds no PEM certificate") from None
    try:
        if cert:
            context.load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise CommandError(f"--key: {key} is not the unencrypted PEM key of {cert}") from None


def _header(text: str) -> tuple[str, str | bytes]:
    """No message quotes the text, because it may be a secret."""
    name, colon, value = (part.strip() for part in text.partition(":"))
    name = name.lower()
    if not colon or not re.fullmatch(r"[0-9a-z_.-]+", name):
        raise CommandError("-H takes 'name: value', with a name of letters, digits and _ . -")
    if name in _RESERVED_HEADERS:
        raise CommandError(f"-H: gRPC sets {name} itself")
    if name.endswith("-bin"):
        try:
            return name, base64.b64decode(value + "=" * (-len(value) % 4), altchars=b"-_", validate=True)
        except ValueError:
            raise CommandError(f"-H: the value of {name} must be base64") from None
    if not (value.isascii() and value.isprintable()):
        raise CommandError(f"-H: the value of {name} must be printable ASCII; use base64 in {name}-bin")
    return name, value
