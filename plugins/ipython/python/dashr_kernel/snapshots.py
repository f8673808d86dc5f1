"""Saving and loading variables.

A *writer* is a fork of the kernel that sends each variable to the launcher, which alone writes
the session's files. The kernel runs on meanwhile.
"""

import base64
import contextlib
import hashlib
import io
import os
import pickle
import signal
import socket
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from . import frames, libraries, packages, variables
from .pickling import Pickler, is_definition
from .shell import Shell

# A smaller pickle goes in the snapshot's manifest, and a larger one in a file of its own.
_MAX_INLINE_BYTES = 8192
_CHUNK_BYTES = 1 << 20
# A writer that makes no progress for this long is ended by SIGALRM, even in native code.
_STALL_SECONDS = 30
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"

# Strings that were loaded from a file. While a name still holds one, it need not be read again.
_unchanged: dict[str, tuple[object, dict[str, Any]]] = {}


# A pickle names functions of cloudpickle, which the project may have in another version.
_with_own_cloudpickle = libraries.own_copies({"cloudpickle"})


class _TooLargeError(Exception):
    """A value is over the cap."""


@_with_own_cloudpickle
def write(shell: Shell, channel: socket.socket) -> None:
    """Sends the variables that the launcher asks for, definitions first."""
    _send_message(channel, {"type": "hello", "place": _place()})
    request = frames.receive(channel)
    wanted, stored = request["names"], set(request["files"])
    saving = variables.of(shell)
    if wanted is not None:
        saving = {name: shell.user_ns[name] for name in wanted if name in shell.user_ns}
    first_names: dict[int, str] = {}
    for name, value in sorted(saving.items(), key=lambda item: not is_definition(item[1])):
        variable = variables.describe(name, value)
        _send_message(channel, {"type": "next", "variable": variable, "address": id(value)})
        known, content = _unchanged.get(name, (None, {}))
        if id(value) in request["fatal"]:
            content = {"error": "saving it crashed or hung"}
        elif id(value) in first_names:
            content = {"alias": first_names[id(value)]}
        elif known is not value or content.get("file") not in stored:
            content = _save(value, channel, stored, request)
        if "error" not in content:
            first_names.setdefault(id(value), name)
        _send_message(channel, {"type": "saved", "content": content})
    _send_message(channel, {"type": "done"})


@_with_own_cloudpickle
def load(shell: Shell, name: str, content: dict[str, Any], folder: str) -> None:
    """Restores one variable."""
    if content.get("python", _PYTHON) != _PYTHON:
        raise ValueError(f"its code is for Python {content['python']}, and this is {_PYTHON}")
    if "alias" in content:
        value = shell.user_ns[content["alias"]]
    elif "inline" in content:
        value = pickle.loads(base64.b64decode(content["inline"]))
    elif content.get("text"):
        path = os.path.join(folder, content["file"])
        # DASHR 0.1.0 kept the file as it was given, and translated its line ends here.
        newline = "" if content.get("decoded") else None
        with open(path, encoding="utf-8-sig", errors="replace", newline=newline) as text:
            value = text.read()
    else:
        with open(os.path.join(folder, content["file"]), "rb") as file:
            value = pickle.load(file)
    shell.user_ns[name] = value
    if type(value) in (str, bytes) and "file" in content:
        _unchanged[name] = (value, content)


def forget_changed(shell: Shell) -> None:
    """Lets go of the strings that cells have replaced or deleted."""
    for name, (value, _) in list(_unchanged.items()):
        if shell.user_ns.get(name) is not value:
            del _unchanged[name]


def return_to(place: dict[str, Any]) -> str | None:
    """Goes back to the directory and import path of a snapshot, and says if that failed."""
    sys.path[:0] = [folder for folder in place["path"] if folder not in sys.path]
    try:
        os.chdir(place["cwd"] or ".")
    except OSError:
        return str(place["cwd"])
    return None


def _place() -> dict[str, Any]:
    cwd = None
    with contextlib.suppress(OSError):
        cwd = os.getcwd()
    added = [it for it in sys.path if isinstance(it, str) and it not in packages.standard_path]
    return {"cwd": cwd, "path": added}


def _save(value: object, channel: socket.socket, stored: set[str], request: Any) -> dict[str, Any]:
    """Measures a value first, so that an unchanged one is not sent at all."""
    alone = request["names"] is not None
    measure = _Measure(request["maxBytes"])
    try:
        pickler = Pickler(_Sink(measure.take), value, alone=alone)
        pickler.dump(value)
    except _TooLargeError as error:
        return {"error": str(error), "tooLarge": True}
    except BaseException as error:
        return {"error": (str(error) or type(error).__name__)[:200]}
    content: dict[str, Any] = {"python": _PYTHON} if pickler.has_code else {}
    del pickler
    if measure.size <= _MAX_INLINE_BYTES:
        return content | {"inline": base64.b64encode(measure.head.getvalue()).decode()}
    file = f"{measure.digest.hexdigest()[:32]}.pickle"
    if file not in stored:
        _send_message(channel, {"type": "file", "file": file})
        Pickler(_Sink(partial(_send_data, channel)), value, alone=alone).dump(value)
        _send(channel, frames.pack(b""))
        stored.add(file)
    return content | {"file": file}


def _send_message(channel: socket.socket, message: object) -> None:
    _send(channel, frames.encode(message))


def _send_data(channel: socket.socket, data: memoryview) -> None:
    for start in range(0, len(data), _CHUNK_BYTES):
        chunk = data[start : start + _CHUNK_BYTES]
        _send(channel, frames.HEADER.pack(len(chunk)))
        _send(channel, chunk)


def _send(channel: socket.socket, data: bytes | memoryview) -> None:
    # Waiting for the launcher's disk is no stall.
    signal.alarm(0)
    channel.sendall(data)
    signal.alarm(_STALL_SECONDS)


class _Sink:
    """A file for a pickler, which passes on each piece without copying it."""

    def __init__(self, take: Callable[[memoryview], None]) -> None:
        self._take = take

    def write(self, data: bytes | pickle.PickleBuffer) -> None:
        self._take(data.raw() if isinstance(data, pickle.PickleBuffer) else memoryview(data))


class _Measure:
    def __init__(self, limit: int) -> None:
        self.size = 0
        self.head = io.BytesIO()
        self.digest = hashlib.sha256()
        self._limit = limit

    def take(self, data: memoryview) -> None:
        self.size += len(data)
        if self.size > self._limit:
            raise _TooLargeError(f"it is over the cap of {self._limit:,} bytes")
        if self.size <= _MAX_INLINE_BYTES:
            self.head.write(data)
        signal.alarm(_STALL_SECONDS)
        self.digest.update(data)
