"""Rare interleavings that would hang, leak or lose something. Each test forces its own."""

from tests.harness.fixtures import connect, log, scripted, servers, style

__all__ = ["connect", "log", "scripted", "servers", "style"]
