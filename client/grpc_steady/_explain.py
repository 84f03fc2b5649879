"""Says why a call or a connection failed, and what to do about it.

grpcio reports most failures as UNAVAILABLE and leaves the cause to the wording of the details. Each
wording below is pinned by a test that provokes the real error.
"""

import errno
import re
import socket
import ssl
from dataclasses import dataclass
from enum import Enum

import grpc


class Cause(Enum):
    """Why something failed."""

    REFUSED = "refused"
    RESET = "reset"
    UNREACHABLE = "unreachable"
    CONNECT_TIMED_OUT = "connect timed out"
    TIMED_OUT = "timed out"
    PING_TIMED_OUT = "ping timed out"
    HOST_NOT_FOUND = "host not found"
    DNS_FAILED = "DNS failed"
    TLS_NAME = "TLS name"
    TLS_TRUST = "TLS trust"
    TLS_EXPIRED = "TLS expired"
    TLS_CLIENT_CERTIFICATE = "TLS client certificate"
    PLAINTEXT_AGAINST_TLS = "plaintext against TLS"
    TLS_AGAINST_PLAINTEXT = "TLS against plaintext"
    HTTP1 = "HTTP/1"
    NOT_GRPC = "not gRPC"
    BAD_GATEWAY = "bad gateway"
    NOT_SERVING = "not serving"
    TOO_MANY_PINGS = "too many pings"
    MAX_AGE = "max age"
    REQUEST_TOO_LARGE_FOR_SERVER = "request too large for the server"
    REQUEST_TOO_LARGE_FOR_CLIENT = "request too large for the client"
    RESPONSE_TOO_LARGE_FOR_CLIENT = "response too large for the client"
    RESPONSE_TOO_LARGE_FOR_SERVER = "response too large for the server"
    MESSAGE_TOO_LARGE = "message too large"
    METADATA_TOO_LARGE = "metadata too large"
    UNIMPLEMENTED = "unimplemented"
    ADDRESS_IN_USE = "address in use"
    CANNOT_LISTEN = "cannot listen"
    UNKNOWN = "unknown"


_CURES = {
    Cause.REFUSED: "Nothing listens there: check the host and port, and that the server has started.",
    Cause.RESET: (
        "The other end dropped the connection: look for a crash or a restart, a proxy's time limit, "
        "or a TLS port that was dialled without TLS."
    ),
    Cause.UNREACHABLE: "No route leads to that address: check the network, the VPN and IPv6 support.",
    Cause.CONNECT_TIMED_OUT: (
        "The server did not answer the dial in time: look for a firewall that drops packets, "
        "a stale address, a frozen server or a port that is not gRPC."
    ),
    Cause.TIMED_OUT: "No answer came in time: raise the timeout, or find out why the server is slow.",
    Cause.PING_TIMED_OUT: (
        "The server stopped answering pings: look for a frozen server or a NAT that forgot the "
        "connection, and raise the keepalive timeout if the link is merely slow."
    ),
    Cause.HOST_NOT_FOUND: "The name has no address: check its spelling and the DNS search domains.",
    Cause.DNS_FAILED: "DNS gave no usable answer: check that the name server is reachable and healthy.",
    Cause.TLS_NAME: (
        "The server's certificate is for another name: dial a name that it lists, "
        "or give that name as the authority (grpc.default_authority)."
    ),
    Cause.TLS_TRUST: (
        "The server's certificate is not trusted: give its CA as the root certificates, "
        "and check that the server sends its whole chain."
    ),
    Cause.TLS_EXPIRED: "The server's certificate is outside its dates: renew it, or correct this clock.",
    Cause.TLS_CLIENT_CERTIFICATE: (
        "The server hung up after the TLS handshake, as one does that wants a client certificate: "
        "present one that it trusts."
    ),
    Cause.PLAINTEXT_AGAINST_TLS: (
        "The server hung up on the first bytes, as one does that expects TLS: connect with TLS or, "
        "if you did, with a client certificate."
    ),
    Cause.TLS_AGAINST_PLAINTEXT: "The server does not speak TLS on this port: connect without TLS.",
    Cause.HTTP1: (
        "The server speaks HTTP/1, and gRPC needs HTTP/2: check the port, "
        "and turn on HTTP/2 (ALPN h2) in any proxy on the way."
    ),
    Cause.NOT_GRPC: "What answered is not a gRPC server: check the port, and the routes of any proxy.",
    Cause.BAD_GATEWAY: "A proxy answered in place of the server: check that its backends are up.",
    Cause.NOT_SERVING: (
        "The server does not report SERVING: check its health, and the name of the service that is followed."
    ),
    Cause.TOO_MANY_PINGS: (
        "The server allows fewer keepalive pings: ping less often, "
        "or lower its grpc.http2.min_ping_interval_without_data_ms."
    ),
    Cause.MAX_AGE: (
        "The call outlived the server's max connection age and its grace: "
        "raise the server's grpc.max_connection_age_grace_ms above the longest call."
    ),
    Cause.REQUEST_TOO_LARGE_FOR_SERVER: (
        "The server refused the request for its size: send less, "
        "or raise the server's grpc.max_receive_message_length."
    ),
    Cause.REQUEST_TOO_LARGE_FOR_CLIENT: (
        "The client would not send so large a request: send less, "
        "or raise the channel's grpc.max_send_message_length."
    ),
    Cause.RESPONSE_TOO_LARGE_FOR_CLIENT: (
        "The client refused the response for its size: ask for less, "
        "or raise the channel's grpc.max_receive_message_length."
    ),
    Cause.RESPONSE_TOO_LARGE_FOR_SERVER: (
        "The server would not send so large a response: ask for less, "
        "or raise the server's grpc.max_send_message_length."
    ),
    Cause.MESSAGE_TOO_LARGE: (
        "A message was too large once decompressed, and grpcio does not say for which side: "
        "send less, or raise the receiver's grpc.max_receive_message_length."
    ),
    Cause.METADATA_TOO_LARGE: (
        "The headers or trailers are too large: send less, or raise the receiver's grpc.max_metadata_size."
    ),
    Cause.UNIMPLEMENTED: "The server does not have this method: check its name, and the server's version.",
    Cause.ADDRESS_IN_USE: "Another process listens on that port: stop it, or choose another port.",
    Cause.CANNOT_LISTEN: (
        "That address cannot be listened on: choose a free port above 1023, on an address of this machine."
    ),
    Cause.UNKNOWN: "This is no known failure of the connection: read the details, and the server's log.",
}

