"""Joins a resolver, a balancer and the calls, and does their background work."""
