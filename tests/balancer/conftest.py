from tests.harness.fixtures import connect, log, scripted, servers, style

__all__ = ["connect", "log", "scripted", "servers", "style"]
