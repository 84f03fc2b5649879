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


def server_context(settings: Settings) -> ssl.SSLContext | None:
    """As `server_credentials`, for the proxy."""
    if not (settings.tls_cert and settings.tls_key):
        return None
    context = _http2_context(ssl.PROTOCOL_TLS_SERVER)
    _key_and_chain("--tls", settings.tls_key, settings.tls_cert, context)
    if clients := settings.tls_client_ca:
        context.load_verify_locations(cadata=_certificates("--tls-client-ca", clients).decode())
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def upstream_context(settings: Settings) -> ssl.SSLContext | None:
    if not (settings.upstream_tls or settings.upstream_ca or settings.upstream_cert):
        return None
    context = _http2_context(ssl.PROTOCOL_TLS_CLIENT)
    if settings.upstream_ca:
        context.load_verify_locations(cadata=_certificates("--upstream-ca", settings.upstream_ca).decode())
    else:
        context.load_default_certs()
    if settings.upstream_key and settings.upstream_cert:
        _key_and_chain("--upstream", settings.upstream_key, settings.upstream_cert, context)
    return context


def _http2_context(protocol: int) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.set_alpn_protocols(["h2"])
    return context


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


def _key_and_chain(
    prefix: str, key: Path, chain: Path, context: ssl.SSLContext | None = None
) -> tuple[bytes, bytes]:
    """Check the pair by loading it, into `context` if one is given."""

    def refuse_password() -> NoReturn:
        raise StartError(f"{prefix}-key: {key} is encrypted, and gRPC needs a key without a password")

    chain_pem, key_pem = _certificates(f"{prefix}-cert", chain), _read(f"{prefix}-key", key)
    try:
        (context or ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(chain, key, refuse_password)
    except ssl.SSLError as error:
        why = f" ({error.reason})" if error.reason else ""
        raise StartError(f"{prefix}-key: {key} is not a usable PEM key for {chain}{why}") from None
    return key_pem, chain_pem
