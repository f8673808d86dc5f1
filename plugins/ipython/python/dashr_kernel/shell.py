"""IPython's shell, changed to suit a model. The template makes it, and every fork inherits it."""

# IPython's own methods are mostly unannotated.
# mypy: allow-untyped-calls

import ast
import asyncio
import base64
import hashlib
import inspect
import os
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Any

from ipykernel.zmqshell import ZMQDisplayPublisher, ZMQInteractiveShell
from IPython.core.compilerop import CachingCompiler
from IPython.core.error import UsageError
from IPython.core.formatters import DisplayFormatter
from IPython.core.profiledir import ProfileDir
from traitlets import Type
from traitlets.config import Config

from . import (
    cells,
    commands,
    displays,
    guard,
    packages,
    patches,
    reloading,
    sources,
    suspects,
    tracebacks,
)
from .results import as_text

CELL_PREFIX = "<cell "
_IMAGE_TYPES = ("image/png", "image/jpeg")
_MAX_IMAGES = 20
_MAX_VALUES = 20
_MAX_IMAGE_BYTES = 20 << 20


class Compiler(CachingCompiler):
    """Names a cell by its content, so that a restored function never shows another's lines."""

    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        digest = hashlib.sha256(transformed_code.encode(errors="replace")).hexdigest()
        return f"{CELL_PREFIX}{digest[:6]}>"


class Formatter(DisplayFormatter):
    """Also keeps, for the person, the forms of a value that the model has no use for."""

    def format(self, obj: Any, *arguments: Any, **options: Any) -> Any:
        bundle, metadata = super().format(obj, *arguments, **options)
        assert isinstance(self.parent, Shell)
        is_text = bundle and not any(kind in bundle for kind in _IMAGE_TYPES)
        if is_text and len(self.parent.values) < _MAX_VALUES:
            self.parent.values.extend(filter(None, [displays.of_value(obj, _text_of(bundle))]))
        return bundle, metadata


class Publisher(ZMQDisplayPublisher):
    """Prints what `display` is given, and keeps its images for the cell's reply."""

    def publish(self, data: Any, *_: Any, **__: Any) -> None:
        assert isinstance(self.shell, Shell)
        if text := self.shell.take_image_or_text(data):
            print(text)

    def clear_output(self, wait: bool = False) -> None:
        """What has been printed stays."""


