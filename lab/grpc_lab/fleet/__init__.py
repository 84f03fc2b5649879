"""Many clients that call a few servers with a few workers each.

A `Shape` gives the backends and the calls, and an `Entrant` says how those calls reach them. Each pair is a
`Run`, with servers and callers in processes of its own. Work is sleep, so a fleet needs little processor
time.
"""
