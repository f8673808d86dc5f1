"""One kernel: ipykernel's, with a channel for cells and the launcher's socket beside it.

Output takes a pipe and not the iopub channel, which reorders it and can drop it.
"""

# ipykernel's own methods are mostly unannotated.
# mypy: allow-untyped-calls

import asyncio
import contextlib
import contextvars
import faulthandler
import io
import logging
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, NoReturn

from ipykernel.ipkernel import IPythonKernel
from jupyter_client.session import Session
from traitlets import Type

from . import (
    frames,
    functions,
    guard,
    isolation,
    jupyter,
    packages,
    patches,
    process,
    snapshots,
    streams,
    suspects,
    topics,
    variables,
)
from .displays import valid
from .forks import Forks
from .interrupts import Interrupts
from .link import Link
from .shell import Shell

# A longer value or traceback goes through the pipe, so that the launcher need not hold it whole.
_MAX_RESULT = 1 << 20

# A cell may turn on all logging, and should not then see ipykernel's.
_LOG = logging.getLogger(__name__)
_LOG.disabled = True
# Cells share one, so that a setting such as the precision of decimals lasts.
_CONTEXT = contextvars.copy_context()
# A live fork keeps its ancestors' objects for good, as their finalisers would touch dead sockets.
_alive: list[object] = []


class Kernel(IPythonKernel):
    """Runs cells. What the launcher needs to know travels under the key `dashr`."""

    shell: Shell
    shell_class = Type(Shell)
    interrupts: Interrupts
    forks: Forks

    def __init__(self, **options: Any) -> None:
        super().__init__(log=_LOG, **options)
        self.shell.kernel = self
        self._names: list[str] | None = None
        self._import_path: list[str] = []

    @classmethod
    def inherit(cls) -> "Kernel":
        """The one that `warm_up` made. Making another would write to a page of every module."""
        kernel: Kernel = cls.instance()
        _alive.append(vars(kernel).copy())
        kernel._names = None
        return kernel

    def handle(self, request: Coroutine[Any, Any, None]) -> None:
        """Gives a request a single task, so that its reply leaves before what a cell spawned."""

        async def or_die() -> None:
            # A kernel that cannot reply must be replaced, and not leave its cell hanging.
            try:
                await request
            except BaseException:
                die()

        self._request = asyncio.get_running_loop().create_task(or_die(), context=_CONTEXT)

    async def execute(self, code: str, metadata: dict[str, Any]) -> dict[str, Any]:
        """Runs a cell, and returns the content of the reply."""
        # A fork that was asked for after the last cell should hold nothing of this one.
        await self.forks.catch_up()
        changes = metadata.get("dashr", {})
        self._prepare(changes)
        suspects.begin_cell()
        guard.begin_cell(changes.get("guard"))
        self.interrupts.watch(asyncio.current_task())
        try:
            succeeded = await run(self.shell, code)
        except BaseException:
            self.shell.showtraceback()
            succeeded = False
        self.interrupts.watch(None)
        # A cell may have installed a handler of its own.
        signal.signal(signal.SIGINT, self.interrupts)
        streams.restore()
        snapshots.forget_changed(self.shell)
        report = self._report()
        suspects.end_cell(runs_on=report["runsOn"])
        if changes.get("describe"):
            report["variables"] = self._describe()
        return {"status": "ok" if succeeded else "error", "dashr": report}

    def answer(self, question: dict[str, Any]) -> object:
        """Answers one of the launcher's questions."""
        match question["about"]:
            case "variables":
                return self._describe()
            case "severed":
                return variables.severed(self.shell)
            case "completions":
                return variables.complete(self.shell, question["code"])
            case "place":
                packages.refresh()
                self._prepare(question)
                return snapshots.return_to(question["place"])
            case "load":
                name, content = question["name"], question["content"]
                return snapshots.load(self.shell, name, content, question["in"])
            case "inspection":
                from . import inspection  # Few kernels are ever asked.

                return inspection.answer(variables.of(self.shell), question["look"])
        raise ValueError(question["about"])

    def _describe(self) -> list[dict[str, str]]:
        return [variables.describe(*each) for each in variables.of(self.shell).items()]

    def _prepare(self, changes: dict[str, Any]) -> None:
        if "functions" in changes:
            functions.define(changes["functions"])
        if "help" in changes:
            topics.define(changes["help"])
        functions.install()
        patches.set_builtins({"help": topics.help})
        self.shell.user_ns.setdefault("asyncio", asyncio)
        if (folders := changes.get("importPath", self._import_path)) != self._import_path:
            sys.path[:] = [it for it in sys.path if it not in self._import_path]
            sys.path.extend(it for it in folders if it not in sys.path)
            packages.standard_path.extend(folders)
            self._import_path = folders

    def _report(self) -> dict[str, Any]:
        shell = self.shell
        result = "\n".join(filter(None, [*shell.results, *shell.notes]))
        if len(result) > _MAX_RESULT:
            print(result)
            result = ""
        report = {
            "result": valid(result),
            "images": shell.images,
            "values": shell.values,
            "raised": shell.raised,
            "restart": shell.restart,
            # This request's task and the main thread are always there.
            "runsOn": len(asyncio.all_tasks()) > 1 or threading.active_count() > 1,
        }
        shell.clear_results()
        if (names := list(variables.of(shell))) != self._names:
            self._names = names
            report["names"] = [valid(name) for name in names]
        if not names and not (place := snapshots.place())["path"]:
            report["bareIn"] = valid(place["cwd"] or "")
        return report