# How grpcio and our channel say that no connection came up, as against one that broke under a call.
_DIAL = r"(?:failed to connect to all addresses|all backends failing|no backend for)"
_LOOKUP = r"(?:errors resolving|look-up failed)"
_NO_SUCH_HOST = r"(?:not found|no data|not known|no address|does not exist|does not contain an answer)"

# For each status, what its details may say. The first match wins.
_WORDINGS: dict[grpc.StatusCode, tuple[tuple[str, Cause], ...]] = {
    grpc.StatusCode.UNAVAILABLE: (
        (r"cannot reach upstream", Cause.BAD_GATEWAY),  # grpc-slow's proxy, which quotes its own dial
        (r"Hostname Verification Check failed", Cause.TLS_NAME),
        (r"certificate has expired|certificate is not yet valid", Cause.TLS_EXPIRED),
        (r"CERTIFICATE_VERIFY_FAILED", Cause.TLS_TRUST),
        (r"WRONG_VERSION_NUMBER", Cause.TLS_AGAINST_PLAINTEXT),
        (rf"{_DIAL}.*Unwrap failed", Cause.TLS_CLIENT_CERTIFICATE),
        (r"http1\.x server|missing selected ALPN", Cause.HTTP1),
        (r"Expected SETTINGS frame", Cause.NOT_GRPC),
        (r"backend unhealthy", Cause.NOT_SERVING),
        (r"too.many.pings", Cause.TOO_MANY_PINGS),
        (r"max connection age|Debug Text: max_age", Cause.MAX_AGE),
        (r"ping timeout|stopped answering", Cause.PING_TIMED_OUT),
        (r"Connection refused|connect failed: .*No such file", Cause.REFUSED),
        (r"Network is unreachable|No route to host", Cause.UNREACHABLE),
        (rf"{_LOOKUP}.*{_NO_SUCH_HOST}", Cause.HOST_NOT_FOUND),
        (_LOOKUP, Cause.DNS_FAILED),
        (rf"{_DIAL}.*(?:timed out|timeout|Endpoint closing)", Cause.CONNECT_TIMED_OUT),
        (rf"{_DIAL}.*Socket closed", Cause.PLAINTEXT_AGAINST_TLS),
        (r"Connection reset|Socket closed|Broken pipe", Cause.RESET),
    ),
    grpc.StatusCode.RESOURCE_EXHAUSTED: (
        (r"CLIENT: Sent message larger", Cause.REQUEST_TOO_LARGE_FOR_CLIENT),
        (r"Sent message larger", Cause.RESPONSE_TOO_LARGE_FOR_SERVER),
        (r"CLIENT: Received message larger", Cause.RESPONSE_TOO_LARGE_FOR_CLIENT),
        (r"Received message larger", Cause.REQUEST_TOO_LARGE_FOR_SERVER),
        (r"Decompressed message larger", Cause.MESSAGE_TOO_LARGE),
        (r"metadata size exceeds", Cause.METADATA_TOO_LARGE),
    ),
}
_HTTP_STATUS = r"Received http2 header with status: (\d+)"
_BIND_FAILURE = "Failed to bind to address"
_BY_HTTP_STATUS = {
    **dict.fromkeys(("502", "503", "504"), Cause.BAD_GATEWAY),
    **dict.fromkeys(("401", "403", "429"), Cause.UNKNOWN),  # the status code already says it
}
_BY_CODE = {
    grpc.StatusCode.DEADLINE_EXCEEDED: Cause.TIMED_OUT,
    grpc.StatusCode.UNIMPLEMENTED: Cause.UNIMPLEMENTED,
}
_BY_ERRNO = {
    errno.EADDRINUSE: Cause.ADDRESS_IN_USE,
    errno.EADDRNOTAVAIL: Cause.CANNOT_LISTEN,
    errno.ECONNREFUSED: Cause.REFUSED,
    errno.ECONNRESET: Cause.RESET,
    errno.EHOSTUNREACH: Cause.UNREACHABLE,
    errno.ENETUNREACH: Cause.UNREACHABLE,
    errno.EPIPE: Cause.RESET,
}
# From OpenSSL's x509_vfy.h.
_BY_VERIFY_CODE = {9: Cause.TLS_EXPIRED, 10: Cause.TLS_EXPIRED, 62: Cause.TLS_NAME, 64: Cause.TLS_NAME}
_BY_SSL_REASON = {
    "WRONG_VERSION_NUMBER": Cause.TLS_AGAINST_PLAINTEXT,
    "RECORD_LAYER_FAILURE": Cause.TLS_AGAINST_PLAINTEXT,  # the same, from OpenSSL 3.2 on
    "TLSV13_ALERT_CERTIFICATE_REQUIRED": Cause.TLS_CLIENT_CERTIFICATE,
    "TLSV1_ALERT_UNKNOWN_CA": Cause.TLS_CLIENT_CERTIFICATE,
}
_DETAILS_LIMIT = 2000  # a peer chooses the details, so bound the time spent searching them
_WRAPPING_LIMIT = 10


