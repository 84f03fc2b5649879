"""A config file that keeps changing. No edit excuses the channel from a promise."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from random import Random

from benchmarks.soak.records import FIRST_IDLE_TIMEOUT, KEY_HEADER, ZONES

_INTERVAL = 3.0
_CHOICES = {
    "connection_lifetime": ('"5s"', '"20s"'),
    "dns_refresh": ('"500ms"', "1"),
    "connections_per_address": ("1", "2"),
    "balance": ('"fastest"', '"round_robin"'),
    "zone": ("false", *(f'"{zone}"' for zone in ZONES)),
    "max_calls": ("false", "32", '"adaptive"'),
    'methods."slow.v1.Slow/P*".affinity': ("false", f'"{KEY_HEADER}"'),
}


@contextmanager
def changing(file: Path, random: Random) -> Iterator[None]:
    stop = threading.Event()
    idle_timeouts = count(FIRST_IDLE_TIMEOUT)

    def edit() -> None:
        lines = (f"{key} = {random.choice(values)}\n" for key, values in _CHOICES.items())
        draft = file.with_suffix(".new")
        draft.write_text(f'[targets."*"]\nidle_timeout = {next(idle_timeouts)}\n' + "".join(lines))
        draft.replace(file)

    def keep_editing() -> None:
        while not stop.wait(_INTERVAL):
            edit()

    edit()
    editor = threading.Thread(target=keep_editing)
    editor.start()
    try:
        yield
    finally:
        stop.set()
        editor.join()
