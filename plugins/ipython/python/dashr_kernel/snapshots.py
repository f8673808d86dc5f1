"""Saving and loading variables.

A *writer* is a fork of the kernel that sends each variable to the launcher, which alone writes
the session's files. The kernel runs on meanwhile.
"""

import base64
import contextlib
import os
import pickle
import signal
import socket
import sys
from functools import partial
from typing import Any

from . import chunks, frames, libraries, packages, suspects, variables
from .pickling import Pickler, is_definition
from .shell import Shell

# A smaller pickle goes in the snapshot's manifest, and a larger one in chunks.
_MAX_INLINE_BYTES = 8192
# A writer that makes no progress for this long is ended by SIGALRM, even in native code.
_STALL_SECONDS = 30
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"

# Strings that were loaded from a file. While a name still holds one, it need not be read again.
_unchanged: dict[str, tuple[object, dict[str, Any]]] = {}


# A pickle names functions of cloudpickle, which the project may have in another version.
_with_own_cloudpickle = libraries.own_copies({"cloudpickle"})


@_with_own_cloudpickle
def write(shell: Shell, channel: socket.socket) -> None:
    """Sends the variables that the launcher asks for, definitions first."""
    _send_message(channel, {"type": "hello", "place": place(), "cell": suspects.finished})
    request = frames.receive(channel)
    request["files"] = set(request["files"])
    # Only names are held here, as any other reference to a value would unseal it.
    values = shell.user_ns
    names = list(variables.of(shell))
    if request["names"] is not None:
        names = [name for name in dict.fromkeys(request["names"]) if name in values]
    first_names: dict[int, str] = {}
    for name in sorted(names, key=lambda it: not is_definition(values[it])):
        variable, address = variables.describe(name, values[name]), id(values[name])
        _send_message(channel, {"type": "next", "variable": variable, "address": address})
        if address in request["fatal"]:
            saved: dict[str, Any] = {"content": {"error": "saving it crashed or hung"}}
        elif address in first_names:
            saved = {"content": {"alias": first_names[address]}}
        else:
            saved = _as_before(name, address, request) or _save(values, name, channel, request)
        if "error" not in saved["content"]:
            first_names.setdefault(address, name)
        _send_message(channel, saved | {"type": "saved"})
    _send_message(channel, {"type": "done"})


@_with_own_cloudpickle
def load(shell: Shell, name: str, content: dict[str, Any], folder: str) -> int:
    """Restores one variable, and returns its value's address."""
    if content.get("python", _PYTHON) != _PYTHON:
        raise ValueError(f"its code is for Python {content['python']}, and this is {_PYTHON}")
    if "alias" in content:
        value = shell.user_ns[content["alias"]]
    elif "inline" in content:
        value = pickle.loads(base64.b64decode(content["inline"]))
    elif "chunks" in content:
        value = pickle.load(chunks.joined(folder, content["chunks"]))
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
    suspects.note_assignment(name)
    if type(value) in (str, bytes) and ("file" in content or "chunks" in content):
        _unchanged[name] = (value, content)
    return id(value)


def forget_changed(shell: Shell) -> None:
    """Lets go of the strings that cells have replaced or deleted."""
    for name, (value, _) in list(_unchanged.items()):
        if shell.user_ns.get(name) is not value:
            del _unchanged[name]


def return_to(saved: dict[str, Any]) -> str | None:
    """Goes back to the directory and import path of a snapshot, and says if that failed."""
    sys.path[:0] = [folder for folder in saved["path"] if folder not in sys.path]
    try:
        os.chdir(saved["cwd"] or ".")
    except OSError:
        return str(saved["cwd"])
    return None


def place() -> dict[str, Any]:
    """The current directory, and what cells have added to the import path."""
    cwd = None
    with contextlib.suppress(OSError):
        cwd = os.getcwd()
    added = [it for it in sys.path if isinstance(it, str) and it not in packages.standard_path]
    return {"cwd": cwd, "path": added}


def _as_before(name: str, address: int, request: Any) -> dict[str, Any] | None:
    """What an earlier snapshot has of a variable, if that is sure to be right still."""
    string, content = _unchanged.get(name, (None, {}))
    known = request["known"]["variables"].get(name, {"address": None})
    if content and id(string) == address:
        known = {"content": content}
    elif known["address"] != address or not suspects.is_unchanged(
        name, request["known"]["cell"], is_sealed=known["isSealed"]
    ):
        return None
    content = known["content"]
    files = [content["file"]] if "file" in content else content.get("chunks", [])
    return known if "alias" not in content and request["files"].issuperset(files) else None


def _save(values: dict[str, Any], name: str, channel: socket.socket, request: Any) -> Any:
    """Sends nothing of a value that fails, and only the new chunks of one that does not."""
    stored, on_progress = request["files"], partial(signal.alarm, _STALL_SECONDS)
    cutter = chunks.Cutter(stored, request["maxBytes"], on_progress)
    try:
        pickler = Pickler(cutter, values[name], alone=request["names"] is not None)
        pickler.dump(values[name])
    except chunks.TooLargeError as error:
        return {"content": {"error": str(error), "tooLarge": True}}
    except BaseException as error:
        return {"content": {"error": (str(error) or type(error).__name__)[:200]}}
    content: dict[str, Any] = {"python": _PYTHON} if pickler.has_code else {}
    if cutter.size <= _MAX_INLINE_BYTES:
        return {"content": content | {"inline": base64.b64encode(cutter.rest).decode()}}
    cutter.finish()
    for chunk_name, chunk in cutter.new.items():
        _send_message(channel, {"type": "chunk", "name": chunk_name})
        _send(channel, frames.HEADER.pack(len(chunk)))
        _send(channel, chunk)
    stored.update(cutter.new)
    is_plain, content["chunks"] = pickler.is_plain, cutter.names
    # Its memo refers to every object.
    del pickler
    return {"content": content, "isSealed": is_plain and suspects.is_sealed(values, name)}


def _send_message(channel: socket.socket, message: object) -> None:
    _send(channel, frames.encode(message))


def _send(channel: socket.socket, data: bytes | memoryview) -> None:
    # Waiting for the launcher's disk is no stall.
    signal.alarm(0)
    channel.sendall(data)
    signal.alarm(_STALL_SECONDS)
