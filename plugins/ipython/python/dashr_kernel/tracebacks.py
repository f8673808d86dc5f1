"""Plain tracebacks, with none of the kernel's own frames and with a remedy where one is known."""

import asyncio
import itertools
import os
import re
import traceback

import ipykernel
import IPython

from . import commands, missing, results

_OURS = tuple(
    os.path.dirname(str(file)) + os.sep for file in (__file__, IPython.__file__, ipykernel.__file__)
)
_ASYNCIO = os.path.dirname(asyncio.__file__) + os.sep


def describe(error: BaseException, *, interrupted: bool = False) -> str:
    """What the model is shown of an exception."""
    if isinstance(error, commands.CommandError):
        return f"[{error}]"
    if interrupted and isinstance(error, asyncio.CancelledError):
        error = KeyboardInterrupt().with_traceback(_deepest(error).__traceback__)
    report = traceback.TracebackException.from_exception(error)
    _hide_our_frames(report)
    return "".join([*report.format(), _remedy(error)]).rstrip("\n")


def is_ours(filename: str) -> bool:
    """Whether a file is of the machinery that runs cells."""
    return filename.startswith((*_OURS, _ASYNCIO, "<frozen importlib"))


def _deepest(error: BaseException) -> BaseException:
    """A cancelled `gather` has the cancellation of its child as its context."""
    context = error.__context__
    return context if isinstance(context, asyncio.CancelledError) else error


def _hide_our_frames(report: traceback.TracebackException) -> None:
    pending = [report]
    while pending:
        each = pending.pop()
        # What lies beneath a shell command is only our wait for it.
        frames = itertools.takewhile(lambda frame: frame.filename != commands.__file__, each.stack)
        each.stack[:] = [frame for frame in frames if not is_ours(frame.filename)]
        linked = (each.__cause__, each.__context__, *(each.exceptions or ()))
        pending.extend(filter(None, linked))


def _remedy(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError):
        return missing.remedy(error.name) if error.name else ""
    if type(error) is RuntimeError and re.search(
        "running event loop|[Aa]lready running", str(error)
    ):
        return "A cell runs in an event loop: `await` the async form, or use `asyncio.to_thread`."
    if isinstance(error, AttributeError) and isinstance(error.obj, results.Result):
        return results.describe_keys(error.obj)
    if isinstance(error, SyntaxError) and error.msg == "incomplete input":
        # Small models leave a quote unescaped, and the server then closes the JSON string there.
        return "The cell stops short. If a `\"` in it ended the JSON string, use `'` instead."
    if type(error) in (TypeError, AttributeError) and "'coroutine'" in str(error):
        return "An `await` is missing: write `(await f(...))[key]`, or assign `await f(...)` first."
    return ""
