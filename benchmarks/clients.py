"""Raw and steady channels behind one face, so that a case is written once for sync and aio."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import grpc

import grpc_steady
from benchmarks.echo import EchoStub

_CONNECT_LIMIT = 10


def target_of(addresses: Sequence[str]) -> str:
    return "ipv4:" + ",".join(addresses)


class Clients:
    """Opens channels of one interface (`sync`, `future` or `aio`), and closes them at the end."""

    def __init__(self, interface: str) -> None:
        self.interface = interface
        self._aio = interface == "aio"
        self._loop = asyncio.new_event_loop()
        self._channels: list[Any] = []
        self._cleanups = ExitStack()

    def __enter__(self) -> Clients:
        return self

    def __exit__(self, *_: object) -> None:
        self.close_channels()
        self._cleanups.close()
        self._loop.close()

    def run(self, work: Callable[[], Any]) -> Any:
        """Call `work`. With aio, do so inside the loop and await what it returns."""

        async def inside() -> Any:
            result = work()
            return await result if inspect.isawaitable(result) else result

        return self._loop.run_until_complete(inside()) if self._aio else work()

    def concurrently(self, work: Callable[[], Awaitable[object]], callers: int, count: int) -> None:
        """Await `work` that many times in all, from that many tasks."""
        tickets = iter(range(count))

        async def caller() -> None:
            for _ in tickets:
                await work()

        self.run(lambda: asyncio.gather(*(caller() for _ in range(callers))))

    def pause(self, seconds: float) -> None:
        self.run(lambda: (asyncio.sleep if self._aio else time.sleep)(seconds))

    def raw(self, addresses: Sequence[str], stub: Callable[[Any], Any] = EchoStub) -> Any:
        """Plain grpcio: its defaults for one address, round robin for more."""
        options = [("grpc.lb_policy_name", "round_robin")] if len(addresses) > 1 else []
        factory = grpc.aio.insecure_channel if self._aio else grpc.insecure_channel
        return stub(self._keep(lambda: factory(target_of(addresses), options)))

    def steady(self, addresses: Sequence[str], **keywords: Any) -> EchoStub:
        factory = grpc_steady.aio.insecure_channel if self._aio else grpc_steady.insecure_channel
        target = "backends.test" if "resolver" in keywords else target_of(addresses)
        return EchoStub(self._keep(lambda: factory(target, **keywords)))

    def installed(self, addresses: Sequence[str], config: Path) -> EchoStub:
        """A channel of grpcio's own factory, under `install()` with a config file."""
        grpc_steady.install(config=config)
        self._cleanups.callback(grpc_steady.uninstall)
        factory = grpc.aio.insecure_channel if self._aio else grpc.insecure_channel
        return EchoStub(self._keep(lambda: factory(target_of(addresses))))

    def wait_for_connections(self, count: int) -> None:
        """Wait until the last channel, a steady one in use, has that many ready connections."""
        end = time.monotonic() + _CONNECT_LIMIT
        while sum(each.state == "ready" for each in self._channels[-1].snapshot().connections) < count:
            if time.monotonic() > end:
                raise TimeoutError(f"fewer than {count} connections are ready")
            self.pause(0.01)

    def close_channels(self) -> None:
        while self._channels:
            self.run(self._channels.pop().close)

    def _keep(self, make: Callable[[], Any]) -> Any:
        self._channels.append(self.run(make))
        return self._channels[-1]
