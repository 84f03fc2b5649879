"""Policies, service configs and options, checked and merged into one frozen value."""
