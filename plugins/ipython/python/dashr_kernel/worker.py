"""The process that runs cells on a Jupyter Server's machine. The relay starts it.

It is the same kernel as a local one, but takes its cells from a socket.
"""

import asyncio
import json
import os
import signal
import socket
import sys
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from . import frames, kernel, process, shell
from .link import Link

_PR_SET_PDEATHSIG = 1


class Cells(asyncio.Protocol):
    """Runs each cell that comes, and sends its reply."""

    def __init__(self, runner: kernel.Kernel) -> None:
        self._kernel = runner
        self._received = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._received += data
        while (frame := frames.take(self._received)) is not None:
            self._kernel.handle(self._run(json.loads(frame)))

    async def _run(self, request: dict[str, Any]) -> None:
        reply = await self._kernel.execute(request["code"], request["metadata"])
        self._transport.write(frames.encode(reply))


def main(folder: str, *descriptors: str) -> NoReturn:
    """Serves the launcher until it hangs up."""
    if sys.platform == "linux":
        # A cell that never yields would not see its sockets close.
        process.libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    link, cells, requests = sockets = [socket.socket(fileno=int(it)) for it in descriptors]
    for each in sockets:
        each.set_inheritable(False)
    os.register_at_fork(after_in_child=partial(process.blank, cells.fileno()))
    kernel.warm_up(shell.create(Path(folder)))
    shell.hand_over(matplotlib_folder=None)

    async def start() -> None:
        runner = kernel.Kernel.inherit()
        await kernel.connect(runner, link, requests)
        await asyncio.get_running_loop().create_unix_connection(lambda: Cells(runner), sock=cells)
        Link.current.send({"ready": True, "home": os.getcwd(), "folder": folder})

    kernel.run_forever(os.dup(1), start)
