from tests.server.admitting import admitting, caller

__all__ = ["admitting", "caller"]
