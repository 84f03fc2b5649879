"""What reaches the server and what comes back, in every style of call."""

import grpc
import pytest
from google.protobuf.any_pb2 import Any
from grpc import StatusCode

from tests.conformance.clients import direct, unconnected
from tests.conformance.configs import RETRY, for_all_methods
from tests.conformance.peer import METHOD, answer_then_hang, failing, hang, tls
from tests.conformance.styles import AIO_STYLES, STYLES, SYNC_STYLES, Everyone, everyone, expect

METADATA = [
    ("text", "a, b=c"),
    ("twice", "1"),
    ("data-bin", bytes(range(256))),
    ("twice", "2"),
    ("empty", ""),
]
STREAMED = [style for style in STYLES if style.partition(".")[0].endswith("stream")]
# grpc.aio reports INTERNAL when one of its writes meets a call that has just ended.
NO_AIO_WRITES = [style for style in STYLES if style in SYNC_STYLES or style.startswith("unary")]
IDENTITY_ONLY = [("grpc.compression_enabled_algorithms_bitset", 1)]


@pytest.fixture
async def callers(clients, peer):
    return await everyone(clients, peer.address)


def own_metadata(seen):
    return sorted(pair for pair in seen.metadata if pair[0] != "user-agent")


async def test_a_call_reaches_its_method_once(callers, peer):
    expect(
        await callers.call(b"x"), responses=[b"x"], code=StatusCode.OK, details="", headers=[], trailers=[]
    )
    assert sorted((seen.method, seen.requests, own_metadata(seen)) for seen in peer.calls) == [
        (f"/test.Peer/{style}", [b"x"], []) for style in sorted(STYLES)
    ]
    expect(await callers.call(b""), responses=[b""])
    expect(await callers.call("Олена", codecs=(str.encode, bytes.decode)), responses=["Олена"])


async def test_metadata_goes_both_ways(callers, peer):
    def behaviour(requests, context):
        context.send_initial_metadata(METADATA)
        context.set_trailing_metadata(METADATA[::-1])
        yield from requests

    peer.behaviour = behaviour
    outcomes = await callers.call(metadata=METADATA)
    assert [own_metadata(seen) for seen in peer.calls] == [sorted(METADATA)] * len(STYLES)
    for outcome in outcomes.values():
        outcome.headers = outcome.headers and sorted(outcome.headers)
        outcome.trailers = outcome.trailers and sorted(outcome.trailers)
    expect(outcomes, headers=sorted(METADATA), trailers=sorted(METADATA))


async def test_every_status_arrives_and_nothing_is_sent_again(callers, peer):
    codes = [code for code in StatusCode if code is not StatusCode.OK]
    for code, style in zip(codes, STYLES * 2, strict=False):
        peer.behaviour = failing(code)
        outcomes = await callers.call(styles={style, "unary_unary"})
        expect(outcomes, code=code, details="as asked", responses=[])
        assert len(peer.calls) == len(outcomes)
        peer.calls.clear()
    peer.behaviour = failing(StatusCode.UNAVAILABLE)
    expect(await callers.call(), code=StatusCode.UNAVAILABLE, details="as asked")
    assert len(peer.calls) == len(STYLES)


async def test_a_rich_status_arrives_with_headers_and_trailers(callers, peer):
    # google.rpc.Status: code 5 and one detail.
    detail = Any(type_url="type.test/Why", value=b"\xff\0").SerializeToString()
    trailers = [("grpc-status-details-bin", bytes([8, 5, 26, len(detail)]) + detail)]
    peer.behaviour = failing(StatusCode.NOT_FOUND, "gone", headers=[("header", "h")], trailers=trailers)
    outcomes = await callers.call()
    expect(outcomes, code=StatusCode.NOT_FOUND, details="gone", trailers=trailers)
    # grpc.aio drops the headers if it happens to handle the status first.
    expect({style: outcomes[style] for style in SYNC_STYLES}, headers=[("header", "h")])


