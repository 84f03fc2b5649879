"""Plays one seeded workload on plain grpcio and on the default channel, and compares what was counted."""

import asyncio
import json
import random
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count, product
from pathlib import Path

import grpc

import grpc_steady
from grpc_slow.testing import ReservedPort, wait_for
from grpc_slow.testing.background import Background

ISOLATED = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
SHAPES = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")
STYLES = ("sync", "futures", "aio")
OPTIONS = {grpc: [*ISOLATED, ("grpc.lb_policy_name", "round_robin")], grpc_steady: ISOLATED}
# Every deadline and wait is this long, so that no verdict depends on the machine's speed.
PATIENCE = 150
# More calls than any workload makes.
UNLIMITED = 10_000


@dataclass(frozen=True)
class Call:
    id: str
    client: int
    shape: str
    cost: float
    timeout: float | None
    token: str
    wait_for_ready: bool | None

    def send(self, channel, future=False):
        request = f"{self.id} {self.cost}".encode()
        method = getattr(channel, self.shape)(f"/harmless.Work/{self.shape}")
        return (method.future if future else method)(
            iter([request, b"more"]) if self.shape.startswith("stream") else request,
            timeout=self.timeout,
            metadata=(("id", self.id), ("authorization", self.token)),
            wait_for_ready=self.wait_for_ready,
        )


class Lane:
    """The clients of one library, used in one style, with servers of their own."""

    def __init__(self, library, style, target, clients, loop, resources):
        self.style, self.outcomes = style, {}
        self._loop = loop
        self._threads = resources.enter_context(ThreadPoolExecutor(UNLIMITED))

        async def dial():
            module = library.aio if style == "aio" else library
            return module.insecure_channel(target, OPTIONS[library])

        self._channels = [loop.run(dial()) for _ in range(clients)]
        for channel in self._channels:
            resources.callback(
                (lambda c: loop.run(c.close())) if style == "aio" else lambda c: c.close(), channel
            )

    def start(self, call):
        """The outcome is a list of replies, or an error."""
        channel = self._channels[call.client]
        if self.style == "aio":
            self.outcomes[call.id] = self._loop.submit(self._await(call, channel))
        else:
            self.outcomes[call.id] = self._threads.submit(self._block, call, channel)

    def _block(self, call, channel):
        try:
            if call.shape.endswith("stream"):
                return list(call.send(channel))
            return [
                call.send(channel, future=True).result() if self.style == "futures" else call.send(channel)
            ]
        except grpc.RpcError as error:
            return f"{error.code().name}: {error.details()}"

    async def _await(self, call, channel):
        try:
            if call.shape.endswith("stream"):
                return [reply async for reply in call.send(channel)]
            return [await call.send(channel)]
        except grpc.RpcError as error:
            return f"{error.code().name}: {error.details()}"
        except asyncio.CancelledError:
            return "CANCELLED"


class Backend:
    """A process of `backend.py`, with a port for each lane."""

    def __init__(self, lanes, resources, **settings):
        self.addresses = [resources.enter_context(ReservedPort()).address for _ in range(lanes)]
        program = [sys.executable, Path(__file__).with_name("backend.py")]
        self._process = resources.enter_context(
            subprocess.Popen(
                [*program, json.dumps({"addresses": self.addresses, **settings})],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        resources.callback(self._process.kill)

    def do(self, *command):
        """Return each lane's ledger, once the command is carried out."""
        print(json.dumps(command), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def pause(self):
        self._process.send_signal(signal.SIGSTOP)

    def resume(self):
        self._process.send_signal(signal.SIGCONT)


class Stage(ExitStack):
    def __init__(self, seed):
        super().__init__()
        self.dice = random.Random(seed)
        self._numbers = count()
        self._calls = []

    def open(self, kinds, clients=1, workers=8, quota=UNLIMITED, bad_logins=0, cold_start=0):
        """Start a backend of each of `kinds`. Only the first is cold."""
        pairs = list(product(STYLES, OPTIONS))
        guard = {"workers": workers, "quota": quota, "bad_logins": bad_logins}
        self.backends = [
            Backend(len(pairs), self, kind=kind, cold_start=0 if number else cold_start, **guard)
            for number, kind in enumerate(kinds)
        ]
        for backend in self.backends:
            backend.do("start")
        loop = Background("aio callers")
        self.callback(loop.close, lambda: asyncio.sleep(0))
        targets = (
            "ipv4:" + ",".join(each) for each in zip(*(b.addresses for b in self.backends), strict=True)
        )
        self._clients = clients
        self._lanes = [
            Lane(library, style, target, clients, loop, self)
            for (style, library), target in zip(pairs, targets, strict=True)
        ]

    def start(self, rounds=1, costs=(0,), token="good", timeouts=(None, PATIENCE), wait_for_ready=None):
        """Start `rounds` calls of each shape in every lane, without waiting for them."""
        shapes = list(SHAPES * rounds)
        self.dice.shuffle(shapes)
        for shape in shapes:
            client, cost, timeout = map(self.dice.choice, (range(self._clients), costs, timeouts))
            call = Call(f"{shape}-{next(self._numbers)}", client, shape, cost, timeout, token, wait_for_ready)
            self._calls.append(call)
            for lane in self._lanes:
                lane.start(call)

    def settle(self):
        _, still_open = wait([each for lane in self._lanes for each in lane.outcomes.values()], PATIENCE)
        assert not still_open

    def play(self, *arguments, **settings):
        self.start(*arguments, **settings)
        self.settle()

    def wait_until_running(self):
        """Until every call has ended or is in a handler."""

        def all_running():
            return all(
                outcome.done() or name in {ran[0] for ran in ledger}
                for lane, ledger in zip(self._lanes, self._ledgers("ran"), strict=True)
                for name, outcome in lane.outcomes.items()
            )

        wait_for(all_running, PATIENCE)

    def harm(self):
        """Every way in which a steady lane fared worse than its plain twin, in words."""
        self.settle()
        arrived, ran = self._ledgers("arrived"), self._ledgers("ran")
        found = []
        for plain in range(0, len(self._lanes), 2):
            ours, style = plain + 1, self._lanes[plain].style
            expected, got = (
                {name: outcome.result() for name, outcome in self._lanes[lane].outcomes.items()}
                for lane in (plain, ours)
            )
            failed = {name for name, outcome in expected.items() if isinstance(outcome, str)}
            if surprises := [c.id for c in self._calls if (c.id in failed) == (c.token == "good")]:
                found.append(f"{style}: no result, as plain grpcio gave {expected[surprises[0]]}")
            found += [
                f"{style}: {name} gave {got[name]}, not {expected[name]}"
                for name in expected
                if name not in failed and got[name] != expected[name]
            ]
            for verb, ledgers in (("saw", arrived), ("ran", ran)):
                extra = Counter(map(json.dumps, ledgers[ours])) - Counter(map(json.dumps, ledgers[plain]))
                found += [f"{style}: servers {verb} {times} x {entry}" for entry, times in extra.items()]
        return found

    def _ledgers(self, column):
        """For each lane, the entries of all its backends."""
        by_lane = zip(*(backend.do("report") for backend in self.backends), strict=True)
        return [[entry for ledger in ledgers for entry in ledger[column]] for ledgers in by_lane]
