"""Stops a cell on SIGINT, whatever it is doing, and never raises in the kernel's own code.

A signal that comes at a bad moment is dropped. The launcher repeats it until the cell ends.
"""

import asyncio
import os
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any

import ipykernel
import tornado

from . import link
from .shell import CELL_PREFIX, Shell

# After an interrupt, a cell's `finally` blocks get this long before the next one.
_GRACE_SECONDS = 1.0
_KERNEL_FOLDERS = tuple(
    os.path.dirname(str(file)) + os.sep for file in (__file__, ipykernel.__file__, tornado.__file__)
)
_USER_CODE = Shell.run_user_code.__code__


class Interrupts:
    """The handler of SIGINT."""

    def __init__(self, shell: Shell, loop: asyncio.AbstractEventLoop) -> None:
        self._shell = shell
        self._loop = loop
        self._cell: asyncio.Task[Any] | None = None
        self._quiet_until = 0.0

    def watch(self, cell: asyncio.Task[Any] | None) -> None:
        """Says which task runs the current cell."""
        self._cell = cell
        self._quiet_until = 0.0
        self._shell.interrupted = False

    def __call__(self, _signal: int, frame: FrameType | None) -> None:
        if time.monotonic() < self._quiet_until:
            return
        task = asyncio.current_task(self._loop)
        if task is not None and task is self._cell:
            if _may_raise(frame, task=None):
                self._note_delivery()
                raise KeyboardInterrupt
            return
        self._loop.call_soon_threadsafe(self._cancel, self._cell)
        # A task or callback that never yields would keep the loop from doing that.
        if _may_raise(frame, task):
            self._shell.interrupted = True
            raise asyncio.CancelledError

    def _cancel(self, cell: asyncio.Task[Any] | None) -> None:
        is_due = cell is self._cell and time.monotonic() >= self._quiet_until
        if cell is not None and is_due and _is_suspended_in_user_code(cell):
            self._note_delivery()
            cell.cancel()

    def _note_delivery(self) -> None:
        self._shell.interrupted = True
        self._quiet_until = time.monotonic() + _GRACE_SECONDS


def _may_raise(innermost: FrameType | None, task: asyncio.Task[Any] | None) -> bool:
    entry = getattr(task.get_coro(), "cr_frame", None) if task else None
    for frame in _stack(innermost):
        file = frame.f_code.co_filename
        if file == link.__file__:
            return False
        if frame.f_code is _USER_CODE or file.startswith(CELL_PREFIX):
            return True
        if frame is entry:
            return not file.startswith(_KERNEL_FOLDERS)
    return False


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_suspended_in_user_code(task: asyncio.Task[Any]) -> bool:
    coroutine: object = task.get_coro()
    while coroutine is not None:
        if getattr(coroutine, "cr_code", None) is _USER_CODE:
            return True
        coroutine = getattr(coroutine, "cr_await", None)
    return False
