"""Listens to a resolver as a channel would, without dialling."""

from grpc_slow.testing import wait_for
from grpc_steady._policy.options import settle
from grpc_steady._resolver.destination import Destination


class Listener:
    def __init__(self, target, resolver=None, refresh=600):
        self.heard = []
        self.resolver = Destination(target, resolver, settle(None, None)).resolver()
        self.resolver.subscribe(self._listen, refresh)

    def _listen(self, resolution):
        self.heard.append(resolution)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.resolver.unsubscribe(self._listen)

    def until(self, condition, timeout=10):
        """Return the latest resolution, once it meets the condition."""
        try:
            return wait_for(lambda: [last for last in self.heard[-1:] if condition(last)], timeout)[0]
        except TimeoutError:
            raise AssertionError(f"the last that was heard: {self.heard[-1:]}") from None

    def until_listed(self, *addresses, timeout=10):
        return self.until(lambda heard: not heard.error and listed(heard) == set(addresses), timeout)

    def until_error(self, phrase, timeout=10):
        return self.until(lambda heard: phrase in (heard.error or ""), timeout)


def listed(resolution):
    return {address for each in resolution.endpoints if not each.draining for address in each.addresses}
