"""Moves a fresh fork into its agent's copy of the workspace, which is mounted at the same path.

Whatever the fork has open there still leads to the original, so each such thing is opened again.
"""

import contextlib
import ctypes
import fcntl
import mmap
import os
import sys

from .process import blank, libc

_CAPABILITIES_VERSION_3 = 0x20080522
_MAP_FIXED = 0x10
_KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK


def enter(user: int, mounts: int, workspace: str) -> None:
    """Joins two namespaces. This process must have a single thread."""
    here = workspace
    with contextlib.suppress(OSError):
        here = os.getcwd()
    # In the new namespace, the original's files no longer have these paths.
    files, maps = _open_files(workspace), _shared_maps(workspace)
    is_other_user = os.fstat(user).st_ino != os.stat("/proc/self/ns/user").st_ino
    if is_other_user:
        _checked(libc.setns(user, 0))
    _checked(libc.setns(mounts, 0))
    if is_other_user:
        # Joining gave it every capability there.
        header = (ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION_3, 0)
        _checked(libc.capset(header, (ctypes.c_uint32 * 6)()))
    os.chdir(here if os.path.isdir(here) else workspace)
    for descriptor, path in files.items():
        _reopen(descriptor, path)
    for start, end, offset, path in maps:
        _remap(start, end - start, offset, path)
    # A finder remembers a folder's files by its time.
    sys.path_importer_cache.clear()


def _is_inside(path: str, workspace: str) -> bool:
    return f"{path}/".startswith(f"{workspace.rstrip('/')}/")


def _open_files(workspace: str) -> dict[int, str]:
    files = {}
    for name in os.listdir("/proc/self/fd"):
        # The listing's own descriptor is closed by now.
        with contextlib.suppress(OSError):
            if _is_inside(path := os.readlink(f"/proc/self/fd/{name}"), workspace):
                files[int(name)] = path
    return files


def _reopen(descriptor: int, path: str) -> None:
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL) & _KEPT_FLAGS
    try:
        own = os.open(path, flags)
    except OSError:
        # A file that the copy lacks can go on being read, but a folder leads to others.
        if flags & os.O_ACCMODE != os.O_RDONLY or os.path.isdir(f"/proc/self/fd/{descriptor}"):
            blank(descriptor)
        return
    with contextlib.suppress(OSError):
        os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
    os.dup2(own, descriptor, inheritable=False)
    os.close(own)


def _shared_maps(workspace: str) -> list[tuple[int, int, int, str]]:
    found = []
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        for line in maps:
            span, access, offset, _, _, *path = line.rstrip("\n").split(maxsplit=5)
            if access == "rw-s" and path and _is_inside(path[0], workspace):
                start, end = (int(it, 16) for it in span.split("-"))
                found.append((start, end, int(offset, 16), path[0]))
    return found


def _remap(start: int, length: int, offset: int, path: str) -> None:
    """Maps the copy's file at the same address. If that is read-only, writes stay in memory."""
    try:
        file, sharing = os.open(path, os.O_RDWR), mmap.MAP_SHARED
    except OSError:
        file, sharing = os.open(path, os.O_RDONLY), mmap.MAP_PRIVATE
    libc.mmap.restype = ctypes.c_ssize_t
    place = ctypes.c_void_p(start), ctypes.c_size_t(length)
    access = mmap.PROT_READ | mmap.PROT_WRITE
    _checked(libc.mmap(*place, access, sharing | _MAP_FIXED, file, ctypes.c_long(offset)))
    os.close(file)


def _checked(result: int) -> None:
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
