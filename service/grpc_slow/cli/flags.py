"""The flags: what each is called, what it takes and what it means."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from grpc_slow import addresses
from grpc_slow.cli import values
from grpc_slow.faults import Fault, parse_error_code, parse_status
from grpc_slow.settings import SAME_PORT
from grpc_steady._support.durations import parse_duration


class Kind(NamedTuple):
    placeholder: str
    parse: Callable[[str], Any]
    alone: str | None = None  # what the flag means without a value, if it may go without


class Flag(NamedTuple):
    kind: Kind
    help: str


def parse_fault(text: str) -> Fault:
    """Read `delay=500ms,probability=3%`."""
    fields = {}
    for part in filter(None, map(str.strip, text.split(","))):
        key, has_value, value = map(str.strip, part.partition("="))
        name = key.lower().replace("-", "_")
        if name not in FAULT:
            raise ValueError(f"{key!r} is not one of {', '.join(FAULT).replace('_', '-')}")
        kind = FAULT[name].kind
        if name in fields or not (has_value or kind.alone):
            raise ValueError(f"{key} needs exactly one value, as {key}={kind.placeholder}")
        fields[name] = kind.parse(value if has_value else str(kind.alone))
    return make_fault(fields)


def fault_from_keywords(keywords: dict[str, Any]) -> Fault:
    """Each value is as `Fault` takes it, or text as its flag takes it."""
    texts = {name: value for name, value in keywords.items() if name in FAULT and isinstance(value, str)}
    return Fault(**keywords | {name: FAULT[name].kind.parse(text) for name, text in texts.items()})


def make_fault(fields: dict[str, Any]) -> Fault:
    if not fields.keys() - {"method", "probability"}:
        raise ValueError("method and probability only choose calls: add a fault, such as a delay or a status")
    return Fault(**fields)


def _admin(text: str) -> str | None:
    try:
        return SAME_PORT if values.switch(text) else None
    except ValueError:
        return addresses.checked(text)


ADDRESS = Kind("HOST:PORT", addresses.checked)
COUNT = Kind("N", values.count)
FILE = Kind("FILE", lambda text: Path(text).expanduser())
HTTP2_ERROR = Kind("CODE", parse_error_code)
POSITIVE = Kind("N", values.positive)
SIZE = Kind("SIZE", values.size)
SWITCH = Kind("BOOL", values.switch, alone="true")
TEXT = Kind("TEXT", str)
TIME = Kind("TIME", parse_duration)

# These are the fields of one Fault. All other flags are fields of Settings.
FAULT = {
    "delay": Flag(TIME, "wait this long before answering"),
    "jitter": Flag(TIME, "add a random wait of up to this long"),
    "size": Flag(SIZE, "payload of each reply whose request asks for none"),
    "status": Flag(Kind("CODE", parse_status), "fail with this status, by name or number"),
    "details": Flag(TEXT, "the text of that failure"),
    "fail_first": Flag(COUNT, "fail only the first N attempts of each call"),
    "pushback": Flag(Kind("TIME", values.pushback), "tell clients when to retry, or 'never'"),
    "headers_first": Flag(SWITCH, "send response headers before failing"),
    "lose_reply": Flag(SWITCH, "let the call run, then fail it in place of its answer"),
    "reset": Flag(HTTP2_ERROR, "proxy only: fail with RST_STREAM, such as refused_stream or cancel"),
    "goaway": Flag(HTTP2_ERROR, "proxy only: send GOAWAY; any code but no_error cuts the connection"),
    "interval": Flag(TIME, "pause between the replies of a stream"),
    "stall_after": Flag(COUNT, "go silent after N replies"),
    "break_after": Flag(COUNT, "fail after N replies"),
    "probability": Flag(Kind("P", values.probability), "hit only this share of calls, as 0.03 or 3%"),
    "method": Flag(Kind("PATTERN", str), "hit only these methods, as 'shop.Orders/Get*'"),
}

GROUPS = {
    "server": {
        "listen": Flag(ADDRESS, "where to listen; port 0 picks a free one"),
        "name": Flag(TEXT, "what replies call this server (default: host name and port)"),
        "announce": Flag(TEXT, "tell the local network, so that mdns:///TEXT finds this server"),
        "admin": Flag(
            Kind("HOST:PORT", _admin, alone="true"),
            "serve slow.v1.Admin: on the main port, or in plain text at this address",
        ),
        "run_log": Flag(FILE, "append the id of each call that runs, so that the record outlives a crash"),
    },
    "a fault (the flags of this group make one together)": FAULT,
    "more faults": {
        "fault": Flag(Kind("SPEC", parse_fault), "one more, as 'delay=500ms,probability=3%'; repeatable"),
        "seed": Flag(COUNT, "make the random draws repeatable"),
    },
    "capacity": {
        "workers": Flag(POSITIVE, "work on N calls at a time, as a server with grpc-steady's Admission(N)"),
        "no_admission": Flag(SWITCH, "only queue the rest, as an untouched server would"),
        "finish_cancelled": Flag(SWITCH, "spend a call's whole delay even if its caller leaves, as a thread"),
    },
    "limits": {
        "max_calls": Flag(POSITIVE, "open calls, past which the answer is RESOURCE_EXHAUSTED"),
        "max_request_size": Flag(SIZE, "largest request message (default: 4MiB, for a proxy no limit)"),
        "max_concurrent_streams": Flag(POSITIVE, "open calls on one connection"),
        "max_connection_age": Flag(TIME, "send GOAWAY to a connection this old, give or take 10%"),
        "max_connection_age_grace": Flag(TIME, "then cut its open calls after this long"),
        "max_connection_idle": Flag(TIME, "close a connection that has had no call for this long"),
    },
    "keepalive": {
        "keepalive_time": Flag(TIME, "ping a client that has been quiet for this long"),
        "keepalive_timeout": Flag(TIME, "close the connection if a ping has no answer in this time"),
        "keepalive_min_time": Flag(TIME, "a client's ping sooner than this after its last is a strike"),
        "keepalive_permit_without_calls": Flag(SWITCH, "allow pings on a connection with no open call"),
        "max_ping_strikes": Flag(COUNT, "strikes to put up with before a GOAWAY; 0 for any number"),
    },
    "stopping (on SIGTERM or Ctrl-C; a second one stops at once)": {
        "drain_notice": Flag(TIME, "how long clients get to move away"),
        "drain_grace": Flag(TIME, "how long open calls then get to end"),
    },
    "TLS": {
        "tls_cert": Flag(FILE, "serve TLS with this PEM certificate chain"),
        "tls_key": Flag(FILE, "its private key"),
        "tls_client_ca": Flag(FILE, "require a client certificate signed by this authority"),
    },
    "proxy": {
        "upstream": Flag(ADDRESS, "forward every call to this gRPC server, in place of serving slow.v1.Slow"),
        "upstream_tls": Flag(SWITCH, "reach it by TLS; the next two flags imply this"),
        "upstream_ca": Flag(FILE, "trust this authority, in place of the public ones"),
        "upstream_cert": Flag(FILE, "present this client certificate"),
        "upstream_key": Flag(FILE, "its private key"),
        "upstream_authority": Flag(Kind("NAME", str), "the :authority and certificate name to use"),
    },
}
FLAGS = {name: flag for group in GROUPS.values() for name, flag in group.items()}
