"""One module for each table of results, in the order that they are printed."""

from benchmarks.cases import (
    admission,
    bursts,
    calls,
    discovery,
    growth,
    hops,
    lifecycle,
    server,
    startup,
    streams,
)

TABLES = (
    calls.TABLE,
    calls.FEATURES_TABLE,
    streams.TABLE,
    growth.TABLE,
    bursts.TABLE,
    discovery.TABLE,
    lifecycle.TABLE,
    hops.TABLE,
    hops.SLOW_READER_TABLE,
    server.RATE_TABLE,
    server.CROWD_TABLE,
    admission.COST_TABLE,
    admission.FLEET_TABLE,
    startup.TABLE,
)
