"""What the channel and a server say to each other beyond plain gRPC. docs/admission.md has the protocol."""

import math
import re
from typing import NamedTuple

# grpcio strips the standard grpc-previous-rpc-attempts while its transparent retries are on.
PREVIOUS_ATTEMPTS_HEADER = "steady-previous-attempts"
PUSHBACK_TRAILER = "grpc-retry-pushback-ms"

# A draining server refuses a call with UNAVAILABLE and this trailer. Its value is the nonce from the
# caller's user agent, so a refusal that a server relays from a call of its own cannot match.
NOT_RUN_TRAILER = "steady-not-run"
# This one beside it says how long the server may go on before it stops listening.
STOPS_WITHIN_TRAILER = "steady-stops-within"

# No server implements it. UNIMPLEMENTED comes back even when every handler thread is busy.
HEARTBEAT_METHOD = "/grpc_steady.Heartbeat/Ping"

# A server with `Admission` refuses a call with RESOURCE_EXHAUSTED and this trailer, which holds a `Full`.
FULL_TRAILER = "steady-full"
# It names itself in this trailer, in its first answers on each connection.
GREETING_TRAILER = "steady-admission"
GREETINGS = 8  # some may be to calls that fail
# A channel sends the rest only on a connection that has shown one of those trailers.
PATIENCE_HEADER = "steady-patience"
TICKET_HEADER = "steady-ticket"
PLACE_METHOD = "/grpc_steady.Admission/TakePlace"
PLACES_HEADER = "steady-places"

DEFAULT_PATIENCE = 0.004  # about what it takes to ask two more servers on a local network
_STAY = "stay"

_AGENT = re.compile(r"\bgrpc-steady/([0-9a-f]{16})\b( \(v2\))?")
_NUMBER = "([0-9]{1,15})"
_GREETING = re.compile("([0-9a-f]{16}) ([0-9a-f]{16})")
_FULL = re.compile(rf"{_GREETING.pattern} {_NUMBER} {_NUMBER} {_NUMBER} {_NUMBER} ([01]) ([01])(?: .*)?")


def user_agent(nonce: str) -> str:
    return f"grpc-steady/{nonce} (v2)"


def nonce_in(user_agent: str) -> str | None:
    """Return the caller's nonce, or None if the caller would not understand a drain's refusal."""
    match = _AGENT.search(user_agent)
    return match[1] if match else None


def v2_nonce_in(user_agent: str) -> str | None:
    """Return the caller's nonce, or None if the caller would not understand a `Full`."""
    match = _AGENT.search(user_agent)
    return match[1] if match and match[2] else None


def stops_within_trailer(seconds: float) -> tuple[str, str]:
    return STOPS_WITHIN_TRAILER, _microseconds(max(seconds, 0))


def stops_within(trailer: object) -> float:
    return int(trailer) / 1e6 if isinstance(trailer, str) and re.fullmatch(_NUMBER, trailer) else 0


class Full(NamedTuple):
    """What a server says about itself when it has not run a call. Times are in seconds."""

    server: str
    """Tells apart the servers behind connections."""
    workers: int
    wait: float
    """How long a call would wait there."""
    cost: float
    """How long its calls keep a worker."""
    held: float
    """How long this call was there."""
    overloaded: bool
    even: bool
    """Its calls all cost about the same."""

    def trailer(self, nonce: str) -> tuple[str, str]:
        times = " ".join(map(_microseconds, (self.wait, self.cost, self.held)))
        return FULL_TRAILER, f"{nonce} {self.server} {self.workers} {times} {self.overloaded:d} {self.even:d}"


def full_in(trailer: object, nonce: str) -> Full | None:
    """Return None unless it was written for the channel with this nonce."""
    match = _FULL.fullmatch(trailer) if isinstance(trailer, str) else None
    if match is None or match[1] != nonce:
        return None
    wait, cost, held = (int(digits) / 1e6 for digits in match.group(4, 5, 6))
    return Full(match[2], int(match[3]), wait, cost, held, match[7] == "1", match[8] == "1")


def greeting(nonce: str, server: str) -> tuple[str, str]:
    return GREETING_TRAILER, f"{nonce} {server}"


def greeter_in(trailer: object, nonce: str) -> str | None:
    """Return the server's name, if it was written for the channel with this nonce."""
    match = _GREETING.match(trailer) if isinstance(trailer, str) else None
    return match[2] if match and match[1] == nonce else None


def patience_header(seconds: float) -> tuple[str, str]:
    return PATIENCE_HEADER, _STAY if seconds == math.inf else _microseconds(seconds)


def patience_in(header: str | None) -> float:
    if header is None:
        return DEFAULT_PATIENCE
    return int(header) / 1e6 if re.fullmatch(_NUMBER, header) else math.inf


def places_header(count: int) -> tuple[tuple[str, str]]:
    return ((PLACES_HEADER, str(count)),)


def places_in(header: str | None) -> int:
    return int(header) if header and re.fullmatch("[1-9]", header) else 1


def _microseconds(seconds: float) -> str:
    return str(round(seconds * 1e6))
