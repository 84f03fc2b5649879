"""Opens a bare connection step by step, and names the problem if a step fails."""

import asyncio
import contextlib
import ssl
import time
from collections.abc import AsyncIterator

from grpc_steady._explain import Cause, explain
from grpc_steady_tools.probe.endpoint import Endpoint
from grpc_steady_tools.probe.findings import ProbeError
from grpc_steady_tools.probe.http2 import Connection


@contextlib.asynccontextmanager
async def connect(endpoint: Endpoint) -> AsyncIterator[Connection]:
    """Open a connection within the endpoint's timeout, or raise a `ProbeError` that says why not."""
    with contextlib.ExitStack() as cleanup:
        dial = _Dial(endpoint, cleanup)
        try:
            connection = await asyncio.wait_for(dial.run(), endpoint.timeout)
        except TimeoutError:
            raise ProbeError(Cause.CONNECT_TIMED_OUT, f"no answer to {dial.step}") from None
        except FileNotFoundError as error:
            raise ProbeError(Cause.REFUSED, str(error)) from None
        except OSError as error:
            raise ProbeError(explain(error).cause, f"{dial.step} failed: {error}") from None
        listener = asyncio.create_task(connection.listen())
        try:
            yield connection
        finally:
            listener.cancel()
            await asyncio.wait([listener])


class _Dial:
    """The steps to an open connection. `step` names the one under way."""

    def __init__(self, endpoint: Endpoint, cleanup: contextlib.ExitStack) -> None:
        self.step = "the TCP connect"
        self._endpoint = endpoint
        self._cleanup = cleanup
        self._connected_at = 0.0

    async def run(self) -> Connection:
        started = time.monotonic()
        secure = not self._endpoint.access.plaintext
        connection = Connection(self._endpoint, *await self._open(secure))
        self.step = "the HTTP/2 handshake"
        try:
            await connection.handshake()
        except ConnectionError, EOFError:
            if secure:
                raise ProbeError(Cause.TLS_CLIENT_CERTIFICATE, "the server hung up after TLS") from None
            if await self._speaks_tls():
                raise ProbeError(Cause.PLAINTEXT_AGAINST_TLS, "this port speaks TLS") from None
            raise ProbeError(Cause.RESET, "the server hung up without a word") from None
        connection.connect_time = self._connected_at - started
        connection.handshake_time = time.monotonic() - self._connected_at
        return connection

    async def _open(self, secure: bool) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        connected = await self._endpoint.dial()
        self._connected_at = time.monotonic()
        if secure:
            self.step = "the TLS handshake"
            reader, writer = await asyncio.open_connection(
                sock=connected, ssl=self._endpoint.tls_context, server_hostname=self._endpoint.server_name
            )
        else:
            reader, writer = await asyncio.open_connection(sock=connected)
        self._cleanup.callback(writer.transport.abort)
        return reader, writer

    async def _speaks_tls(self) -> bool:
        try:
            await self._open(secure=True)
        except OSError as error:
            return isinstance(error, ssl.SSLError) and "ALERT" in (error.reason or "")
        return True
