"""Many channels on one fake clock, which share their backends' workers and caches."""

import heapq
import itertools
from collections import OrderedDict, defaultdict
from random import Random

from grpc_steady import Endpoint
from tests.simulation.world import OK, World


class Member(World):
    def __init__(self, crowd, policy, zones, seed):
        self._crowd = crowd
        super().__init__(policy, len(zones), seed=seed)
        self._timers, self._order = crowd.timers, crowd.order
        for backend, zone in zip(self.backends, zones, strict=True):
            backend.endpoint = Endpoint(backend.address, zone=zone)

    @property
    def time(self):
        return self._crowd.time

    @time.setter
    def time(self, time):
        self._crowd.time = time

    def work_for(self, request, route, backend):
        return lambda exchange: backend.after(self._crowd.work(request, backend), lambda: exchange.end(OK))


class Crowd:
    """`zones` has one entry for each backend. A backend remembers `cache` keys, and a hit costs a tenth."""

    def __init__(self, policy, clients, zones=(None,) * 6, workers=2, cache=0, seed=0):
        self.timers, self.order, self.random = [], itertools.count(), Random(seed)
        self.hits = set()
        self._members = [Member(self, policy, zones, seed * 1000 + number) for number in range(clients)]
        self._free_at = defaultdict(lambda: [0.0] * workers)
        self._caches, self._cache_size = defaultdict(OrderedDict), cache
        self._requests = {}

    def load(self, rate, seconds, cost, spread=0, key=lambda: None, timeout=30):
        """Poisson arrivals, with log-normal costs. Returns the calls, some still open."""
        calls, end = [], self.time + seconds
        while self.time < end:
            request, drawn = b"%d" % len(self._requests), key()
            factor = min(self.random.lognormvariate(-(spread**2) / 2, spread), 15)
            self._requests[request] = cost * factor, drawn
            calls.append(self.random.choice(self._members).call(timeout=timeout, request=request, key=drawn))
            self.run(self.random.expovariate(rate))
        return calls

    def run(self, seconds):
        self._members[0].run(seconds)

    def work(self, request, backend):
        """Return how long until it is done. Work that was queued is done, even if its call is cancelled."""
        cost, key = self._requests[request]
        cache, free_at = self._caches[backend.address], self._free_at[backend.address]
        if cache.pop(key, False):
            cost /= 10
            self.hits.add(request)
        cache[key] = True
        if len(cache) > self._cache_size:
            cache.popitem(last=False)
        end = max(free_at[0], self.time) + cost
        heapq.heapreplace(free_at, end)
        return end - self.time
