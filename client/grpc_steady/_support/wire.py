"""What the channel and a server say to each other beyond plain gRPC."""

import re

# grpcio strips the standard grpc-previous-rpc-attempts while its transparent retries are on.
PREVIOUS_ATTEMPTS_HEADER = "steady-previous-attempts"
PUSHBACK_TRAILER = "grpc-retry-pushback-ms"

# A draining server refuses a call with UNAVAILABLE and this trailer. Its value is the nonce from the
# caller's user agent, so a refusal that a server relays from a call of its own cannot match.
NOT_RUN_TRAILER = "steady-not-run"

# No server implements it. UNIMPLEMENTED comes back even when every handler thread is busy.
HEARTBEAT_METHOD = "/grpc_steady.Heartbeat/Ping"

_NONCE = re.compile(r"\bgrpc-steady/([0-9a-f]{16})\b")


def user_agent(nonce: str) -> str:
    return f"grpc-steady/{nonce}"


def nonce_in(user_agent: str) -> str | None:
    """Return the caller's nonce, or None if the caller would not understand a refusal."""
    match = _NONCE.search(user_agent)
    return match[1] if match else None
