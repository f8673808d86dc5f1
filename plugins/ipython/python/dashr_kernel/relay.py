"""Runs in a Jupyter Server's stock kernel, and carries a worker's streams over a comm.

Cells run in the worker, which is a process of its own. So this kernel is always free to answer,
whatever a cell does, and output never meets the reordering and the limits of iopub's streams.
"""

# psutil, which ipykernel requires, has no type stubs.
# mypy: disable-error-code="import-untyped"

import asyncio
import atexit
import base64
import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from typing import Any

import comm
import psutil

from .packets import Packet, Packets

# The streams that exist from the start. Each later one is a snapshot writer's.
LINK, CELLS, OUTPUT = range(3)

_CHUNK_BYTES = 192 << 10
# No pipe holds more, so anything further was written after the cell had ended.
_MAX_PIPE_BYTES = 1 << 20
# Servers pass their own environment on to kernels.
_SECRETS = ("JUPYTER_TOKEN", "JUPYTERHUB_API_TOKEN", "JPY_API_TOKEN")
_GATEWAY_SECRETS = ("KG_AUTH_TOKEN", "EG_AUTH_TOKEN", "JUPYTER_GATEWAY_AUTH_TOKEN")
# Nobody is there to close an editor or a pager, or to type a password.
_UNATTENDED = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_TERMINAL_PROMPT": "0"} | dict.fromkeys(
    ("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"
)
_MAIN = (
    "import sys; sys.path.insert(0, sys.argv[1]); import dashr_kernel.template; "
    "del sys.path[0]; dashr_kernel.template.main_of_worker(*sys.argv[1:])"
)