@dataclass(frozen=True, slots=True)
class Explanation:
    """A cause, and its cure in a sentence. It quotes nothing from the peer, so it is safe to show."""

    cause: Cause

    @property
    def cure(self) -> str:
        return _CURES[self.cause]

    def __str__(self) -> str:
        return f"{self.cause.value}: {self.cure}"


def explain(error: BaseException, *, secure: bool | None = None) -> Explanation:
    """Explain an error from any gRPC channel or a socket, or one that was raised `from` such an error.

    grpcio has the same words for a missing client certificate as for plaintext against TLS. To tell
    them apart, say with `secure` whether the channel used TLS.
    """
    if not isinstance(error, BaseException):
        raise TypeError(f"explain() takes an exception, not {type(error).__name__}")
    for _ in range(_WRAPPING_LIMIT):
        cause = _cause_of(error)
        if cause is not Cause.UNKNOWN or error.__cause__ is None:
            break
        error = error.__cause__
    if secure and cause is Cause.PLAINTEXT_AGAINST_TLS:
        cause = Cause.TLS_CLIENT_CERTIFICATE
    return Explanation(cause)


def cause_of_lookup_failure(message: str) -> Cause:
    return _cause_of_status(grpc.StatusCode.UNAVAILABLE, message)


def _cause_of(error: BaseException) -> Cause:
    if isinstance(error, grpc.Call | grpc.aio.AioRpcError):
        return _cause_of_status(error.code(), (error.details() or "")[:_DETAILS_LIMIT])
    if isinstance(error, TimeoutError | grpc.FutureTimeoutError):
        return Cause.TIMED_OUT
    if isinstance(error, OSError):
        return _cause_of_os_error(error)
    if isinstance(error, RuntimeError) and str(error).startswith(_BIND_FAILURE):
        return Cause.CANNOT_LISTEN
    return Cause.UNKNOWN


def _cause_of_status(code: grpc.StatusCode, details: str) -> Cause:
    if status := re.search(_HTTP_STATUS, details):
        return _BY_HTTP_STATUS.get(status[1], Cause.NOT_GRPC)
    for wording, cause in _WORDINGS.get(code, ()):
        if re.search(wording, details, re.IGNORECASE):
            return cause
    return _BY_CODE.get(code, Cause.UNKNOWN)


def _cause_of_os_error(error: OSError) -> Cause:
    if isinstance(error, ssl.SSLCertVerificationError):
        return _BY_VERIFY_CODE.get(error.verify_code, Cause.TLS_TRUST)
    if isinstance(error, ssl.SSLError):
        return _BY_SSL_REASON.get(getattr(error, "reason", ""), Cause.UNKNOWN)
    if isinstance(error, socket.gaierror):
        passing = error.errno in (socket.EAI_AGAIN, socket.EAI_FAIL)
        return Cause.DNS_FAILED if passing else Cause.HOST_NOT_FOUND
    return _BY_ERRNO.get(error.errno or 0, Cause.UNKNOWN)
