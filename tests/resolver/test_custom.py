"""The user's own resolvers: Endpoint records, and watches."""

import subprocess
import sys
import threading
from queue import SimpleQueue

import pytest

from grpc_slow.testing import wait_for
from grpc_steady import Endpoint, Watch
from grpc_steady._resolver import watching
from grpc_steady._resolver.endpoint import MAX_ENDPOINTS
from tests.harness.helpers import fails, reach
from tests.resolver.listening import Listener, listed

A, B = "127.0.0.1:1", "127.0.0.2:1"


class Registry:
    """Publishes what it is given, and raises what is an exception."""

    def __init__(self, *news):
        self.news, self.feeds, self.watch = SimpleQueue(), [], Watch(self._follow)
        for each in news:
            self.news.put(each)

    def _follow(self, feed):
        self.feeds.append(feed)
        feed.on_stop(lambda: self.news.put(self))
        for news in iter(self.news.get, self):
            if isinstance(news, BaseException):
                raise news
            feed.publish(news)


@pytest.mark.parametrize(
    "fields",
    [
        {"addresses": []},
        {"addresses": None},
        {"addresses": ("127.0.0.1", 1)},
        {"weight": 0},
        {"weight": 0.5},
        {"priority": -1},
        {"priority": "1"},
        {"zone": 1},
        {"draining": "no"},
    ],
    ids=str,
)
def test_a_wrong_field_is_named(fields):
    with pytest.raises((TypeError, ValueError), match=f"Endpoint.{next(iter(fields))}"):
        Endpoint(**{"addresses": A} | fields)


def test_records_keep_their_fields_and_names_in_them_are_looked_up():
    given = [
        f" {A}\r\n",
        Endpoint(["[0::1]:2", B], weight=3, zone="a"),
        Endpoint("a.localhost:3", priority=2, draining=True),
        Endpoint(["a.localhost:4", B]),
        Endpoint(A, weight=9),
    ]
    with Listener("orders", lambda: given, refresh=0.01) as listener:
        first, second = wait_for(lambda: listener.heard[1:] and listener.heard[:2])
    assert first.endpoints == (
        Endpoint(A),
        Endpoint(["[::1]:2", B], weight=3, zone="a"),
        Endpoint(["[::1]:3", "127.0.0.1:3"], priority=2, draining=True),
        Endpoint(["127.0.0.1:4", "[::1]:4", B]),
    )
    assert list(map(id, first.endpoints)) == list(map(id, second.endpoints))


def test_channels_share_a_watch_that_starts_with_the_first_call(connect, servers):
    old, new = servers(2)
    registry = Registry([old.address])
    clients = [connect("orders", resolver=registry.watch) for _ in range(2)]
    assert not registry.feeds
    assert [client.post().server for client in clients] == [old.name] * 2
    registry.news.put([Endpoint(new.address)])
    for client in clients:
        reach(client, new)
    assert len(registry.feeds) == 1


def test_an_idle_channel_has_no_watch(connect, server):
    watch = Watch(lambda feed: (feed.publish([server.address]), feed.wait()))
    client = connect("orders", resolver=watch, idle_timeout=0.1)
    for _ in range(2):
        assert client.post().server == server.name
        wait_for(lambda: "grpc-steady-watch" not in [thread.name for thread in threading.enumerate()])


@pytest.mark.parametrize(
    ("news", "phrase"),
    [
        ([], "no address"),
        (B, "not one string"),
        ([B, "a b"], "'a b'"),
        ([[B]], 'not "host:port" or an Endpoint'),
        ([Endpoint([B] * 17)], "more than 16"),
        (iter(lambda: B, None), f"more than {MAX_ENDPOINTS}"),
        (OSError("the registry is down"), "the registry is down"),
        (SystemExit(1), "SystemExit"),
    ],
)
def test_bad_news_keeps_the_last_good_list(news, phrase):
    registry = Registry([A], news)
    with Listener("orders", registry.watch) as listener:
        assert listed(listener.until_error(phrase)) == {A}
        registry.news.put([B])
        listener.until_listed(B)


def test_a_feed_that_has_stopped_is_not_heard():
    registry = Registry([A], OSError())
    with Listener("orders", registry.watch) as listener:
        wait_for(lambda: len(registry.feeds) == 2)
        registry.feeds[0].publish([B])
        assert listed(listener.heard[-1]) == {A}


def test_a_watch_that_keeps_failing_is_run_ever_less_often(monkeypatch):
    monkeypatch.setattr(watching, "FIRST_PAUSE", 0.004)
    starts = []
    with Listener("orders", Watch(lambda feed: starts.append(watching.now()))):
        wait_for(lambda: len(starts) >= 7)
    assert starts[6] - starts[5] >= 0.004 * 2**5 / 2


def test_after_idleness_a_silent_watch_leaves_the_old_list_in_use(monkeypatch):
    monkeypatch.setattr(watching, "WAIT_FOR_FRESH", 0.01)
    watch = Watch(lambda feed: (lists and feed.publish(lists.pop()), feed.wait()))
    lists = [[A]]
    with Listener("orders", watch) as before:
        before.until_listed(A)
    with Listener("orders", watch) as after:
        assert listed(after.until_error("no answer")) == {A}


def test_a_watch_that_never_publishes_fails_calls_in_the_end(connect, monkeypatch):
    monkeypatch.setattr(watching, "FIRST_ANSWER_WITHIN", 0.05)
    with fails("UNAVAILABLE", "no answer within"):
        connect("orders", resolver=Registry().watch).get(wait_for_ready=False)


def test_a_function_that_would_never_run_is_refused(connect):
    async def coroutine(feed=None):
        pass

    def generator(feed):
        yield [A]

    with pytest.raises(TypeError, match="plain function"):
        connect("orders", resolver=coroutine)
    for wrong, phrase in ((coroutine, "plain function"), (generator, "not yield"), ([A], "a function")):
        with pytest.raises(TypeError, match=phrase):
            Watch(wrong)


def test_a_scheme_is_loaded_only_when_it_is_used_and_a_missing_extra_is_named():
    program = """
import sys, grpc_steady
grpc_steady.insecure_channel("orders:1")
print([name for name in sys.modules if name.split(".")[-1] in ("kubernetes", "srv", "mdns", "zeroconf")])
sys.modules["zeroconf"] = None
grpc_steady.insecure_channel("mdns:///orders")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=50)
    assert done.stdout == "[]\n"
    assert "needs zeroconf" in done.stderr.splitlines()[-1]


def test_a_watch_that_gets_no_thread_at_first_is_started_later(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    def follow(feed):
        feed.publish(["127.0.0.1:1"])
        feed.wait()

    monkeypatch.setattr(watching, "LONGEST_PAUSE", 0.05)
    with monkeypatch.context() as shortage:
        shortage.setattr(watching, "_start_thread", refuse)
        listener = Listener("orders", Watch(follow))
        listener.until_error("could not start")
    with listener:
        listener.until_listed("127.0.0.1:1")
