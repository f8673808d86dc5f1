"""A pickle as chunks that are named by their content, so that a small change makes few new ones."""

import hashlib
import io
import os
import pickle
from collections.abc import Callable, Container
from typing import Any

CHUNK_BYTES = 256 << 10


class TooLargeError(Exception):
    """A value is over the cap."""


class Cutter:
    """A file for a pickler. It names every chunk, and holds those that are not stored yet.

    A pickler writes an array's data in one piece. That is cut from its own start, so its chunks
    stay the same when what precedes it grows.
    """

    def __init__(self, stored: Container[str], limit: int, on_progress: Callable[[], object]):
        self.size = 0
        self.names: list[str] = []
        self.new: dict[str, memoryview] = {}
        # What has been written since the last chunk.
        self.rest = bytearray()
        self._stored, self._limit, self._on_progress = stored, limit, on_progress

    def write(self, data: bytes | pickle.PickleBuffer) -> None:
        view = data.raw() if isinstance(data, pickle.PickleBuffer) else memoryview(data)
        self.size += len(view)
        if self.size > self._limit:
            raise TooLargeError(f"it is over the cap of {self._limit:,} bytes")
        self._on_progress()
        if len(self.rest) + len(view) > CHUNK_BYTES:
            self.finish()
        if len(view) < CHUNK_BYTES:
            self.rest += view
            return
        for start in range(0, len(view), CHUNK_BYTES):
            self._add(view[start : start + CHUNK_BYTES])

    def finish(self) -> None:
        """Makes a chunk of the rest."""
        if self.rest:
            self._add(memoryview(self.rest))
            self.rest = bytearray()

    def _add(self, chunk: memoryview) -> None:
        name = f"{hashlib.sha256(chunk).hexdigest()[:32]}.chunk"
        self.names.append(name)
        if name not in self._stored:
            self.new[name] = chunk
        self._on_progress()


class _Joined(io.RawIOBase):
    def __init__(self, paths: list[str]) -> None:
        self._paths, self._offset = paths[::-1], 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while self._paths:
            with open(self._paths[-1], "rb", buffering=0) as file:
                file.seek(self._offset)
                if count := file.readinto(buffer):
                    self._offset += count
                    return count
            self._paths.pop()
            self._offset = 0
        return 0


def joined(folder: str, names: list[str]) -> io.BufferedReader:
    """Some chunks as one file."""
    return io.BufferedReader(_Joined([os.path.join(folder, it) for it in names]), CHUNK_BYTES)
