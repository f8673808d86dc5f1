"""The shell channel of the Jupyter protocol, which brings a local kernel its cells.

ipykernel's own dispatch costs more than a short cell does, and the launcher sends one kind of
request alone.
"""

import asyncio
import contextlib
import os
import sys
from collections.abc import Callable, Coroutine
from typing import Any

import zmq
from jupyter_client.session import Session

Execute = Callable[[str, dict[str, Any]], Coroutine[Any, Any, dict[str, Any]]]
Spawn = Callable[[Coroutine[Any, Any, None]], None]

_READABLE = (zmq.POLLIN, zmq.POLLIN | zmq.POLLOUT)


class Channel:
    """Answers each `execute_request`, in order."""

    def __init__(self, settings: dict[str, Any], execute: Execute, spawn: Spawn) -> None:
        self._execute, self._spawn = execute, spawn
        # To send without a copy, pyzmq's native code would import from a project's pyzmq.
        options = {"digest_history_size": 0, "copy_threshold": sys.maxsize}
        self._session = Session(key=settings["key"].encode(), **options)
        self._router: zmq.Socket[bytes] = zmq.Context().socket(zmq.ROUTER)
        self._in_order = asyncio.Lock()
        # The path of a socket has a limit of about 100 bytes, which its name alone never reaches.
        here = os.open(".", os.O_RDONLY)
        os.chdir(settings["folder"])
        self._router.bind(f"ipc://{settings['socket']}")
        os.fchdir(here)
        os.close(here)
        asyncio.get_running_loop().add_reader(self._router.fileno(), self._receive)
        self._receive()

    def _receive(self) -> None:
        """The descriptor tells of a change once, and any use of the socket may swallow that."""
        while self._router.get(zmq.EVENTS) in _READABLE:
            # What the launcher did not sign is dropped.
            with contextlib.suppress(ValueError, TypeError, IndexError):
                identities, parts = self._session.feed_identities(self._router.recv_multipart())
                self._spawn(self._answer(identities, self._session.deserialize(parts)))

    async def _answer(self, identities: list[bytes], request: dict[str, Any]) -> None:
        async with self._in_order:
            reply = await self._execute(request["content"]["code"], request["metadata"])
        self._session.send(self._router, "execute_reply", reply, request, identities)
        self._receive()
