"""Every change that the kernel makes to CPython and IPython, and every use of their private parts.

A new version of either can break what is here and little else. This module imports nothing of ours
and no library, so it can run before them.
"""

# Private names have no type stubs, and assigning to a module's function is the point.
# mypy: disable-error-code="attr-defined,assignment,method-assign,misc"
# mypy: allow-untyped-calls

import asyncio
import atexit
import builtins
import contextlib
import functools
import io
import os
import sys
import threading
import types
import warnings
from collections.abc import Awaitable, Callable, Iterator, Mapping
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader
from typing import Any

# How often the kernel's loop gets a turn while a library's own loop runs.
_TURN_SECONDS = 0.005

stock_import = builtins.__import__
stock_get_code = SourceFileLoader.get_code
_kernel_loops: list[asyncio.AbstractEventLoop] = []


# Imports


def import_ipykernel_without_debugpy() -> None:
    """The debugger is never used, and would double the time to start."""
    sys.modules["debugpy"] = sys.modules["debugpy.server"] = None
    try:
        import ipykernel.debugger  # noqa: F401
    finally:
        del sys.modules["debugpy"], sys.modules["debugpy.server"]


def load_modules_with(
    get_code: Callable[[SourceFileLoader, str], types.CodeType | None],
    note_native: Callable[[str, str], None],
) -> None:
    """Every way to import a file ends in these two loaders, an editable install's finder too."""
    create_module = ExtensionFileLoader.create_module

    def create(loader: ExtensionFileLoader, spec: ModuleSpec) -> types.ModuleType:
        note_native(spec.name, loader.path)
        return create_module(loader, spec)

    SourceFileLoader.get_code = get_code
    ExtensionFileLoader.create_module = create


def import_with(function: Callable[..., types.ModuleType]) -> None:
    """A finder is not asked for a module that is loaded, so it cannot tell importers apart."""
    builtins.__import__ = function


def prefer_editable_installs() -> None:
    """Their finders come after the import path, on which the kernel may have the same name."""
    sys.meta_path.sort(key=lambda finder: finder is PathFinder)


def import_matplotlib_with(variables: Mapping[str, str]) -> None:
    """Sets variables only while matplotlib reads them, so that no program inherits them."""
    inherited = {name: os.environ.get(name) for name in variables}

    def execute(stock: Callable[[types.ModuleType], None], module: types.ModuleType) -> None:
        # What a cell has set is its own choice.
        ours = [name for name, value in inherited.items() if os.environ.get(name) == value]
        os.environ.update({name: variables[name] for name in ours})
        try:
            stock(module)
            # It finds this folder once, but only when it is first needed.
            getattr(module, "get_cachedir", str)()
        finally:
            for name in ours:
                del os.environ[name]
            os.environ.update({name: value for name in ours if (value := inherited[name])})

    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "matplotlib" else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader.exec_module = functools.partial(execute, spec.loader.exec_module)
        return spec

    add_finder(find_spec)


def add_finder(find_spec: Callable[..., ModuleSpec | None]) -> None:
    """Lets a function find modules before Python does."""
    sys.meta_path.insert(0, types.SimpleNamespace(find_spec=find_spec))


# The interpreter


def base_executable() -> str:
    """The interpreter that this environment was made from."""
    return os.path.realpath(str(sys._base_executable))


def set_executable(python: str) -> None:
    """Tools that install into `sys.executable` must change neither the user's nor the shared one."""
    sys.executable = python


def set_builtins(values: Mapping[str, object]) -> None:
    """A builtin outlasts `%reset` and `del`, is in no snapshot, and can still be shadowed."""
    vars(builtins).update(values)


def remove_builtins(names: Mapping[str, object]) -> None:
    """Undoes `set_builtins`."""
    for name in names:
        vars(builtins).pop(name, None)


def replace_system(system: Callable[[str], int]) -> None:
    """C's `system` ignores an interrupt."""
    os.system = system


def format_warnings_with(format_warning: Callable[..., str]) -> None:
    """Python's own format points into the kernel's code."""
    warnings.formatwarning = format_warning


