"""_call/request.py refuses just the metadata that grpcio refuses, and in the same way."""

import pytest

import grpc_steady
from tests.conformance.peer import METHOD, PATIENCE

CHARACTERS = [chr(code) for code in (*range(128), 0xE9, 0x416)]
CASES = {
    "keys": [[(f"a{character}", "v")] for character in CHARACTERS],
    "values": [[("key", f"a{character}b")] for character in CHARACTERS],
    "bytes values": [[("key", bytes([97, byte, 98]))] for byte in (0, 31, 32, 126, 127, 255)],
    "binary values": [[("key-bin", value)] for value in (b"", b"\0\xff", "text", bytearray(1), None)],
    "odd keys": [[(key, "v")] for key in ("", ":path", "-bin", "bin", b"key", b"KEY", 1)],
    "odd values": [[("key", value)] for value in ("", " v ", 1, 1.5, None, ["v"], bytearray(b"v"))],
    "shapes": [[], [["key", "v"]], [("key",)], [("key", "v", "w")], {"key": "v"}, ["kv"], [1], "key"],
}


def outcomes(channel, cases):
    def outcome(metadata):
        try:
            return channel.unary_unary(METHOD).future(b"", PATIENCE, metadata).code()
        except (TypeError, ValueError) as error:
            return type(error)

    return {repr(metadata): outcome(metadata) for metadata in cases}


@pytest.mark.parametrize("cases", CASES.values(), ids=CASES)
def test_metadata_has_the_same_outcome(dial, peer, cases):
    with grpc_steady.insecure_channel(peer.address) as ours:
        assert outcomes(ours, cases) == outcomes(dial(peer.address), cases)
