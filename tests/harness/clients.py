"""One blocking interface over every way of calling, so that each test is written once.

Keywords are the request's fields, apart from those in `CALL_OPTIONS`. A `delay` is in seconds.
"""

import asyncio
import concurrent.futures
import threading
from datetime import timedelta

import grpc

import grpc_steady
from grpc_slow.testing import async_wait_for, wait_for
from grpc_slow.v1 import slow_pb2, slow_pb2_grpc

CALL_OPTIONS = ("timeout", "metadata", "wait_for_ready")
PATIENCE = 20


def request(method, **fields):
    return getattr(slow_pb2, f"{method}Request")(**_with_durations(fields))


def _with_durations(fields):
    return {
        name: timedelta(seconds=value)
        if name in ("delay", "pushback", "interval")
        else _with_durations(value)
        if isinstance(value, dict)
        else value
        for name, value in fields.items()
    }


def _split(method, keywords):
    options = {name: keywords.pop(name) for name in CALL_OPTIONS if name in keywords}
    return request(method, **keywords), options


class Cancelled(Exception):
    """Stands for grpc.FutureCancelledError and asyncio.CancelledError."""


class Pending:
    """A call under way."""

    def __init__(self, future, cancel=None):
        self._future, self.done, self.cancel = future, future.done, cancel

    def result(self):
        try:
            return self._future.result(PATIENCE)
        except grpc.FutureCancelledError, concurrent.futures.CancelledError:
            raise Cancelled from None


class Client:
    def __init__(self, channel, events):
        self.channel, self.stub, self._events = channel, slow_pb2_grpc.SlowStub(channel), events

    def start(self, method, **keywords):
        return self._start(getattr(self.stub, method), *_split(method, keywords))

    def call(self, method, **keywords):
        return self.start(method, **keywords).result()

    def get(self, **keywords):
        return self.call("Get", **keywords)

    def post(self, **keywords):
        return self.call("Post", **keywords)

    def start_upload(self, requests, **options):
        return self._start(self.stub.Upload, self._source(requests), options)

    def upload(self, requests, **options):
        return self.start_upload(requests, **options).result()

    def download(self, **keywords):
        return self._stream(self.stub.Download, *_split("Download", keywords))

    def chat(self, requests, **options):
        return self._stream(self.stub.Chat, self._source(requests), options)

    def events(self, kind, **fields):
        return [
            event
            for event in self._events.copy()
            if isinstance(event, kind) and all(getattr(event, name) == fields[name] for name in fields)
        ]

    def snapshot(self):
        return self.channel.snapshot()

    def connections(self, *states):
        return [each for each in self.snapshot().connections if not states or each.state in states]

    def open_calls(self):
        return sum(connection.open_calls for connection in self.connections())

    def ready(self, connections=1):
        """Connect without a call, and return self."""
        self._connect()
        wait_for(lambda: len(self.connections("ready")) >= connections, what="ready connections")
        return self


class SyncClient(Client):
    """Makes blocking calls. Those that are only started get a thread, and cannot be cancelled."""

    def __init__(self, events, *arguments, **keywords):
        super().__init__(grpc_steady.insecure_channel(*arguments, **keywords), events)
        self._threads = concurrent.futures.ThreadPoolExecutor(200)

    def call(self, method, **keywords):
        message, options = _split(method, keywords)
        return getattr(self.stub, method)(message, **options)

    def close(self):
        self.channel.close()
        self._threads.shutdown()

    def _connect(self):
        grpc.channel_ready_future(self.channel).result(PATIENCE)

    def _start(self, multicallable, message, options):
        return Pending(self._threads.submit(multicallable, message, **options))

    def _stream(self, multicallable, message, options):
        return multicallable(message, **options)

    def _source(self, requests):
        return iter(requests)


class FutureClient(SyncClient):
    call = Client.call

    def _start(self, multicallable, message, options):
        future = multicallable.future(message, **options)
        return Pending(future, future.cancel)


class AioClient(Client):
    """Runs an aio channel on a loop of its own."""

    def __init__(self, events, *arguments, **keywords):
        super().__init__(grpc_steady.aio.insecure_channel(*arguments, **keywords), events)
        self._loop, self._loop_errors = asyncio.new_event_loop(), []
        self._loop.set_exception_handler(lambda _, context: self._loop_errors.append(context))
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()

    def run(self, coroutine):
        return self._submit(coroutine).result()

    def on_loop(self, function, *arguments, **keywords):
        async def call():
            return function(*arguments, **keywords)

        return self.run(call())

    def close(self):
        if self._loop.is_closed():
            return
        try:
            self.run(self._close())
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
        assert not self._loop_errors

    async def _close(self):
        await self.channel.close()
        await async_wait_for(lambda: len(asyncio.all_tasks()) == 1, what="the channel's tasks to end")
        await self._loop.shutdown_default_executor()

    def _submit(self, coroutine, cancel=None):
        return Pending(asyncio.run_coroutine_threadsafe(coroutine, self._loop), cancel)

    def _connect(self):
        self.run(self.channel.channel_ready())

    def _start(self, multicallable, message, options):
        call = self.on_loop(multicallable, message, **options)

        async def result():
            return await call

        return self._submit(result(), lambda: self.on_loop(call.cancel))

    def _stream(self, multicallable, message, options):
        return _AioResponses(self, self.on_loop(multicallable, message, **options))

    async def _source(self, requests):
        # On a thread, because a test's iterator may block.
        iterator = iter(requests)
        while (message := await asyncio.to_thread(next, iterator, None)) is not None:
            yield message


class AioWriteClient(AioClient):
    """Uploads with write() and done_writing(), not with an iterator."""

    def start_upload(self, requests, **options):
        call = self.on_loop(self.stub.Upload, **options)

        async def write_all():
            async for message in self._source(requests):
                if call.done():
                    break
                await call.write(message)
            await call.done_writing()
            return await call

        return self._submit(write_all(), lambda: self.on_loop(call.cancel))


class _AioResponses:
    def __init__(self, client, call):
        self._client, self._call = client, call

    def __iter__(self):
        return self

    def __next__(self):
        response = self._client.run(self._call.read())
        if response is grpc.aio.EOF:
            raise StopIteration
        return response

    def cancel(self):
        return self._client.on_loop(self._call.cancel)


STYLES = {"sync": SyncClient, "future": FutureClient, "aio": AioClient, "aio-write": AioWriteClient}