class Shell(ZMQInteractiveShell):
    """Runs cells, and collects what follows their output."""

    display_pub_class = Type(Publisher)

    def __init__(self, **options: Any) -> None:
        self.clear_results()
        self.interrupted = False
        self.hides_value = False
        self._cell_builtins: dict[str, object] = {}
        super().__init__(**options)
        self._reloader = reloading.Reloader(self.user_ns, self._note)

    def clear_results(self) -> None:
        """Forgets what the last cell gave."""
        # Its value or its traceback.
        self.results: list[str] = []
        self.images: list[str] = []
        # What only the person is shown.
        self.values: list[dict[str, Any]] = []
        self.raised: dict[str, str] | None = None
        # What the model must know of the code that it ran, each once and in order.
        self.notes: dict[str, None] = {}
        # The argument of its `%restart`.
        self.restart: str | None = None

    def transform_cell(self, raw_cell: str) -> str:
        """Plain Python runs as it was typed. IPython would tokenize it, which is slow."""
        if self.input_transformers_post or not cells.is_python(raw_cell):
            return str(super().transform_cell(raw_cell))
        return raw_cell

    async def run_ast_nodes(
        self,
        nodelist: list[ast.stmt],
        cell_name: str,
        interactivity: str = "last_expr",
        compiler: Any = compile,
        result: Any = None,
    ) -> bool:
        """Runs a parsed cell, and says whether it raised."""
        if not nodelist:
            return False
        values: list[Any] = []
        # A magic can run a cell within a cell.
        outer = self._cell_builtins
        self._cell_builtins = {cells.VALUES: values, cells.BEFORE: partial(self._before, nodelist)}
        patches.set_builtins(self._cell_builtins)
        try:
            module = cells.rewrite(nodelist, hide_last_value=self.hides_value)
            with compiler.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT):
                code = compiler(module, cell_name, "exec")
            suspects.note_code(nodelist, code, self.user_ns)
            await self.run_user_code(code, values)
        except BaseException as error:
            result.error_in_exec = error
            self.showtraceback()
            return True
        finally:
            values.clear()
            self._reloader.after()
            self._cell_builtins = outer
            patches.set_builtins(outer)
        return False

    async def run_user_code(self, code: Any, values: list[Any]) -> None:
        """Everything beneath this frame may be interrupted."""
        running = eval(code, self.user_ns)
        if code.co_flags & inspect.CO_COROUTINE:
            await running
        value = None
        for each in values:
            value = await each if _was_left_unawaited(each) else each
        if text := as_text(value):
            self.results.append(text)
        elif value is not None:
            assert self.display_formatter is not None
            self.results.append(self.take_image_or_text(self.display_formatter.format(value)[0]))

    def _before(self, statements: list[ast.stmt], index: int) -> None:
        statement = statements[index]
        may_import = index == 0 or not isinstance(statement, ast.Assign | ast.Expr)
        if may_import and (old := ", ".join(packages.refresh())):
            self._note(
                f"{old} changed on disk, and the old code is still loaded. {reloading.RESTART}"
            )
        self._reloader.before(statement)

    def _note(self, text: str) -> None:
        self.notes[f"[{text}]"] = None

    def take_image_or_text(self, bundle: dict[str, Any]) -> str:
        """Keeps the image of a MIME bundle, or else returns its text."""
        image = next((bundle[kind] for kind in _IMAGE_TYPES if kind in bundle), None)
        if image is None:
            return _text_of(bundle)
        encoded = image if isinstance(image, str) else base64.b64encode(image).decode()
        if len(encoded) * 3 // 4 > _MAX_IMAGE_BYTES:
            return f"[an image over {_MAX_IMAGE_BYTES >> 20} MiB is left out; make it smaller]"
        if len(self.images) >= _MAX_IMAGES:
            return f"[an image is left out: a cell can show {_MAX_IMAGES}]"
        self.images.append("".join(encoded.split()))
        return ""

    def showtraceback(self, exc_tuple: Any = None, *_: Any, **__: Any) -> None:
        """Adds the current exception to the cell's result."""
        error = (exc_tuple or sys.exc_info())[1]
        if error is None:
            return
        if isinstance(error, UsageError):
            self.results.append(f"UsageError: {error}")
        else:
            self.results.append(tracebacks.describe(error, interrupted=self.interrupted))
        self.raised = displays.of_error(error, self.results[-1])

    def showsyntaxerror(self, *_: Any, **__: Any) -> None:
        self.showtraceback()

    def showindentationerror(self) -> None:
        self.showtraceback()

    def system(self, cmd: str) -> None:
        """Runs `!cmd`."""
        status = commands.run_script("bash", self.var_expand(cmd, depth=1))
        self.user_ns["_exit_code"] = self.user_ns_hidden["_exit_code"] = status
        if status:
            print(f"[{commands.describe(status)}]")

    def run_cell_magic(self, magic_name: str, line: str, cell: str) -> Any:
        """`%%script` feeds its shell through a pipe, where no rule would see the commands."""
        if magic_name == "script" and any(word.endswith("sh") for word in line.split()):
            guard.command(cell)
        return super().run_cell_magic(magic_name, line, cell)

    def ask_exit(self) -> None:
        """`exit()` ends the cell, and not the kernel."""
        raise SystemExit

    def payloadpage_page(self, strg: Any, *_: Any, **__: Any) -> None:
        """Prints what `name?` would page."""
        print(strg.get("text/plain", "") if isinstance(strg, dict) else strg)

    def init_display_formatter(self) -> None:
        self.display_formatter = Formatter(parent=self)
        self.configurables.append(self.display_formatter)  # type: ignore[arg-type]

    def init_environment(self) -> None:
        """ipykernel's would tell every program to use colour, and its backend for figures."""

    def init_user_ns(self) -> None:
        """`%reset` comes here too."""
        super().init_user_ns()
        self.user_ns["asyncio"] = self.user_ns_hidden["asyncio"] = asyncio

    def restart_magic(self, line: str) -> None:
        """`%restart [ENVIRONMENT]` starts a new kernel with the same variables, once this cell ends.

        ENVIRONMENT is the folder of a Python environment for it to run in, or `own`.
        """
        place = line.strip().strip("'\"")
        self.restart = place if place in ("", "own") else os.path.abspath(os.path.expanduser(place))


