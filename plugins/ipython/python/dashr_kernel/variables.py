"""Which names are the model's, and a few words on each. None of the model's code is run."""

import asyncio
import concurrent.futures
import socket
import subprocess
import threading
import types
from typing import Any

from IPython.core.completer import provisionalcompleter, rectify_completions

from .displays import valid
from .shell import Shell

_MAX_PREVIEW = 40
_MAX_MATCHES = 200
_ABSENT = object()
_TIED_TO_THE_PROCESS = (
    *(socket.socket, subprocess.Popen, threading.Thread),
    *(asyncio.Future, concurrent.futures.Executor),
)


def of(shell: Shell) -> dict[str, Any]:
    """The variables that cells have made."""
    hidden = shell.user_ns_hidden
    return {
        name: value
        for name, value in shell.user_ns.copy().items()
        if isinstance(name, str)
        and not (name.startswith("__") and name.endswith("__"))
        and hidden.get(name, _ABSENT) is not value
    }


def describe(name: str, value: object) -> dict[str, str]:
    """A variable as the launcher lists it."""
    kind = "class" if issubclass(type(value), type) else type(value).__name__
    try:
        summary = _summary(value)
    except Exception:
        summary = ""
    return {"name": valid(name), "kind": kind, "summary": summary}


def severed(shell: Shell) -> list[str]:
    """The variables that stand for something which no fork has."""
    found = of(shell).items()
    return [valid(name) for name, value in found if issubclass(type(value), _TIED_TO_THE_PROCESS)]


def complete(shell: Shell, code: str) -> dict[str, Any]:
    """The ways in which some code could go on. IPython calls no function to find them."""
    with provisionalcompleter():
        found = list(rectify_completions(code, shell.Completer.completions(code, len(code))))
    matches = dict.fromkeys(valid(each.text) for each in found[:_MAX_MATCHES])
    return {"replaced": code[found[0].start :] if found else "", "matches": list(matches)}


def _summary(value: Any) -> str:
    kind = type(value)
    if kind in (str, bytes):
        unit = "characters" if kind is str else "bytes"
        return repr(value) if len(value) <= _MAX_PREVIEW else f"{len(value):,} {unit}"
    if kind in (bool, int, float, complex):
        text = repr(value)
        return text if len(text) <= _MAX_PREVIEW else f"{text[:_MAX_PREVIEW]}…"
    if kind is types.ModuleType:
        return str(value.__name__)
    for container in (list, tuple, dict, set, frozenset):
        if issubclass(kind, container):
            count = container.__len__(value)
            return "1 item" if count == 1 else f"{count:,} items"
    if kind.__module__.partition(".")[0] in ("numpy", "pandas", "polars", "torch"):
        return " x ".join(map(str, value.shape))
    return ""
