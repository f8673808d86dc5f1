"""The framing of every socket to the launcher: a 32-bit big-endian length, then the bytes."""

import json
import socket
import struct
from typing import Any

HEADER = struct.Struct(">I")
# The launcher hangs up on a longer frame.
MAX_BYTES = 256 << 20


def pack(payload: bytes) -> bytes:
    """One frame."""
    return HEADER.pack(len(payload)) + payload


def encode(message: object) -> bytes:
    """A message as a frame. A lone surrogate, which JSON readers refuse, becomes `?`."""
    return pack(json.dumps(message, ensure_ascii=False).encode(errors="replace"))


def take(received: bytearray) -> str | None:
    """Removes the first frame from a buffer, if all of it has come."""
    if len(received) < HEADER.size:
        return None
    end = HEADER.size + HEADER.unpack_from(received)[0]
    if len(received) < end:
        return None
    frame = received[HEADER.size : end].decode()
    del received[:end]
    return frame


def receive(channel: socket.socket) -> Any:
    """Waits for one message, and reads nothing past it."""
    (length,) = HEADER.unpack(_read(channel, HEADER.size))
    return json.loads(_read(channel, length))


def _read(channel: socket.socket, length: int) -> bytearray:
    data = bytearray()
    while len(data) < length:
        chunk = channel.recv(length - len(data))
        if not chunk:
            raise EOFError
        data += chunk
    return data
