"""Checks that grpcio has the private names that this folder relies on, before any call depends on them."""

from functools import cache
from importlib import import_module

import grpc

# By module and class. An empty class name stands for the module itself.
_RELIED_ON = {
    "grpc": {"ChannelCredentials": "_credentials"},
    "grpc._channel": {
        "Channel": "_channel _single_threaded_unary_stream",
        "_RPCState": "code initial_metadata trailing_metadata debug_error_string",
        "_InactiveRpcError": "_state",
        "_MultiThreadedRendezvous": "_state",
        "_UnaryUnaryMultiCallable": "_channel _managed_call",
        "_UnaryStreamMultiCallable": "_channel _managed_call",
        "_StreamUnaryMultiCallable": "_channel _managed_call",
        "_StreamStreamMultiCallable": "_channel _managed_call",
    },
    "grpc.aio._channel": {"Channel": "_channel"},
    "grpc.aio._call": {"StreamStreamCall": "_cython_call _metadata_sent _preparation"},
    "grpc._cython.cygrpc": {
        "": "InternalError",
        "OperationType": "receive_initial_metadata receive_status_on_client",
        "Channel": "check_connectivity_state segregated_call",
        "AioChannel": "check_connectivity_state",
        "_AioCall": (
            "cancel is_ok is_locally_cancelled "
            "send_serialized_message send_receive_close receive_serialized_message"
        ),
    },
}


@cache
def check_grpcio() -> None:
    if missing := [name for module, owners in _RELIED_ON.items() for name in _missing(module, owners)]:
        raise RuntimeError(
            f"grpc-steady cannot work with grpcio {grpc.__version__}, which lacks {', '.join(missing)}. "
            "Upgrade grpc-steady, or install an older grpcio"
        )


def _missing(module_name: str, owners: dict[str, str]) -> list[str]:
    module, missing = import_module(module_name), []
    for owner_name, names in owners.items():
        owner = getattr(module, owner_name, None) if owner_name else module
        bases = getattr(owner, "__mro__", ())
        present = {
            *dir(owner),
            *(name for base in bases for name in vars(base).get("__static_attributes__", ())),
        }
        missing += [f"{module_name}.{owner_name}.{name}" for name in names.split() if name not in present]
    return missing
