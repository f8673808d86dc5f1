"""Packets in order and exactly once, over a channel that may drop or repeat its messages.

`remote/packets.rs` is the other end, and explains the scheme.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

Packet = dict[str, Any]

_WINDOW_PACKETS = 256
_WINDOW_BYTES = 2 << 20
# A receipt is due once this part of the window has come.
_RECEIPT_SHARE = 8


class Packets:
    """What has been sent and not yet acknowledged, and how much has been received."""

    def __init__(self, transmit: Callable[[dict[str, Any]], object]) -> None:
        self._transmit = transmit
        self._unacknowledged: deque[Packet] = deque()
        self._bytes = 0
        self._sent = 0
        self._received = 0
        self._owed = 0.0
        self._asked_again_at: int | None = None

    def has_room(self) -> bool:
        """Whether more should be read from the streams."""
        return len(self._unacknowledged) < _WINDOW_PACKETS and self._bytes < _WINDOW_BYTES

    def send(self, packet: Packet) -> None:
        """Sends a packet, and keeps it until the launcher has it."""
        self._unacknowledged.append(packet)
        self._bytes += _size(packet)
        self._sent += 1
        self._emit(self._sent - 1, packet)

    def receive(self, message: dict[str, Any]) -> Packet | None:
        """The packet of a message, if it is the next one."""
        while self._unacknowledged and self._oldest() < message["received"]:
            self._bytes -= _size(self._unacknowledged.popleft())
        packet: Packet | None = message.get("packet")
        if message["number"] != self._received:
            packet = None
        elif packet is not None:
            self._received += 1
            self._owed += max(1 / _WINDOW_PACKETS, _size(packet) / _WINDOW_BYTES)
        if message.get("again"):
            for number, old in enumerate(self._unacknowledged, self._oldest()):
                self._emit(number, old)
        is_ping = bool(message.get("ping"))
        has_gap = message["number"] > self._received
        if has_gap and (is_ping or self._asked_again_at != self._received):
            self._asked_again_at = self._received
            self._emit(self._sent, None, again=True)
        elif is_ping or self._owed * _RECEIPT_SHARE >= 1:
            self._emit(self._sent, None)
        return packet

    def _oldest(self) -> int:
        return self._sent - len(self._unacknowledged)

    def _emit(self, number: int, packet: Packet | None, *, again: bool = False) -> None:
        self._owed = 0.0
        message = {"number": number, "received": self._received, "again": again}
        self._transmit(message | {"packet": packet})


def _size(packet: Packet) -> int:
    return len(packet.get("data", ""))
