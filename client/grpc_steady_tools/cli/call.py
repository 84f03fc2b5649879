"""`grpc-steady call`: learns the method by reflection or from a protoset, then calls it on our channel."""

import argparse
import asyncio
import contextlib
import difflib
import logging
import math
import time
from collections.abc import Callable, Coroutine
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor

from grpc_steady import aio
from grpc_steady._explain import Cause, explain
from grpc_steady._policy.policy import Policy
from grpc_steady._support.log import logger
from grpc_steady.events import Event
from grpc_steady_tools.cli import protoset
from grpc_steady_tools.cli.call_log import CallLog
from grpc_steady_tools.cli.call_policy import channel_policy, with_method_flags
from grpc_steady_tools.cli.caller import Caller, Schedule
from grpc_steady_tools.cli.exits import CommandError, Exit
from grpc_steady_tools.cli.inputs import read_access, read_target
from grpc_steady_tools.cli.messages import read_data, to_requests
from grpc_steady_tools.cli.output import cure_for
from grpc_steady_tools.cli.signals import run_until_signal
from grpc_steady_tools.cli.tally import Tally
from grpc_steady_tools.probe.reflection import Reflection, ReflectionError

_SHORTEST_REFLECTION, _LONGEST_REFLECTION = 2.0, 30.0
_WAIT_INTERVAL = 0.25
_NO_REFLECTION = "To call it without reflection, give --protoset."
_NOT_UP_YET = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)


def prepare(arguments: argparse.Namespace) -> Coroutine[Any, Any, int]:
    """Check all that can be checked without the server, and return the run."""
    return _CallCommand(arguments).run()


class _CallCommand:
    def __init__(self, arguments: argparse.Namespace) -> None:
        read_target(arguments.target)
        self._arguments = arguments
        self._service, self._method = _split_method(arguments.method)
        self._access = read_access(arguments)
        self._policy = channel_policy(arguments)
        self._schedule = _schedule(arguments)
        self._data = [read_data(data) for data in arguments.data or ()]
        self._described = self._method_in_protoset()
        self._shows_responses = arguments.responses or self._schedule.count == 1
        self._patience_ends = time.monotonic() + (arguments.wait or (math.inf if arguments.forever else 0))
        self._log = CallLog(
            as_json=arguments.json, verbose=arguments.verbose, shows_responses=self._shows_responses
        )
        self._tally = Tally()

    async def run(self) -> int:
        logger.addFilter(_is_no_event)
        try:
            signal = await run_until_signal(self._call())
        finally:
            logger.removeFilter(_is_no_event)
        self._log.summary(self._tally)
        if signal:
            return Exit.OK if self._arguments.forever else Exit.SIGNAL_BASE + signal
        return _exit_code(self._tally.last_failure) if self._tally.last_failure else Exit.OK

    async def _call(self) -> None:
        arguments = self._arguments
        method = self._described or await self._method_by_reflection()
        caller = Caller(
            method=method,
            requests=[
                to_requests(method, data) for data in self._data or [[] if method.client_streaming else [{}]]
            ],
            access=self._access,
            timeout=arguments.max_time,
            show_responses=self._shows_responses,
            emit_defaults=arguments.emit_defaults,
            log=self._log,
            tally=self._tally,
        )
        policy = with_method_flags(self._policy, method, arguments)
        async with self._channel(policy, arguments.max_msg_sz, caller.on_event) as channel:
            if self._described:
                await self._wait_for_server(channel)
            await caller.run(channel, self._schedule)

    def _method_in_protoset(self) -> MethodDescriptor | None:
        if self._arguments.proto:
            raise CommandError(".proto files cannot be read: give --protoset", cure=protoset.HOW_TO_MAKE_ONE)
        if not self._arguments.protoset:
            return None
        services = protoset.read_services(self._arguments.protoset)
        if self._service not in services:
            raise CommandError(_no_such("the protoset", "service", self._service, list(services)))
        return _method_of("the protoset", services[self._service], self._method)

    async def _wait_for_server(self, channel: grpc.aio.Channel) -> None:
        """The log shows why dials fail. If the time runs out, so will the first call."""
        if (left := self._patience_ends - time.monotonic()) > 0:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(channel.channel_ready(), left if math.isfinite(left) else None)

    async def _method_by_reflection(self) -> MethodDescriptor:
        """Ask on a channel of its own, because the policy of the other depends on the answer."""
        arguments = self._arguments
        policy = Policy(connect_timeout=self._policy.connect_timeout)
        asked = arguments.wait or arguments.max_time or _LONGEST_REFLECTION
        patience = min(max(asked, _SHORTEST_REFLECTION), _LONGEST_REFLECTION)
        last_cause = None
        async with self._channel(policy) as channel:
            reflection = Reflection(channel, self._access.metadata, patience)
            while True:
                try:
                    return await _describe(reflection, self._service, self._method)
                except ReflectionError as error:
                    raise CommandError(
                        f"{arguments.target}: {error}", Exit.FAILED, cure=_NO_REFLECTION
                    ) from None
                except grpc.aio.AioRpcError as error:
                    cause = explain(error, secure=not self._access.plaintext).cause
                    reason = f"{error.code().name}: {(error.details() or '').removeprefix('grpc-steady: ')}"
                    if error.code() not in _NOT_UP_YET or time.monotonic() >= self._patience_ends:
                        answered = cause in (Cause.UNKNOWN, Cause.TIMED_OUT)
                        message = f"reflection failed with {reason}" if answered else reason
                        raise CommandError(message, _exit_code(error.code()), cure=cure_for(cause)) from None
                if cause is not last_cause:
                    self._log.waiting(arguments.target, reason, cure_for(cause))
                    last_cause = cause
                await asyncio.sleep(_WAIT_INTERVAL)

    def _channel(
        self, policy: Policy, max_size: int | None = None, on_event: Callable[[Event], None] | None = None
    ) -> grpc.aio.Channel:
        given = {
            "grpc.default_authority": self._access.authority,
            "grpc.max_receive_message_length": max_size,
        }
        options = [(name, value) for name, value in given.items() if value is not None]
        target = self._arguments.target
        if credentials := self._access.credentials():
            return aio.secure_channel(target, credentials, options, policy=policy, on_event=on_event)
        return aio.insecure_channel(target, options, policy=policy, on_event=on_event)


