"""Forks of a running kernel: a writer for a snapshot, a child agent's kernel, or a keepsake.

A *keepsake* does nothing but keep the kernel's memory as it was, and fork when it is asked to.
"""

import asyncio
import contextlib
import gc
import os
import random
import signal
import socket
from collections.abc import Callable
from typing import NoReturn

from . import frames, guard, patches, process, snapshots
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
        if self._next_kind() == process.WRITER:
            self._take()

    async def catch_up(self) -> None:
        """Waits until the loop has made every fork that was asked for."""
        while self._next_kind():
            await asyncio.sleep(0)

    def _next_kind(self) -> bytes:
        try:
            return self._requests.recv(1, socket.MSG_PEEK)
        except OSError:
            return b""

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
        if _is_refused(request):
            return
        # Python reseeds its generator in a fork.
        generator = random.getstate() if request.kind == process.KEEPSAKE else ()
        if child := process.fork():
            self._loop.call_soon_threadsafe(self._reap, child)
            return
        # The child must never return into its parent's stack.
        try:
            # Collecting would write to every page that it shares, and finalise the parent's tasks.
            gc.freeze()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGURG, signal.SIG_IGN)
            if request.kind != process.WRITER:
                # The files that it opens again are no cell's doing. Its first cell sets the guard.
                guard.begin_cell(None)
            process.disown_descriptors(keep=request.descriptors)
            if request.kind == process.KEEPSAKE:
                request = _keep(socket.socket(fileno=request.descriptors[0]))
                random.setstate(generator)
            elif request.kind == process.KERNEL:
                patches.reseed_numpy()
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


def _is_refused(request: process.Request) -> bool:
    if request.kind == process.KERNEL and (reason := process.why_no_live_fork()):
        os.write(request.descriptors[0], frames.encode({"refused": reason}))
        return True
    return False


def _keep(requests: socket.socket) -> process.Request:
    """Becomes a keepsake until the launcher hangs up. It returns only in the forks that it makes."""
    # A cell that waits for all of its children must not wait for this.
    if process.fork():
        os._exit(0)
    os.setsid()
    process.set_name("dashr-keepsake")
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    usual, take_files_back = _set_expendability("1000"), process.put_files_aside()
    while request := process.next_request(requests):
        if not _is_refused(request) and process.fork() == 0:
            requests.close()
            signal.signal(signal.SIGCHLD, on_child or signal.SIG_DFL)
            _set_expendability(usual)
            take_files_back()
            return request
        request.close()
    os._exit(0)


def _set_expendability(score: str) -> str:
    """Says how soon Linux should end this process when memory runs out. It returns the old score."""
    old = "0"
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "r+") as file:
        old = file.read()
        file.write(score)
    return old
