"""An `h2` session that takes headers as they are, and stays quick with many streams open."""

import logging
from typing import Any

import hpack
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.settings import SettingCodes, Settings

# The most that one direction of a call holds in the proxy. It fills 2 Gbit/s at a round trip of 1 ms.
STREAM_WINDOW = 256 * 2**10
# Far above gRPC's default of 16 KiB, so that the two ends do the refusing, as they would without a proxy.
MAX_HEADERS_SIZE = 2**20

logging.getLogger("hpack").setLevel(logging.INFO)  # at DEBUG it logs every header, credentials included


class _PlainEncoder(hpack.Encoder):
    """hpack's Huffman coding takes time in the square of a value's length."""

    def encode(self, headers: Any, huffman: bool = False) -> bytes:
        return super().encode(headers, huffman)


class Session(H2Connection):
    """Stream limits are left to its user.

    Before each new stream `h2` counts the open ones, forgets the closed ones as it goes, and ends the whole
    connection if the count is over the limit. Here the count is 0, and the sweep is made only now and then.
    """

    def __init__(self, *, client_side: bool, stream_limit: int | None = None) -> None:
        super().__init__(
            H2Configuration(
                client_side=client_side,
                validate_inbound_headers=False,
                validate_outbound_headers=False,
                normalize_inbound_headers=False,
                normalize_outbound_headers=False,
            )
        )
        settings = {
            SettingCodes.ENABLE_PUSH: 0,
            SettingCodes.INITIAL_WINDOW_SIZE: STREAM_WINDOW,
            SettingCodes.MAX_FRAME_SIZE: STREAM_WINDOW,
            SettingCodes.MAX_HEADER_LIST_SIZE: MAX_HEADERS_SIZE,
        }
        if stream_limit:
            settings[SettingCodes.MAX_CONCURRENT_STREAMS] = stream_limit
        self.local_settings = Settings(client_side, settings)
        self.max_inbound_frame_size = STREAM_WINDOW
        self.decoder.max_header_list_size = MAX_HEADERS_SIZE
        self.encoder = _PlainEncoder()
        self._left_by_last_sweep = 0

    @property
    def open_inbound_streams(self) -> int:
        if len(self.streams) > 2 * self._left_by_last_sweep:
            self._left_by_last_sweep = super().open_inbound_streams + super().open_outbound_streams
        return 0

    @property
    def open_outbound_streams(self) -> int:
        return self.open_inbound_streams
