"""Forks of a running kernel: a writer for a snapshot, or the kernel of a child agent."""

import asyncio
import contextlib
import gc
import os
import signal
import socket
from collections.abc import Callable
from typing import NoReturn

from . import frames, patches, process, snapshots
from .shell import Shell

_REAP_SECONDS = 0.5


class Forks:
    """Serves the launcher's requests for a copy of this process."""

    def __init__(
        self, shell: Shell, requests: socket.socket, serve: Callable[[process.Request], NoReturn]
    ) -> None:
        self._shell = shell
        self._requests = requests
        self._serve = serve
        self._loop = asyncio.get_running_loop()
        self._is_busy = False
        requests.setblocking(False)
        self._loop.add_reader(requests, self._take)
        # A cell that never yields keeps the loop from reading, so the launcher also signals.
        signal.signal(signal.SIGURG, lambda *_: self.take_writer())

    def take_writer(self) -> None:
        """Starts a writer, if one is asked for. This is safe between any two bytecodes."""
        with contextlib.suppress(OSError):
            if self._requests.recv(1, socket.MSG_PEEK) == process.WRITER:
                self._take()

    def _take(self) -> None:
        if self._is_busy:
            return
        self._is_busy = True
        try:
            request = process.next_request(self._requests)
            if request is None:
                self._loop.remove_reader(self._requests)
                return
            with contextlib.closing(request):
                self._fork(request)
        except OSError:
            # The launcher sees its sockets close, and does without.
            pass
        finally:
            self._is_busy = False

    def _fork(self, request: process.Request) -> None:
        if request.kind == process.KERNEL and (reason := process.why_no_live_fork()):
            os.write(request.descriptors[0], frames.encode({"refused": reason}))
            return
        if child := process.fork():
            self._loop.call_soon_threadsafe(self._reap, child)
            return
        # The child must never return into its parent's stack.
        try:
            # Collecting would write to every page that it shares, and finalise the parent's tasks.
            gc.freeze()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGURG, signal.SIG_IGN)
            process.disown_descriptors(keep=request.descriptors)
            if request.kind == process.KERNEL:
                patches.forget_parent(self._shell)
                self._shell.clear_results()
                self._serve(request)
            self._write(socket.socket(fileno=request.descriptors[0]))
        finally:
            os._exit(0)

    def _write(self, channel: socket.socket) -> None:
        # In a session of its own it finishes even if the kernel is killed.
        os.setsid()
        os.nice(5)
        gc.disable()
        process.set_name("dashr-snapshot")
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        channel.setblocking(True)
        snapshots.write(self._shell, channel)

    def _reap(self, child: int) -> None:
        with contextlib.suppress(ChildProcessError):
            if os.waitpid(child, os.WNOHANG)[0] == 0:
                self._loop.call_later(_REAP_SECONDS, self._reap, child)