class Relay:
    """One worker, for as long as the launcher is heard from."""

    def __init__(self, folder: str, comm_id: str, lease_seconds: float) -> None:
        self._folder = folder
        self._loop = asyncio.get_running_loop()
        self._lease_seconds = lease_seconds
        self._heard = time.monotonic()
        self._sockets: dict[int, socket.socket] = {}
        self._unwritten: dict[int, bytearray] = {}
        self._is_reading = True
        self._has_ended = False
        self._start_worker()
        atexit.register(self._end)
        self._comm: Any = comm.create_comm(target_name="dashr", comm_id=comm_id)
        self._comm.on_msg(self._receive)
        self._comm.on_close(lambda _: self._end())
        self._packets = Packets(self._comm.send)
        self._check_lease()

    def _start_worker(self) -> None:
        pairs = [socket.socketpair() for _ in range(3)]
        link, cells, self._forks = (ours for ours, _ in pairs)
        self._output, their_output = os.pipe()
        theirs = [end.detach() for _, end in pairs]
        hidden = _SECRETS + _GATEWAY_SECRETS
        self._worker = subprocess.Popen(
            [sys.executable, "-P", "-X", "utf8", "-c", _MAIN, self._folder, *map(str, theirs)],
            stdin=subprocess.DEVNULL,
            stdout=their_output,
            stderr=their_output,
            pass_fds=theirs,
            env={name: value for name, value in os.environ.items() if name not in hidden}
            | _UNATTENDED,
            start_new_session=True,
        )
        for descriptor in (*theirs, their_output):
            os.close(descriptor)
        self._forks.setblocking(False)
        os.set_blocking(self._output, False)
        self._loop.add_reader(self._output, self._read_output)
        self._add(LINK, link)
        self._add(CELLS, cells)

    def _receive(self, message: dict[str, Any]) -> None:
        self._heard = time.monotonic()
        if packet := self._packets.receive(message["content"]["data"]):
            try:
                self._obey(packet)
            except OSError as error:
                # A full disk, say. The launcher replaces a kernel that has died.
                self._forward(OUTPUT, f"the relay failed: {error}\n".encode())
                self._kill()
        self._pace()

    def _obey(self, packet: Packet) -> None:
        stream: int = packet.get("stream", -1)
        match packet["kind"]:
            case "data" if stream in self._sockets:
                self._unwritten[stream] += base64.b64decode(packet["data"])
                self._write(stream)
            case "close" if stream == LINK and stream in self._sockets:
                # The worker exits on this, and the launcher waits to hear that it has.
                self._sockets[LINK].shutdown(socket.SHUT_WR)
            case "close" if stream in self._sockets:
                self._close(stream)
            case "writer":
                ours, theirs = socket.socketpair()
                with theirs, contextlib.suppress(OSError):
                    socket.send_fds(self._forks, [b"W"], [theirs.fileno()])
                self._add(stream, ours)
            case "file":
                path = os.path.join(self._folder, packet["path"])
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "ab" if packet["append"] else "wb") as file:
                    file.write(base64.b64decode(packet["data"]))
            case "remove":
                with contextlib.suppress(FileNotFoundError):
                    os.remove(os.path.join(self._folder, packet["path"]))
            case "signal":
                self._worker.send_signal(signal.Signals[packet["name"]])
            case "echo":
                self._packets.send(packet)
            case "kill":
                self._kill()

    def _add(self, stream: int, end: socket.socket) -> None:
        end.setblocking(False)
        self._sockets[stream], self._unwritten[stream] = end, bytearray()
        if self._is_reading:
            self._loop.add_reader(end, self._read, stream)

    def _read(self, stream: int) -> None:
        try:
            data = self._sockets[stream].recv(_CHUNK_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        # What a cell printed must arrive before its reply, or word of its death.
        if stream == CELLS or not data:
            drained = 0
            while drained < _MAX_PIPE_BYTES and (count := self._read_output()):
                drained += count
        if data:
            self._forward(stream, data)
        else:
            self._close(stream)

    def _read_output(self) -> int:
        try:
            data = os.read(self._output, _CHUNK_BYTES)
        except BlockingIOError:
            return 0
        if data:
            self._forward(OUTPUT, data)
        else:
            self._loop.remove_reader(self._output)
        return len(data)

    def _forward(self, stream: int, data: bytes) -> None:
        encoded = base64.b64encode(data).decode()
        self._packets.send({"kind": "data", "stream": stream, "data": encoded})
        self._pace()

    def _write(self, stream: int) -> None:
        end, unwritten = self._sockets[stream], self._unwritten[stream]
        try:
            del unwritten[: end.send(unwritten)]
        except BlockingIOError:
            pass
        except OSError:
            # Its reader has gone, which our own reading will report.
            unwritten.clear()
        if unwritten:
            self._loop.add_writer(end, self._write, stream)
        else:
            self._loop.remove_writer(end)

    def _close(self, stream: int) -> None:
        with self._sockets.pop(stream) as end:
            self._loop.remove_reader(end)
            self._loop.remove_writer(end)
        del self._unwritten[stream]
        self._packets.send({"kind": "close", "stream": stream})

    def _pace(self) -> None:
        """Reads only while the launcher keeps up, so a cell that prints too fast is held back."""
        if self._is_reading == self._packets.has_room():
            return
        self._is_reading = not self._is_reading
        if self._is_reading:
            self._loop.add_reader(self._output, self._read_output)
            for stream, end in self._sockets.items():
                self._loop.add_reader(end, self._read, stream)
        else:
            self._loop.remove_reader(self._output)
            for end in self._sockets.values():
                self._loop.remove_reader(end)

    def _check_lease(self) -> None:
        left = self._heard + self._lease_seconds - time.monotonic()
        if left > 0:
            self._loop.call_later(left, self._check_lease)
        else:
            self._end()
            self._comm.close()

    def _kill(self) -> None:
        """Ends the worker, and the programs that its cells started."""
        self._worker.kill()
        for pid in psutil.pids():
            with contextlib.suppress(OSError):
                if os.getsid(pid) == self._worker.pid:
                    os.kill(pid, signal.SIGKILL)

    def _end(self) -> None:
        if not self._has_ended:
            self._kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._worker.wait(1)
            shutil.rmtree(self._folder, ignore_errors=True)
            # Last, as a server interrupts a kernel that it shuts down. The exit then finishes this.
            self._has_ended = True
