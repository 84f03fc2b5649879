"""Many clients call a few servers with a few workers each. Every entrant gets the same calls."""

FLAGS = (
    *("backends", "workers", "callers", "load", "cost", "costs", "unequal", "request_size", "round_trip"),
    *("sync", "aio_servers", "duration", "seed", "clients"),
)
