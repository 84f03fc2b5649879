"""GET requests to the API server, with what Kubernetes gives a pod.

It is `http.client` because a watch needs a read timeout, no proxy, and a way for another thread to end it.
"""

import contextlib
import http.client
import json
import os
import socket
import ssl
import threading
from collections.abc import Generator, Iterator
from pathlib import Path
from urllib.parse import urlencode

from grpc_steady._resolver.resolver import LookupFailed
from grpc_steady._resolver.schemes.kubernetes.slices import Json

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# For connecting, and for the start of an answer. A healthy API server needs well under a second.
ANSWER_WITHIN = 5.0
# About 100,000 endpoints.
MAX_LIST_BYTES = 64 * 2**20
# Kubernetes stores no object of more than 1.5 MiB, though JSON takes more room.
MAX_EVENT_BYTES = 8 * 2**20


class Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status} {message:.300}")
        self.status, self.message = status, message


def server_address() -> tuple[str, int] | None:
    """None outside a pod."""
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    return (host, int(port or 443)) if host else None


def account_file(name: str) -> str:
    """Read it for every use: the token is replaced while the pod runs."""
    try:
        return (ACCOUNT / name).read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise LookupFailed(
            f"the pod's service account cannot be read; is automountServiceAccountToken true? {error}"
        ) from error


class Api:
    """Makes one request at a time."""

    def __init__(self, address: tuple[str, int]) -> None:
        self._address = address
        self._lock = threading.Lock()
        self._handle: socket.socket | None = None
        self.interrupted = False

    def interrupt(self) -> None:
        """Make the open request, and any later one, end or fail at once. Never blocks."""
        with self._lock:
            self.interrupted = True
            if self._handle is not None:
                with contextlib.suppress(OSError):
                    self._handle.shutdown(socket.SHUT_RDWR)

    def get(self, path: str, query: dict[str, str]) -> Json:
        with self._request(path, query, ANSWER_WITHIN) as response:
            return _parse(response.read(MAX_LIST_BYTES + 1), MAX_LIST_BYTES)

    def stream(self, path: str, query: dict[str, str], silence: float) -> Generator[Json]:
        """Yield one value for each line. It fails if nothing comes for `silence` seconds."""
        with self._request(path, query, silence) as response:
            while line := response.readline(MAX_EVENT_BYTES + 1):
                yield _parse(line, MAX_EVENT_BYTES)

    @contextlib.contextmanager
    def _request(
        self, path: str, query: dict[str, str], silence: float
    ) -> Iterator[http.client.HTTPResponse]:
        token = account_file("token")
        if not (token.isascii() and token.isprintable()):  # http.client's error would show it
            raise LookupFailed(f"{ACCOUNT / 'token'} does not hold a token")
        headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/json",
            "User-Agent": "grpc-steady",
        }
        with (
            self._connect() as sock,
            contextlib.closing(http.client.HTTPConnection(*self._address)) as connection,
        ):
            connection.sock = sock
            connection.request("GET", f"{path}?{urlencode(query)}", headers=headers)
            with connection.getresponse() as response:
                if response.status != http.client.OK:
                    raise Refused(response.status, _message(response))
                sock.settimeout(silence)
                yield response

    @contextlib.contextmanager
    def _connect(self) -> Iterator[ssl.SSLSocket]:
        # Not create_default_context(): its strict mode refuses the CAs of older clusters.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_verify_locations(cadata=account_file("ca.crt"))
        # A TLS socket is not safe to touch from two threads, so `interrupt` gets a handle of its own.
        with socket.create_connection(self._address, ANSWER_WITHIN) as plain, plain.dup() as handle:
            with self._lock:
                if self.interrupted:
                    raise InterruptedError
                self._handle = handle
            try:
                with context.wrap_socket(plain, server_hostname=self._address[0]) as sock:
                    yield sock
            finally:
                with self._lock:
                    self._handle = None


def _parse(text: bytes, limit: int) -> Json:
    if len(text) > limit:
        raise LookupFailed(f"the Kubernetes API server sent more than {limit // 2**20} MiB at once")
    value: Json = json.loads(text)
    return value


def _message(response: http.client.HTTPResponse) -> str:
    try:
        return str(json.loads(response.read(MAX_EVENT_BYTES))["message"])
    except ValueError, LookupError, TypeError:  # a balancer in front of it answered
        return response.reason
