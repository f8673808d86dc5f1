"""Standard output and error, which share one pipe so that their order is the true one."""

import contextlib
import io
import os
import sys
from typing import Any

from . import patches
from .process import libc

_streams: dict[int, io.TextIOWrapper] = {}


class _Writer(io.BufferedWriter):
    """Holds nothing back, yet finishes a write that a signal cut short, as a raw file would not."""

    def write(self, data: Any, /) -> int:
        count = super().write(data)
        self.flush()
        return count


def attach(pipe: int) -> None:
    """Sends both streams to the launcher's pipe."""
    for descriptor in (1, 2):
        os.dup2(pipe, descriptor)
    os.close(pipe)
    for stream in _streams.values():
        with contextlib.suppress(ValueError, AttributeError):
            buffer = stream.buffer
            assert isinstance(buffer, io.BufferedWriter)
            patches.renew_lock(buffer)
    restore()


def restore() -> None:
    """Flushes all output, and undoes whatever a cell did to `sys.stdout` and `sys.stderr`."""
    flush()
    # A wrapper that a cell put around our buffer closes it as it goes, so it must go first.
    sys.stdout, sys.stderr = _streams.get(1), _streams.get(2)
    for descriptor in (1, 2):
        if not _is_open(_streams.get(descriptor)):
            _streams[descriptor] = _open(descriptor)
    sys.stdout = sys.__stdout__ = _streams[1]  # type: ignore[misc]
    sys.stderr = sys.__stderr__ = _streams[2]  # type: ignore[misc]
    # Node.js, for one, leaves the pipe non-blocking for everyone.
    os.set_blocking(1, True)


def flush() -> None:
    """Writes out what Python and the C library have buffered."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    libc.fflush(None)


def _open(descriptor: int) -> io.TextIOWrapper:
    buffer = _Writer(io.FileIO(descriptor, "w", closefd=False))
    return io.TextIOWrapper(buffer, "utf-8", "backslashreplace", write_through=True)


def _is_open(stream: io.TextIOWrapper | None) -> bool:
    try:
        return stream is not None and not stream.closed
    except ValueError:  # Its buffer was detached.
        return False
