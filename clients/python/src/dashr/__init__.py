"""Run the DASHR agent from Python, on your own variables."""

from typing import Unpack

from ._results import CellError, Error, Event, Result, TaskError, Usage
from ._session import Options, Session

__all__ = [
    "CellError",
    "Error",
    "Event",
    "Options",
    "Result",
    "Session",
    "TaskError",
    "Usage",
    "arun",
    "run",
]


def run(prompt: str, *, timeout: float | None = None, **options: Unpack[Options]) -> Result:
    """Does one task in a session of its own. It raises `TaskError` unless that completes."""
    with Session(**options) as session:
        return session.ask(prompt, timeout=timeout)


async def arun(prompt: str, *, timeout: float | None = None, **options: Unpack[Options]) -> Result:
    """`run`, for asyncio. Cancelling it stops the agent."""
    async with Session(**options) as session:
        return await session.aask(prompt, timeout=timeout)