async def run(shell: Shell, code: str) -> bool:
    """Runs a cell, and says whether it ran to its end."""
    shell.hides_value = code.rstrip().endswith(";")
    result = None
    try:
        result = await shell.run_cell_async(code, transformed_cell=shell.transform_cell(code))
        return bool(result.success)
    finally:
        # Matplotlib's figures are shown by a listener.
        shell.events.trigger("post_execute")
        shell.events.trigger("post_run_cell", result)
        # A traceback would keep a failed cell's frames, and all their data, alive.
        if result is not None:
            result.error_in_exec = result.error_before_exec = None


def warm_up(shell: Shell) -> None:
    """Loads, in the template, what a kernel and its first cells would each load for themselves."""

    async def rehearse() -> None:
        session = Session(key=b"rehearsal")
        session.serialize(session.msg("status"))
        Kernel.instance(session=session)
        await run(shell, "{'a': [1]}")
        await run(shell, "1 / 0")

    asyncio.run(rehearse())
    shell.clear_results()
    shell.user_ns_hidden.update(shell.user_ns)


def serve(request: process.Request) -> NoReturn:
    """Turns a fresh fork into a kernel, and runs it until the launcher hangs up."""
    os.setsid()
    link, requests, output, *namespaces = request.descriptors
    sockets = socket.socket(fileno=link), socket.socket(fileno=requests)
    run_forever(output, partial(_start, *sockets, namespaces))


def run_forever(output: int, start: Callable[[], Coroutine[Any, Any, None]]) -> NoReturn:
    """Runs this process as a kernel, on a new event loop."""
    try:
        process.set_name("dashr-kernel")
        streams.attach(output)
        faulthandler.enable(2, all_threads=False)
        loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        patches.set_kernel_loop(loop)
        loop.run_until_complete(start())
        while True:
            # A task that calls `sys.exit`, or stops the loop, must not end the kernel.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()
    except BaseException:
        die()


async def _start(link: socket.socket, requests: socket.socket, namespaces: list[int]) -> None:
    settings = frames.receive(link)
    if namespaces:
        isolation.enter(namespaces[0], namespaces[1], settings["workspace"])
    for descriptor in namespaces:
        os.close(descriptor)
    kernel = Kernel.inherit()
    _alive.append(jupyter.Channel(settings, kernel.execute, kernel.handle))
    await connect(kernel, link, requests)
    Link.current.send({"ready": True})


async def connect(kernel: Kernel, link: socket.socket, requests: socket.socket) -> None:
    """Lets the launcher interrupt, fork and question a kernel, and its cells call tools."""
    shell, loop = kernel.shell, asyncio.get_running_loop()
    kernel.interrupts = Interrupts(shell, loop)
    kernel.forks = Forks(shell, requests, serve)
    signal.signal(signal.SIGINT, kernel.interrupts)

    Link.current = Link(kernel.answer, lambda: _leave(shell))
    await loop.create_unix_connection(lambda: Link.current, sock=link)
    _alive.extend((loop, Link.current, requests))
    # The launcher learns of this kernel's death when the socket closes, so no fork may hold it.
    for each in (link, requests):
        os.register_at_fork(after_in_child=partial(process.blank, each.fileno()))


def die() -> NoReturn:
    """Reports the current exception, and ends the process."""
    try:
        os.write(2, traceback.format_exc().encode(errors="replace"))
    finally:
        os._exit(1)


def _leave(shell: Shell) -> NoReturn:
    """Writes out the files that cells left open, as the end of a script would."""
    for value in variables.of(shell).values():
        with contextlib.suppress(Exception):
            if issubclass(type(value), io.IOBase):
                value.flush()
    os._exit(0)
