"""These tests run plain grpcio. If one fails after an upgrade, the channel's reliance on it needs a look."""

from contextlib import ExitStack

import grpc
import pytest

from tests.conformance.fixtures import peer, peers, refusing, silent
from tests.support.grpcio.plain import OWN_CONNECTION

__all__ = ["peer", "peers", "refusing", "silent"]


@pytest.fixture
def dial():
    with ExitStack() as channels:
        yield lambda target, *options: channels.enter_context(
            grpc.insecure_channel(target, [*options, OWN_CONNECTION])
        )
