"""Judges a finished soak. Each promise maps to the evidence against it, which should be none."""

import statistics
from collections.abc import Mapping, Sequence

from benchmarks.soak.records import DEADLINE, IDEMPOTENT_METHODS, Call, Episode, Usage

_LATE = 0.25  # a busy machine takes a moment to wake a caller
_REDIAL = 2.0  # after an outage: the channel's longest wait between dials
# From the second quarter of the run to the last. The first is warm-up.
_ALLOWED_GROWTH = Usage(megabytes=8, descriptors=8, threads=6)


def judge(
    calls: Sequence[Call],
    runs: Mapping[str, int],
    episodes: Sequence[Episode],
    usage: Sequence[Usage],
    connections: int = 0,
) -> dict[str, list[str]]:
    """`connections` is how many the config file and the lists of backends can add between two moments."""
    writes = [call for call in calls if call.method not in IDEMPOTENT_METHODS]
    failures = [call for call in calls if call.error]
    outages = [episode for episode in episodes if episode.outage]
    crashes = [episode for episode in episodes if episode.may_fail_writes]

    def evidence(found: list[Call]) -> list[str]:
        return [_describe(call, runs, episodes) for call in found]

    return {
        "No write runs twice": evidence([call for call in writes if runs.get(call.id, 0) > 1]),
        "A write that succeeded ran": evidence([c for c in writes if not c.error and not runs.get(c.id)]),
        "No call outlives its deadline": evidence([c for c in calls if c.ended - c.began > DEADLINE + _LATE]),
        "No idempotent call fails while a healthy backend is listed": evidence(
            [c for c in failures if c.method in IDEMPOTENT_METHODS and not _during(c, outages)]
        ),
        "No write fails unless a server is killed or frozen": evidence(
            [c for c in failures if c.method not in IDEMPOTENT_METHODS and not _during(c, crashes)]
        ),
        "Memory, descriptors and threads level off": _growth(usage, connections),
    }


def quarters(usage: Sequence[Usage]) -> list[Usage]:
    """Return the medians of each quarter of the run."""
    parts = (usage[len(usage) * n // 4 : len(usage) * (n + 1) // 4] for n in range(4))
    return [Usage(*map(statistics.median_low, zip(*part, strict=True))) for part in parts]


def _growth(usage: Sequence[Usage], connections: int) -> list[str]:
    _, early, _, late = quarters(usage)
    growth = _ALLOWED_GROWTH._replace(descriptors=_ALLOWED_GROWTH.descriptors + connections)
    return [
        f"{name} grew from {before:g} to {after:g}"
        for name, before, after, allowed in zip(Usage._fields, early, late, growth, strict=True)
        if after - before > allowed
    ]


def _during(call: Call, episodes: Sequence[Episode]) -> bool:
    return any(
        call.ended >= episode.began and call.began <= episode.ended + (_REDIAL if episode.outage else 0)
        for episode in episodes
    )


def _describe(call: Call, runs: Mapping[str, int], episodes: Sequence[Episode]) -> str:
    text = f"{call.interface} {call.method} {call.id}: {call.error or 'OK'}"
    text += f", took {call.ended - call.began:.2f} s, ran {runs.get(call.id, 0)}x"
    if earlier := [
        episode for episode in episodes if episode.began <= min(call.ended, call.began + DEADLINE)
    ]:
        last = earlier[-1]
        text += (
            f", began {call.began - last.began:+.2f} s into {last.ended - last.began:.1f} s of {last.name}"
        )
    return text
