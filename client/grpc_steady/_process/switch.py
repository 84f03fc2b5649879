"""GRPC_STEADY=off."""

import os

from grpc_steady._support.log import warn_once

_ON, _OFF = ("", "on", "1", "true", "yes"), ("off", "0", "false", "no")


def is_off() -> bool:
    value = os.environ.get("GRPC_STEADY", "").strip().lower()
    # Whoever sets it is in a hurry, and a typo must not stop the program.
    if value not in _ON + _OFF:
        warn_once("GRPC_STEADY", f"{value!r:.80} is neither on nor off, and is taken for on")
    return value in _OFF
