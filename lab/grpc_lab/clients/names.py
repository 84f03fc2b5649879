"""The clients that meet in most scenarios, in the order that tables show them."""

from typing import Literal

# A variant is the steady channel with a setting changed to show what that setting does.
Side = Literal["ours", "peer", "variant"]

GRPCIO = "grpcio"
TUNED = "grpcio-tuned"
ENVOY = "envoy"
ENVOY_FITTED = "envoy-fitted"
SYNC = "steady-sync"
AIO = "steady-aio"

ROUND_ROBIN = "round-robin"
HAPROXY = "haproxy"
ONE_QUEUE = "one-queue"
STEADY = "steady"
ADMISSION = "steady-admission"

RIVALS = (GRPCIO, TUNED, ENVOY, ENVOY_FITTED, SYNC, AIO)

PROXIES = {"envoy": "Envoy", "haproxy": "HAProxy"}


def proxy_of(client: str) -> str | None:
    """The program that a client needs, which its name begins with."""
    return next((program for program in PROXIES if client.startswith(program)), None)
