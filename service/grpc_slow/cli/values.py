"""Reads the values of flags, as people type them."""

import re

from grpc_steady._support.durations import parse_duration

_BYTES_PER_UNIT = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_SWITCHES = {"true": True, "yes": True, "on": True, "1": True}
_SWITCHES |= {"false": False, "no": False, "off": False, "0": False}


def switch(text: str) -> bool:
    if text.lower() not in _SWITCHES:
        raise ValueError(f"{text!r} is neither true nor false")
    return _SWITCHES[text.lower()]


def count(text: str) -> int:
    if not re.fullmatch(r"\d[\d_]{0,24}", text):
        raise ValueError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def positive(text: str) -> int:
    if not 1 <= count(text) <= 10**9:
        raise ValueError(f"{text!r} is not from 1 to 1,000,000,000")
    return count(text)


def size(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?)\s*([kmg]i?|)b?", text.lower())
    if not match:
        raise ValueError(f"{text!r} is not a size: write it like 100, 64KB or 3MiB")
    return round(float(match[1]) * _BYTES_PER_UNIT[match[2]])


def probability(text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(%?)", text)
    if not match or (share := float(match[1]) / (100 if match[2] else 1)) > 1:
        raise ValueError(f"{text!r} is not a probability: write it like 0.03 or 3%")
    return share


def pushback(text: str) -> float:
    """Read a duration, or `never`, which gRPC spells as a negative one."""
    return -1 if text.lower() == "never" else parse_duration(text)
