"""Calls of a tool that maps a list to a list, such as `llm_query`.

A long list is sent in parts, so that the launcher never holds it whole.
"""

import asyncio
import itertools
import os
from collections.abc import Iterable, Mapping
from typing import Any

from .link import Link
from .results import Results, ToolCallError

_PART_CHARACTERS = 1 << 20
_PART_ITEMS = 500
_PARTS_AT_ONCE = 4
# The only key of an item that stands for a failure.
_FAILURE = "toolCallError"


async def call(function: str, tool: str, arguments: dict[str, Any], key: str) -> Any:
    """Raises the first failure of any part, once all have ended."""
    items = arguments[key]
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        return _or_error(function, await Link.current.call(function, tool, arguments))
    parts = _split(items)
    starts = list(itertools.accumulate(map(len, parts), initial=0))
    whole = {"list": os.urandom(8).hex(), "total": starts[-1]}
    room = asyncio.Semaphore(_PARTS_AT_ONCE)

    async def send(part: list[object], start: int) -> Any:
        async with room:
            place = whole | {"start": start}
            return await Link.current.call(function, tool, arguments | {key: part}, place)

    outcomes = await asyncio.gather(*map(send, parts, starts), return_exceptions=True)
    values = Results()
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
        values.extend(_or_error(function, value) for value in outcome)
    return values


def _split(items: Iterable[object]) -> list[list[object]]:
    parts: list[list[object]] = [[]]
    size = 0
    for item in items:
        if size >= _PART_CHARACTERS or len(parts[-1]) >= _PART_ITEMS:
            parts.append([])
            size = 0
        parts[-1].append(item)
        size += len(str(item))
    return parts


def _or_error(function: str, value: Any) -> Any:
    if isinstance(value, dict) and value.keys() == {_FAILURE}:
        return ToolCallError(function, value[_FAILURE]["code"], value[_FAILURE]["message"])
    return value
