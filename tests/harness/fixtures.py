"""Every test that uses `connect` runs on a sync and on an aio channel."""

import logging
from contextlib import ExitStack

import pytest

from grpc_slow.testing import wait_for
from grpc_steady import Policy
from tests.harness.clients import STYLES
from tests.harness.scripted import ScriptedServer


@pytest.fixture(params=["sync", "aio"])
def style(request):
    return request.param


class Log(logging.Handler):
    """Collects events from the logger, since a hook would take blocking calls off their usual path."""

    def __init__(self):
        super().__init__()
        self.events, self.errors = [], []

    def emit(self, record):
        if hasattr(record, "grpc_steady"):
            self.events.append(record.grpc_steady)
        elif record.levelno >= logging.ERROR:
            self.errors.append(self.format(record))


@pytest.fixture
def log(caplog):
    """A test that expects the library to log an exception clears `errors`."""
    caplog.set_level(logging.INFO, "grpc_steady")
    logger, handler = logging.getLogger("grpc_steady"), Log()
    logger.addHandler(handler)
    yield handler
    logger.removeHandler(handler)
    assert not handler.errors


@pytest.fixture
def connect(style, log, kit, scripted):
    """`connect(target_or_servers, **policy_fields)`. With `follow`, events include each attempt.

    It asks for the servers' fixtures so that they outlive the channels.
    """

    def connect(target, *, options=None, resolver=None, on_event=None, follow=False, policy=None, **fields):
        if isinstance(target, list):
            target = "ipv4:" + ",".join(server.address for server in target)
        events = [] if follow else log.events
        client = STYLES[style](
            events,
            getattr(target, "address", target),
            options,
            policy=policy or Policy(**fields),
            resolver=resolver,
            on_event=events.append if follow else on_event,
        )
        stack.callback(client.close)
        stack.callback(wait_for, lambda: not client.open_calls(), 5, what="every count to return to zero")
        return client

    with ExitStack() as stack:
        yield connect


@pytest.fixture
def scripted():
    with ExitStack() as stack:
        yield lambda **handlers: stack.enter_context(ScriptedServer(**handlers))


@pytest.fixture
def servers(kit):
    """`servers(3)` are in this process, and named a, b and c."""
    return lambda count, **settings: [
        kit.server(in_process=True, name=name, **settings) for name in "abcdefgh"[:count]
    ]
