"""A list of channel options, taken as grpcio takes it."""

import re
from collections.abc import Iterable
from numbers import Number
from typing import Any

Options = list[tuple[str, Any]]

LARGEST_INT = 2**31 - 1

_USER_AGENTS = ("grpc.primary_user_agent", "grpc.secondary_user_agent")
_TEXTS = {
    *_USER_AGENTS,
    "grpc.default_authority",
    "grpc.http_proxy",
    "grpc.lb_policy_name",
    "grpc.service_config",
    "grpc.ssl_target_name_override",
}
_MEANT_AS_INT = re.compile(r"\s*(?:[-+]?\d[\d._e]*[a-z]*|true|false)\s*", re.IGNORECASE)


class GivenOptions:
    """Raises what grpcio raises. `notes` name what has no effect, or not the one that it seems to have."""

    def __init__(self, options: Iterable[tuple[str, Any]] | None) -> None:
        self.notes: list[str] = []
        self._values: dict[str, Any] = {}
        self._user_agents: Options = []
        seen = set()
        for key, value in map(_checked, () if options is None else options):
            # Of two equal keys the first wins, apart from user agents, which are joined.
            if key in seen and key not in _USER_AGENTS:
                if value != self._values.get(key):
                    self.notes.append(f"the option {key} is given twice, and the second is ignored")
            elif key in _TEXTS and not isinstance(value, str | bytes):
                self._ignore(key, value, "a string")
            elif key not in _TEXTS and _is_no_int(value):
                self._ignore(key, value, "an int")
            elif key in _USER_AGENTS:
                self._user_agents.append((key, value))
            else:
                self._values[key] = value
            seen.add(key)

    def _ignore(self, key: str, value: object, wanted: str) -> None:
        self.notes.append(
            f"the option {key} is ignored, as on grpcio: it must be {wanted}, not a {type(value).__name__}"
        )

    def integer(self, key: str, *, keep: bool = False) -> int | None:
        """With `keep` it also goes to the connections."""
        value = self._values.get(key) if keep else self._values.pop(key, None)
        if value is None or isinstance(value, int):
            return value
        self._ignore(key, value, "an int")
        return None

    def seconds(self, key: str, *, least: float) -> float | None:
        milliseconds = self.integer(key)
        if milliseconds is not None and milliseconds < least * 1000:
            self.notes.append(f"the option {key} is raised from {milliseconds:d} to {least * 1000:.0f}")
        return None if milliseconds is None else max(milliseconds / 1000, least)

    def text(self, key: str) -> bytes | None:
        value: str | bytes | None = self._values.pop(key, None)
        # It becomes a C string.
        return (
            None if value is None else (value.encode() if isinstance(value, str) else value).split(b"\0")[0]
        )

    def add_default(self, key: str, value: int) -> None:
        self._values.setdefault(key, value)

    def rest(self) -> Options:
        """Those that nobody took."""
        return [*self._values.items(), *self._user_agents]


def _is_no_int(value: object) -> bool:
    if isinstance(value, str | bytes):
        return bool(_MEANT_AS_INT.fullmatch(value if isinstance(value, str) else value.decode("latin-1")))
    # grpcio takes a float for a pointer.
    return isinstance(value, Number) and not isinstance(value, int)


def _checked(pair: Any) -> tuple[str, Any]:
    try:
        key, value = pair
    except (TypeError, ValueError) as error:
        raise type(error)("options must be a list of (name, value) pairs; of a dict, pass .items()") from None
    if not isinstance(key, str | bytes):
        raise TypeError(f"an option's name must be a string, not a {type(key).__name__}")
    key = key.decode(errors="replace") if isinstance(key, bytes) else key
    if key == "SingleThreadedUnaryStream":  # grpcio's Python layer takes this one out, whatever its value
        return key, 1
    if not (isinstance(value, str | bytes) or hasattr(value, "__int__")):
        raise TypeError(f"the option {key} must be an int or a string, not a {type(value).__name__}")
    if isinstance(value, int) and not -LARGEST_INT - 1 <= value <= LARGEST_INT:
        raise OverflowError(f"the option {key} must fit 32 bits, and {value} does not")
    return key, value
