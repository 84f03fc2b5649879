"""Patterns for targets. `*` is any text, and neither letter case nor a leading `dns:///` matters."""

import re

from grpc_steady._policy.patterns import matches

_DEFAULT_SCHEME = re.compile(r"^dns:(?:///|(?!//|\d+$))")
_NAME_SERVER = re.compile(r"^dns://[^/]+/")


def normal(text: str) -> str:
    return _DEFAULT_SCHEME.sub("", text.strip().lower())


def covers(pattern: str, target: str) -> bool:
    """A pattern that names no DNS server covers a target whichever one it asks."""
    pattern, target = normal(pattern), normal(target)
    return matches(pattern, target) or matches(pattern, _NAME_SERVER.sub("", target))
