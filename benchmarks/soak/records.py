"""What a soak writes down. Times are `time.monotonic()`, which all processes of a machine share."""

from typing import NamedTuple

DEADLINE = 4.0
# The default. Each edit of the config file adds one, so a channel that still has this has missed them all.
FIRST_IDLE_TIMEOUT = 100
KEY_HEADER = "x-key"
ZONES = ("east", "west")
IDEMPOTENT_METHODS = ("Get", "Put", "Download")


class Call(NamedTuple):
    id: str
    interface: str
    method: str
    began: float
    ended: float
    error: str | None


class Episode(NamedTuple):
    name: str
    began: float
    ended: float
    may_fail_writes: bool
    outage: bool  # no healthy backend was listed


class Usage(NamedTuple):
    """Of the calling process."""

    megabytes: float
    descriptors: int
    threads: int
