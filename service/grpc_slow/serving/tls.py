"""Credentials from PEM files. They are checked here, because grpcio would only fail later and obscurely."""

import ssl
from pathlib import Path
from typing import NoReturn

import grpc

from grpc_slow.settings import Settings, StartError

_MAX_FILE_SIZE = 16 * 2**20


def server_credentials(settings: Settings) -> grpc.ServerCredentials | None:
    if not (settings.tls_cert and settings.tls_key):
        return None
    pair = _key_and_chain("--tls", settings.tls_key, settings.tls_cert)
    clients = _certificates("--tls-client-ca", settings.tls_client_ca) if settings.tls_client_ca else None
    return grpc.ssl_server_credentials([pair], clients, require_client_auth=clients is not None)


def upstream_credentials(settings: Settings) -> grpc.ChannelCredentials | None:
    if not (settings.upstream_tls or settings.upstream_ca or settings.upstream_cert):
        return None
    roots = _certificates("--upstream-ca", settings.upstream_ca) if settings.upstream_ca else None
    if settings.upstream_key and settings.upstream_cert:
        pair = _key_and_chain("--upstream", settings.upstream_key, settings.upstream_cert)
        return grpc.ssl_channel_credentials(roots, *pair)
    return grpc.ssl_channel_credentials(roots)


def _read(flag: str, path: Path) -> bytes:
    try:
        with path.open(encoding="utf-8-sig") as file:
            # Comments around the PEM blocks may hold any text, and `ssl` takes only ASCII.
            return file.read(_MAX_FILE_SIZE).encode("ascii", "replace")
    except OSError as error:
        raise StartError(f"{flag}: cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise StartError(f"{flag}: {path} is not a PEM file in UTF-8") from None


def _certificates(flag: str, path: Path) -> bytes:
    pem = _read(flag, path)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem.decode())
    except ssl.SSLError, ValueError:
        raise StartError(f"{flag}: {path} holds no valid PEM certificate") from None
    return pem


def _key_and_chain(prefix: str, key: Path, chain: Path) -> tuple[bytes, bytes]:
    def refuse_password() -> NoReturn:
        raise StartError(f"{prefix}-key: {key} is encrypted, and gRPC needs a key without a password")

    chain_pem, key_pem = _certificates(f"{prefix}-cert", chain), _read(f"{prefix}-key", key)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(chain, key, refuse_password)
    except ssl.SSLError as error:
        why = f" ({error.reason})" if error.reason else ""
        raise StartError(f"{prefix}-key: {key} is not a usable PEM key for {chain}{why}") from None
    return key_pem, chain_pem
