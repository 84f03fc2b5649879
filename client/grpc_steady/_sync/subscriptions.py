"""Tells subscribers of a sync channel's connectivity."""

import threading
from collections.abc import Callable
from functools import partial
from typing import cast

import grpc

from grpc_steady._channel.core import Core
from grpc_steady._support.log import guarded
from grpc_steady._sync.runtime import ThreadRuntime

Subscriber = Callable[[grpc.ChannelConnectivity], None]


class Subscriptions:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._lock = threading.RLock()
        self._told: dict[object, tuple[Subscriber, grpc.ChannelConnectivity]] = {}
        core.on_state, core.state_watchers = self._announce, self._told

    def add(self, subscriber: Subscriber, try_to_connect: bool) -> None:
        with self._lock:
            key = object()
            self._tell(key, subscriber, self._core.state(try_to_connect))

    def remove(self, subscriber: Subscriber) -> None:
        with self._lock:
            self._told.pop(
                next((key for key, (known, _) in self._told.items() if known == subscriber), None), None
            )

    def _announce(self) -> None:
        if self._told:
            with self._lock:
                state = self._core.state()
                for key, (subscriber, told) in list(self._told.items()):
                    if told is not state:
                        self._tell(key, subscriber, state)

    def _tell(self, key: object, subscriber: Subscriber, state: grpc.ChannelConnectivity) -> None:
        # As in grpcio, closing drops the subscribers without a word.
        if state is grpc.ChannelConnectivity.SHUTDOWN:
            self._told.pop(key, None)
            return
        self._told[key] = subscriber, state
        callbacks = cast(ThreadRuntime, self._core.runtime).callbacks
        callbacks.call_later(0, partial(self._deliver, key, subscriber, state))

    def _deliver(self, key: object, subscriber: Subscriber, state: grpc.ChannelConnectivity) -> None:
        if key in self._told:  # it may have unsubscribed meanwhile
            guarded(subscriber, state)