def create(scratch: Path) -> Shell:
    """The one shell of this process."""
    config = Config()
    config.HistoryManager.enabled = False
    config.HistoryManager.hist_file = ":memory:"
    config.InteractiveShell.cache_size = 0
    config.Completer.use_jedi = False
    # A value that is wider than this takes a line for each item.
    config.PlainTextFormatter.max_width = 400
    config.InteractiveShell.colors = "nocolor"
    # Otherwise a line that is only `ls` or `cd`, say, would run a command.
    config.InteractiveShell.automagic = False
    folder = scratch / "ipython"
    folder.mkdir(exist_ok=True)
    shell: Shell = Shell.instance(
        config=config,
        ipython_dir=str(folder),
        profile_dir=ProfileDir.create_profile_dir(str(folder)),
        compiler_class=Compiler,
    )
    patches.adapt_shell(shell)
    assert shell.display_formatter is not None
    shell.display_formatter.active_types = ["text/plain", "text/markdown", *_IMAGE_TYPES]
    shell.register_magic_function(packages.pip, "line", "pip")
    shell.register_magic_function(shell.restart_magic, "line", "restart")
    for interpreter in ("bash", "sh"):
        shell.register_magic_function(_script_magic(shell, interpreter), "cell", interpreter)
    warnings.filterwarnings("always", "coroutine .* was never awaited", RuntimeWarning)
    warnings.filterwarnings("ignore", module=cells.TRIAL)
    return shell


def hand_over(matplotlib_folder: Path | None) -> None:
    """Readies the interpreter for cells, once all that we need has been imported."""
    # Last on the path, so that a file of the workspace cannot shadow a module of ours.
    sys.path.append("")
    packages.standard_path[:] = sys.path
    sys.argv = [""]
    sys.dont_write_bytecode = True
    sources.forget_loaded()
    patches.replace_system(commands.system)
    patches.format_warnings_with(_format_warning)
    patches.allow_nested_loops()
    patches.fork_process_pools()
    variables = {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    if matplotlib_folder and "MPLCONFIGDIR" not in os.environ:
        variables["MPLCONFIGDIR"] = str(matplotlib_folder)
    patches.import_matplotlib_with(variables)


def _text_of(bundle: dict[str, Any]) -> str:
    return str(bundle.get("text/markdown") or bundle.get("text/plain", ""))


def _format_warning(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, line: Any = None
) -> str:
    """One line, with no advice on tracemalloc and no place in the kernel's own code."""
    place = "" if tracebacks.is_ours(filename) else f"{filename}:{lineno}: "
    return f"{place}{category.__name__}: {message}\n"


def _script_magic(shell: Shell, interpreter: str) -> Any:
    with_options = partial(shell.run_cell_magic, "script")

    def magic(line: str, cell: str) -> None:
        """Runs the cell as a shell script."""
        if line.strip():
            with_options(f"{interpreter} {line}", cell)
        elif status := commands.run_script(interpreter, cell):
            raise commands.CommandError(commands.describe(status))

    return magic


def _was_left_unawaited(value: object) -> bool:
    """A call or a `gather`, but not a task, which is meant to run on."""
    if inspect.iscoroutine(value):
        return inspect.getcoroutinestate(value) == inspect.CORO_CREATED
    return asyncio.isfuture(value) and type(value).__name__ == "_GatheringFuture"
