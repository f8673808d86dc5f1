"""Forking, and what a forked process must give up."""

import contextlib
import ctypes
import fcntl
import os
import socket
import stat
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass

# What the launcher asks for. Each request is one such byte, with its descriptors.
KERNEL = b"K"
WRITER = b"W"
KEEPSAKE = b"S"

# These keep locks in native threads, which a fork would leave locked for good.
_UNSAFE_TO_FORK = ("duckdb", "grpc", "jax", "polars", "tensorflow", "torch")
_PR_SET_NAME = 15

libc = ctypes.CDLL(None, use_errno=True)


@dataclass
class Request:
    """A request for a new process."""

    kind: bytes
    descriptors: list[int]

    def close(self) -> None:
        """Closes this process's copies of the descriptors."""
        for descriptor in self.descriptors:
            os.close(descriptor)


def next_request(requests: socket.socket) -> Request | None:
    """The next request, or nothing once the launcher has gone."""
    kind, descriptors, _, _ = socket.recv_fds(requests, 1, 5)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return Request(kind, descriptors) if kind else None


def fork() -> int:
    """Forks without Python's warning about threads: the child uses none of their state."""
    with warnings.catch_warnings(action="ignore"):
        return os.fork()


def why_no_live_fork() -> str | None:
    """Why a copy of this process could not be trusted to run cells."""
    if sys.platform != "linux":
        return "a live fork needs Linux"
    for name in _UNSAFE_TO_FORK:
        if name in sys.modules:
            return f"`{name}` is imported, and its threads do not survive a fork"
    return None


def set_name(name: str) -> None:
    """Names this process in `ps` and `top`."""
    if sys.platform == "linux":
        libc.prctl(_PR_SET_NAME, name.encode(), 0, 0, 0)


def path_of(descriptor: int) -> str:
    """The path of an open file."""
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).split(b"\0")[0])
    return os.readlink(f"/proc/self/fd/{descriptor}")


def blank(descriptor: int) -> None:
    """Puts the null device over a descriptor. Closing it would let stale objects hit its reuse."""
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, descriptor, inheritable=descriptor <= 2)
    os.close(nothing)


def disown_descriptors(keep: list[int]) -> None:
    """Lets go of the parent's sockets and pipes, and of its position in the files that it reads."""
    for descriptor in map(int, os.listdir("/dev/fd")):
        if descriptor in keep:
            continue
        # The listing's own descriptor is closed by now.
        with contextlib.suppress(OSError):
            mode = os.fstat(descriptor).st_mode
            if stat.S_ISREG(mode):
                _reopen_if_read_only(descriptor)
            elif not (stat.S_ISDIR(mode) or stat.S_ISCHR(mode)):
                blank(descriptor)


def _reopen_if_read_only(descriptor: int) -> None:
    if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
        own = os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
        os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
        os.dup2(own, descriptor, inheritable=False)
        os.close(own)


def put_files_aside() -> Callable[[], None]:
    """Stops holding files open for writing, and returns what opens them again where they were.

    Otherwise a lock would outlast its file's closing in the kernel, and a script could not be run.
    """
    aside = []
    for descriptor in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):
            status, flags = os.fstat(descriptor), fcntl.fcntl(descriptor, fcntl.F_GETFL)
            if stat.S_ISREG(status.st_mode) and status.st_nlink and flags & os.O_ACCMODE:
                path = path_of(descriptor)
                aside.append((descriptor, path, flags, os.lseek(descriptor, 0, os.SEEK_CUR)))
                blank(descriptor)

    def take_back() -> None:
        for descriptor, path, flags, position in aside:
            try:
                own = os.open(path, flags & (os.O_ACCMODE | os.O_APPEND))
                os.lseek(own, position, os.SEEK_SET)
            except OSError:
                # A write must then fail, and not vanish.
                own = os.open(os.devnull, os.O_RDONLY)
            os.dup2(own, descriptor, inheritable=False)
            os.close(own)

    return take_back
