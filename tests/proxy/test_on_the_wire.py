"""What grpcio would hide or rewrite passes byte for byte."""

import gzip
import itertools

import pytest
from h2.errors import ErrorCodes
from hypothesis import given, settings
from hypothesis import strategies as st

from grpc_slow.proxy import wire
from tests.proxy import bare
from tests.proxy.bare import EMPTY_MESSAGE, OK_HEADERS, OK_TRAILERS, Seen

ODD = [
    (b"grpc-trace-bin", b"AAAB"),
    (b"padded-bin", b"AA=="),
    (b"endpoint-load-metrics-bin", b"CQAAAAAAAOA/"),
    (b"x-city", "Kraków".encode()),
    (b"x-latin", b"\xe9"),
    (b"cookie", b"a=1"),
    (b"x-empty", b""),
    (b"cookie", b"b=2"),
    (b"x-spaced", b" a "),
    (b"x-long", b"v" * 40_000),
    (b"user-agent", b"mine/1"),
    (b"grpc-previous-rpc-attempts", b"\xb2"),
    (b"grpc-encoding", b"gzip"),
    (b"grpc-timeout", b"20S"),
]
ZIPPED = b"\1" + len(body := gzip.compress(b"hello")).to_bytes(4) + body
JSON = b"application/grpc+json"
REQUEST = Seen(bare.request_headers("/a.B/C", *ODD, content_type=JSON), ZIPPED * 2)


def through(kit, request, answer, **settings):
    """Return the request as the upstream saw it, and the answer as the client did."""
    with (
        bare.upstream(answer) as (address, requests),
        bare.Client(kit.server(upstream=address, in_process=True, **settings)) as client,
    ):
        answered = client.exchange(request)
    return requests[0] if requests else None, answered


@pytest.mark.parametrize("faults", [{}, {"interval": 0.001, "max_request_size": 1000}])
@pytest.mark.parametrize(
    "answer",
    [
        Seen([(b":status", b"200"), (b"content-type", JSON), *ODD], ZIPPED * 2, [*OK_TRAILERS, *ODD]),
        Seen([*OK_HEADERS, (b"grpc-status", b"99"), (b"grpc-message", b"100%zz \xff")]),
        Seen(OK_HEADERS, trailers=[(b"grpc-status", b"14")]),
        Seen([(b":status", b"503"), (b"content-type", b"text/html")], b"<h1>down</h1>"),
        Seen(OK_HEADERS, EMPTY_MESSAGE, reset=ErrorCodes.ENHANCE_YOUR_CALM),
    ],
    ids=["whole", "trailers only", "headers and no message", "not gRPC", "reset"],
)
def test_both_ways_pass_unchanged(kit, answer, faults):
    assert through(kit, REQUEST, answer, **faults) == (REQUEST, answer)


@pytest.mark.parametrize(
    "kind", [0x0A, 0x0C, 0x10, 0xEE], ids=["ALTSVC", "ORIGIN", "PRIORITY_UPDATE", "other"]
)
def test_extension_frames_are_ignored(proxy, kind):
    with bare.Client(proxy) as client:
        client.socket.sendall(
            client.session.data_to_send() + bytes([0, 0, 5, kind, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0])
        )
        assert (b"grpc-status", b"0") in client.call("/slow.v1.Slow/Get").trailers


def test_the_authority_can_be_replaced(kit):
    seen, _ = through(kit, REQUEST, Seen(OK_HEADERS), upstream_authority="other.test:1")
    assert dict(seen.headers)[b":authority"] == b"other.test:1"


def test_a_failure_of_the_proxys_own_has_the_callers_content_type(kit):
    seen, answer = through(kit, REQUEST, Seen(OK_HEADERS), status="aborted", details="é 100%")
    assert (seen, answer.trailers) == (None, None)
    assert answer.headers[1:] == [
        (b"content-type", JSON),
        (b"grpc-status", b"10"),
        (b"grpc-message", b"%C3%A9 100%25"),
    ]


def test_a_deadline_ends_a_stall_even_if_the_client_does_not(proxy):
    proxy.set_faults(stall_after=0)
    with bare.Client(proxy) as client:
        answer = client.call("/slow.v1.Slow/Get", (b"grpc-timeout", b"100m"))
    assert (b"grpc-status", b"4") in (answer.trailers or answer.headers)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.binary(max_size=12), max_size=6), st.lists(st.integers(0, 100)))
def test_messages_are_found_however_their_bytes_are_cut(messages, cuts):
    data, cursor, found = b"".join(map(wire.framed, messages)), wire.MessageCursor(), []
    edges = sorted([0, *cuts, len(data)])
    for start, end in itertools.pairwise(edges):
        for begins, piece in cursor.split(data[start:end]):
            found.append((b"" if begins else found.pop()) + piece)
    assert found == [wire.framed(message) for message in messages]
    assert cursor.largest == max(map(len, messages), default=0)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.floats(0, 1e11))
def test_a_timeout_has_eight_digits_at_most_and_reads_back(seconds):
    written = wire.format_timeout(seconds)
    assert len(written) <= 9
    assert wire.parse_timeout(written) == pytest.approx(seconds, rel=1e-5, abs=2e-9)