def _is_no_event(record: logging.LogRecord) -> bool:
    """The run prints events itself, and Python would print those that are warnings again."""
    return not hasattr(record, "grpc_steady")


async def _describe(reflection: Reflection, service_name: str, method_name: str) -> MethodDescriptor:
    try:
        service = await reflection.service(service_name)
    except ReflectionError:
        if reflection.version is None or service_name in (names := await reflection.service_names()):
            raise
        raise CommandError(_no_such("the server", "service", service_name, names)) from None
    return _method_of("the server", service, method_name)


def _method_of(source: str, service: ServiceDescriptor, name: str) -> MethodDescriptor:
    if name not in service.methods_by_name:
        raise CommandError(_no_such(source, "method", name, [method.name for method in service.methods]))
    method: MethodDescriptor = service.methods_by_name[name]
    return method


def _no_such(source: str, kind: str, name: str, names: list[str]) -> str:
    likeliest_first = difflib.get_close_matches(name, names, n=20, cutoff=0)
    return f"{source} has no {kind} {name}; it has {', '.join(likeliest_first) or 'none'}"


def _split_method(text: str) -> tuple[str, str]:
    service, _, method = text.strip().removeprefix("/").replace("/", ".").rpartition(".")
    if not all(part.isascii() and part.isidentifier() for part in (*service.split("."), method)):
        raise CommandError(f"METHOD {text!r} is not like pkg.Service/Method; `probe` lists the services")
    return service, method


def _schedule(arguments: argparse.Namespace) -> Schedule:
    repeats = arguments.count or arguments.duration or arguments.forever
    if not repeats and (
        arguments.interval is not None or arguments.concurrency or len(arguments.data or ()) > 1
    ):
        raise CommandError("--interval, --concurrency and a second -d need --count, --duration or --forever")
    return Schedule(
        count=arguments.count or (math.inf if repeats else 1),
        duration=arguments.duration or math.inf,
        interval=1.0 if arguments.interval is None else arguments.interval,
        concurrency=arguments.concurrency or 1,
    )


def _exit_code(status: grpc.StatusCode) -> int:
    return Exit.STATUS_BASE + int(status.value[0])
