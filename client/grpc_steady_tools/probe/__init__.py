"""Looks at a server from outside: what it is, what it tolerates, and what to set for it."""
