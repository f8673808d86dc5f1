"""What a task gives, and how it fails."""

from dataclasses import dataclass
from typing import Any

Event = dict[str, Any]
"""One line of `dashr run --json`, or a piece of something that is still going on."""


@dataclass(frozen=True)
class Usage:
    """Tokens, in four counts that do not overlap."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0


@dataclass(frozen=True)
class Result:
    """How a task ended. The usage and the cost are this task's, with those of its children."""

    text: str
    value: Any
    """The answer, parsed, if there was a schema."""
    usage: Usage
    cost: float | None
    """In dollars, if the price of every model is known."""
    status: str
    session: str


class Error(Exception):
    """DASHR could not do what was asked. The message names the cause."""


class CellError(Error):
    """A cell of the caller's own has raised. The message has the traceback."""


class TaskError(Error):
    """A task failed, reached a limit or was interrupted. `result` says how far it came."""

    def __init__(self, message: str, result: Result) -> None:
        super().__init__(message, result)
        self.result = result

    def __str__(self) -> str:
        return str(self.args[0])


def usage_between(before: Event, after: Event) -> tuple[Usage, float | None]:
    """The tokens and dollars by which one running total exceeds another."""
    keys = ("input", "cacheRead", "cacheWrite", "output")
    if any(after.get(key, 0) < before.get(key, 0) for key in keys):
        before = {}  # The session has been started again, and counts afresh.
    usage = Usage(*(after.get(key, 0) - before.get(key, 0) for key in keys))
    cost = after.get("cost")
    return usage, None if cost is None else round(cost - (before.get("cost") or 0), 12)
