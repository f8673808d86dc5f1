"""Stands in for sandbox-exec on Linux. It enforces the paths of the parameters, in their order."""

import ctypes
import os
import struct
import sys
from pathlib import Path

NEW_USER_AND_MOUNTS, BIND, MOUNT_SETATTR, RECURSIVE, CWD = 0x10020000, 0x5000, 442, 0x8000, -100
libc = ctypes.CDLL(None, use_errno=True)


def set_read_only(path, is_read_only):
    change = struct.pack("4Q", is_read_only, not is_read_only, 0, 0)
    assert libc.syscall(MOUNT_SETATTR, CWD, path, RECURSIVE, change, len(change)) == 0


end = sys.argv.index("--")
Path(__file__).with_name("profile").write_text("\n".join(sys.argv[2:end]))
uid, gid, cwd = os.getuid(), os.getgid(), os.getcwd()
assert libc.unshare(NEW_USER_AND_MOUNTS) == 0
for name, text in ("setgroups", "deny"), ("uid_map", f"0 {uid} 1"), ("gid_map", f"0 {gid} 1"):
    Path("/proc/self", name).write_text(text)
set_read_only(b"/", True)
for parameter in sys.argv[3:end]:
    name, _, path = os.fsencode(parameter).partition(b"=")
    is_protected = name.startswith(b"-DPROTECTED")
    if (is_protected or name.startswith((b"-DWRITABLE", b"-DSHARED"))) and os.path.exists(path):
        assert libc.mount(path, path, None, BIND, None) == 0
        set_read_only(path, is_protected)
os.chdir(cwd)
os.execvp(sys.argv[end + 1], sys.argv[end + 1 :])