async def test_responses_before_a_failure_are_delivered(callers, peer):
    peer.behaviour = failing(StatusCode.UNAVAILABLE, responses=[b"1", b"2", b"3"])
    expect(await callers.call(styles=STREAMED), responses=[b"1", b"2", b"3"], code=StatusCode.UNAVAILABLE)


async def test_a_handler_that_raises(callers, peer):
    peer.behaviour = lambda requests, context: [len(list(requests)) / 0]
    expect(await callers.call(), code=StatusCode.UNKNOWN)


async def test_the_server_is_told_the_deadline(callers, peer):
    await callers.call(timeout=100)
    assert all(80 < seen.time_remaining < 103 for seen in peer.calls)


@direct
async def test_a_deadline_in_the_far_future(callers):
    for timeout in (1e9, 2**31 - 1):
        expect(await callers.call(timeout=timeout), responses=[b"x"])


@direct
async def test_a_service_configs_retry_sends_the_same_call_again(clients, peer):
    def behaviour(requests, context):
        received = list(requests)
        if not any("previous" in key for key, _ in context.invocation_metadata()):
            context.abort(StatusCode.UNAVAILABLE, "once")
        return received

    peer.behaviour = behaviour
    options = [for_all_methods(retryPolicy=RETRY)]
    callers = await everyone(clients, peer.address, options=options)
    for styles in (SYNC_STYLES, AIO_STYLES):
        expect(await callers.call(metadata=[("key", "v")], styles=styles), responses=[b"x"])
    # Metadata that can be read only once.
    method = clients.sync(peer.address, options=options).unary_unary(METHOD)
    assert method(b"x", metadata=zip(["key"], ["v"], strict=True)) == b"x"
    attempts = [(seen.requests, ("key", "v") in seen.metadata) for seen in peer.calls]
    assert attempts == [([b"x"], True)] * 2 * (len(STYLES) + 1)


async def test_a_deadline_that_has_already_passed(callers, peer):
    peer.behaviour = hang
    for timeout in (0, -1):
        expect(await callers.call(timeout=timeout, styles=NO_AIO_WRITES), code=StatusCode.DEADLINE_EXCEEDED)


@unconnected
async def test_a_deadline_while_connecting(clients, silent):
    callers = await everyone(clients, silent)
    expect(await callers.call(timeout=0.05, styles=NO_AIO_WRITES), code=StatusCode.DEADLINE_EXCEEDED)


async def test_a_deadline_while_the_server_works(callers, peer):
    peer.behaviour = hang
    outcomes = await callers.call(timeout=0.1, styles=NO_AIO_WRITES)
    expect(outcomes, code=StatusCode.DEADLINE_EXCEEDED, responses=[])
    assert all(seen.ended.wait(10) for seen in peer.calls)


async def test_a_deadline_in_the_middle_of_a_stream(callers, peer):
    peer.behaviour = answer_then_hang
    for timeout in (0.1, 0.5, 3):  # a loaded machine may need more than the first to get that far
        outcomes = await callers.call(timeout=timeout, styles=STREAMED)
        if all(outcome.responses for outcome in outcomes.values()):
            break
    expect(outcomes, code=StatusCode.DEADLINE_EXCEEDED, responses=[b"x"], headers=[("header", "h")])


@unconnected
async def test_nobody_listens(clients, refusing):
    callers = await everyone(clients, refusing)
    outcomes = await callers.call(wait_for_ready=False, styles=NO_AIO_WRITES)
    expect(outcomes, code=StatusCode.UNAVAILABLE, headers=[], trailers=[])
    assert all("refused" in outcome.details.lower() for outcome in outcomes.values())
    outcomes = await callers.call(wait_for_ready=True, timeout=0.05, styles=NO_AIO_WRITES)
    expect(outcomes, code=StatusCode.DEADLINE_EXCEEDED)


async def test_compressed_messages_arrive_whole(clients, peer):
    def behaviour(requests, context):
        context.set_compression(grpc.Compression.Deflate)
        yield from requests

    peer.behaviour = behaviour
    callers = await everyone(clients, peer.address, compression=grpc.Compression.Gzip)
    for compression in (None, grpc.Compression.NoCompression, grpc.Compression.Deflate):
        expect(await callers.call(bytes(5000), compression=compression), responses=[bytes(5000)])


