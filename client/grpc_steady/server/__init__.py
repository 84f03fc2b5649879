"""For your own grpcio servers: admission, a drain that loses no call, deadlines that travel on, options."""

from grpc_steady.server import aio, events
from grpc_steady.server._announcement import Announcement
from grpc_steady.server._settings import options
from grpc_steady.server._sync import Drain, PassDeadline
from grpc_steady.server._sync_admission import Admission

__all__ = ["Admission", "Announcement", "Drain", "PassDeadline", "aio", "events", "options"]