def fork_process_pools() -> None:
    """Only a fork has a cell's functions, and from Python 3.14 it is not the default.

    `set_start_method` would keep a cell from calling it in turn.
    """
    if sys.version_info >= (3, 14) and sys.platform == "linux":
        from multiprocessing import context

        context._default_context._default_context = context._concrete_contexts["fork"]


# Event loops


def allow_nested_loops() -> None:
    """A cell runs in the kernel's loop, where `asyncio.run` and its kin would refuse to."""
    loop_class, runner = asyncio.BaseEventLoop, asyncio.Runner
    run_until_complete = loop_class.run_until_complete

    def run_nested(loop: asyncio.BaseEventLoop, work: Awaitable[Any]) -> Any:
        if not (outer := _blocked_loop()):
            return run_until_complete(loop, work)
        if loop is outer:
            task = asyncio.ensure_future(work, loop=loop)
            while not task.done():
                _take_turn(loop)
            return task.result()

        def keep_turning() -> None:
            """Tool calls are answered on the kernel's loop."""
            nonlocal timer
            timer = loop.call_later(_TURN_SECONDS, keep_turning)
            outer.call_soon(int)
            _take_turn(outer)

        timer = loop.call_later(_TURN_SECONDS, keep_turning)
        try:
            return run_until_complete(loop, work)
        finally:
            timer.cancel()

    outside = _outside_the_kernels_loop()
    asyncio.run = asyncio.runners.run = outside(asyncio.run)
    runner.run, runner.close = outside(runner.run), outside(runner.close)
    loop_class.run_until_complete = outside(run_nested)
    loop_class.run_forever = outside(loop_class.run_forever)
    os.register_at_fork(after_in_child=_kernel_loops.clear)


def set_kernel_loop(loop: asyncio.AbstractEventLoop) -> None:
    """Names the one loop that others may nest in. A project's own loops keep Python's rules."""
    _kernel_loops[:] = [loop]


def _blocked_loop() -> asyncio.AbstractEventLoop | None:
    """The kernel's loop, if it is further down this thread's stack."""
    return next((it for it in _kernel_loops if it._thread_id == threading.get_ident()), None)


@contextlib.contextmanager
def _outside_the_kernels_loop() -> Iterator[None]:
    loop = _blocked_loop()
    if loop is None or loop is not asyncio._get_running_loop():
        yield
        return
    task, owed = asyncio.current_task(), len(loop._ready)
    if task:
        asyncio.tasks._leave_task(loop, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
        asyncio.set_event_loop(loop)
        if task:
            asyncio.tasks._enter_task(loop, task)
        # The turn that we interrupted has counted its callbacks, and our turns have taken them.
        for _ in range(owed):
            loop.call_soon(int)


def _take_turn(loop: asyncio.AbstractEventLoop) -> None:
    running = asyncio._get_running_loop()
    asyncio._set_running_loop(loop)
    try:
        loop._run_once()
    finally:
        asyncio._set_running_loop(running)


# Live forks


def forget_parent(shell: Any) -> None:
    """Drops what a child agent's kernel must not share with its parent's."""
    atexit._clear()
    asyncio._set_running_loop(None)
    # The thread on which `%%script` runs its programs is gone.
    if scripts := shell.magics_manager.registry.get("ScriptMagics"):
        scripts.event_loop = None


def reseed_numpy() -> None:
    """Python reseeds its own generator in a fork, and NumPy does not."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


def renew_lock(buffer: io.BufferedWriter) -> None:
    """A thread that a fork lacks may hold it. The stream itself stays, as log handlers have it."""
    io.BufferedWriter.__init__(buffer, buffer.raw)


# IPython


def adapt_shell(shell: Any) -> None:
    """What neither a setting nor a subclass can change."""
    from IPython.core.inputtransformer2 import leading_indent

    def dedent_if_indented(lines: list[str]) -> list[str]:
        """Dedenting also empties each line of only spaces, in a string or a `%%writefile` too."""
        is_indented = lines and lines[0].startswith((" ", "\t"))
        return list(leading_indent(lines)) if is_indented else lines

    cleanups = shell.input_transformers_cleanup
    cleanups[cleanups.index(leading_indent)] = dedent_if_indented
    # By this key, tqdm and others would take the kernel for a notebook that can show widgets.
    shell.config.pop("IPKernelApp", None)