@direct
async def test_compression_is_really_used(clients, peers):
    peer = peers(options=IDENTITY_ONLY)
    peer.behaviour, address, refused = hang, peer.address, StatusCode.UNIMPLEMENTED
    plain = await everyone(clients, address)
    styles = set(NO_AIO_WRITES) - {"stream_unary.future"}  # there grpcio ignores a call's own compression
    expect(await plain.call(styles=styles, compression=grpc.Compression.Gzip), code=refused)
    gzipped = await everyone(clients, address, compression=grpc.Compression.Gzip)
    expect(await gzipped.call(styles=NO_AIO_WRITES), code=refused)


@direct
async def test_size_limits_and_the_user_agent_are_channel_options(clients, peer):
    options = [
        ("grpc.max_send_message_length", 20),
        ("grpc.max_receive_message_length", 10),
        ("grpc.primary_user_agent", "shop/1"),
    ]
    callers = await everyone(clients, peer.address, options=options)
    expect(await callers.call(bytes(10)), responses=[bytes(10)])
    assert all("shop/1" in dict(seen.metadata)["user-agent"] for seen in peer.calls)
    for size in (11, 21):
        expect(await callers.call(bytes(size), styles=NO_AIO_WRITES), code=StatusCode.RESOURCE_EXHAUSTED)


async def test_call_credentials(clients, kit, peers):
    certificates, asked = kit.certificates(), []
    peer = peers(credentials=tls(certificates))
    callers = await everyone(clients, peer.address, certificates=certificates)

    def plugin(context, give):
        asked.append(context.method_name)
        give([("authorization", "Bearer t")], None)

    expect(await callers.call(credentials=grpc.metadata_call_credentials(plugin)), responses=[b"x"])
    assert sorted(asked) == sorted(STYLES)
    assert [own_metadata(seen) for seen in peer.calls] == [[("authorization", "Bearer t")]] * len(STYLES)

    broken = grpc.metadata_call_credentials(lambda context, give: give((), RuntimeError("no token")))
    outcomes = await callers.call(credentials=broken, styles=NO_AIO_WRITES)
    expect(outcomes, code=StatusCode.UNAVAILABLE)
    assert all("no token" in outcome.details for outcome in outcomes.values())
    assert len(peer.calls) == len(STYLES)


@unconnected
async def test_credentials_of_the_channel_are_told_the_name_and_not_the_address(clients, kit, peers):
    certificates, dns, urls = kit.certificates(), kit.dns(), []
    peer = peers(credentials=tls(certificates))
    dns.set("slow.test", ["127.0.0.1"])

    def plugin(context, give):
        urls.append(context.service_url)
        give((), None)

    credentials = grpc.composite_channel_credentials(
        certificates.channel_credentials(), grpc.metadata_call_credentials(plugin)
    )
    target, library = dns.target("slow.test", peer.port), clients.variant.library
    with library.secure_channel(target, credentials) as channel:
        async with library.aio.secure_channel(target, credentials) as aio_channel:
            expect(await Everyone(channel, aio_channel).call(), responses=[b"x"])
    assert {url for url in urls if "Heartbeat" not in url} == {f"https://slow.test:{peer.port}/test.Peer"}


@direct
async def test_call_credentials_never_go_out_in_plaintext(callers, peer):
    outcomes = await callers.call(credentials=grpc.access_token_call_credentials("t"), styles=SYNC_STYLES)
    expect(outcomes, code=StatusCode.UNAUTHENTICATED)
    assert not peer.calls


@direct
async def test_metadata_that_grpc_does_not_allow(callers, peer):
    # For that one kind grpc.aio lets an internal error of its own escape.
    styles = [style for style in NO_AIO_WRITES if style != "unary_unary.aio"]
    for metadata in [("Upper", "v")], [("key", "é")]:
        outcomes = await callers.call(metadata=metadata, styles=styles)
        expect(outcomes, code=StatusCode.INTERNAL)
        assert all("Invalid metadata" in outcome.details for outcome in outcomes.values())
    assert not peer.calls
