"""Durations as people type and read them."""

import math
import re

_SECONDS_PER_UNIT = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)"
_PART = rf"({_NUMBER})\s*({'|'.join(_SECONDS_PER_UNIT)})\s*"


def parse_duration(text: str) -> float:
    """Return the seconds in `500ms`, `0.5s`, `1m30s` or a bare number of seconds."""
    cleaned = text.strip().lower()
    if re.fullmatch(_NUMBER, cleaned):
        cleaned += "s"
    if re.fullmatch(f"(?:{_PART})+", cleaned):
        seconds = sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in re.findall(_PART, cleaned))
        if math.isfinite(seconds):
            return seconds
    raise ValueError(f"{text!r} is not a duration: write it like 500ms, 0.5s or 2m")


def format_duration(seconds: float) -> str:
    """Return a short form that `parse_duration` reads back: `4.2ms`, `1.5s`, `300s`."""
    number, unit = (seconds * 1000, "ms") if 0 < seconds < 0.9995 else (seconds, "s")
    decimals = 0 if number >= 100 else 1 if number >= 10 else 2
    return f"{round(number, decimals):.12g}{unit}"
