"""Asks the launcher before a cell starts a program or changes a file.

It blocks on a socket of its own, as the link needs the event loop, which the cell is holding.
"""

import errno
import json
import os
import shlex
import socket
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any

from . import process
from .results import ToolCallError

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

_address: str | None = None
_is_hooked = False
# The files that this cell may change. Each is asked about once.
_allowed: set[str] = set()
_thread = threading.local()


class DeniedError(ToolCallError, PermissionError):
    """A rule or the person said no. A library that can do without the action expects an OSError."""

    def __init__(self, tool: str, code: str, message: str) -> None:
        super().__init__(tool, code, message)
        self.args = (tool, code, message)
        self.errno = errno.EACCES


def begin_cell(address: str | None) -> None:
    """Says where to ask from now on, if anywhere."""
    global _address, _is_hooked
    _address = address
    _allowed.clear()
    if address and not _is_hooked:
        # A hook cannot be removed, and slows every audited call a little.
        sys.addaudithook(_audit)
        _is_hooked = True


def command(line: str) -> None:
    """Raises unless this line may run."""
    _ask("the command", {"command": line})


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if _address and (handle := _HANDLERS.get(event)):
        handle(*arguments)


def _ask(what: str, attempt: dict[str, str]) -> None:
    if not _address:
        return
    try:
        cwd = os.getcwd()
    except FileNotFoundError:
        cwd = "/"
    request = json.dumps({"cwd": cwd, **attempt}, ensure_ascii=False)
    with socket.socket(socket.AF_UNIX) as link, link.makefile("rb") as replies:
        link.settimeout(None)
        link.connect(_address)
        link.sendall(request.encode(errors="replace") + b"\n")
        error = json.loads(replies.readline())
    if error:
        raise DeniedError(what, error["code"], error["message"])


def _start(arguments: Any) -> None:
    given = [arguments] if isinstance(arguments, str | bytes | os.PathLike) else arguments
    _thread.started = None
    match words := list(map(os.fsdecode, given)):
        case ["bash" | "sh" | "/bin/bash" | "/bin/sh", "-c", script]:
            command(script)
        case _:
            command(shlex.join(words))
    _thread.started = words


def _spawn(arguments: Iterable[Any]) -> None:
    # `subprocess` may use this for the program that it has just asked about.
    if getattr(_thread, "started", None) != list(map(os.fsdecode, arguments)):
        _start(arguments)
    _thread.started = None


def _change(path: Any, folder: int | None = None) -> None:
    if isinstance(path, int):
        return
    name = os.fsdecode(path)
    if folder is not None and folder >= 0:
        name = os.path.join(process.path_of(folder), name)
    name = os.path.abspath(name)
    if name not in _allowed and "/__pycache__/" not in name:
        _ask("the write", {"file": name})
        _allowed.add(name)


def _open(path: Any, _mode: str | None, flags: int) -> None:
    if flags & _WRITING:
        _change(path)


def _rename(source: Any, target: Any, source_folder: int, target_folder: int) -> None:
    _change(source, source_folder)
    _change(target, target_folder)


_HANDLERS: dict[str, Callable[..., None]] = {
    "subprocess.Popen": lambda _program, arguments, *_: _start(arguments),
    "os.system": lambda line: command(os.fsdecode(line)),
    "os.exec": lambda _program, arguments, _env: _spawn(arguments),
    "os.posix_spawn": lambda _program, arguments, _env: _spawn(arguments),
    "open": _open,
    "os.link": lambda _source, target, _from, folder: _change(target, folder),
    "os.remove": _change,
    "os.rename": _rename,
    "os.symlink": lambda _source, target, folder: _change(target, folder),
    "os.truncate": lambda path, _length: _change(path),
}
