"""Tools as async functions. They are builtins, so a cell can shadow one but not lose it."""

import asyncio
import builtins
import inspect
import itertools
from collections.abc import Awaitable, Callable
from typing import Any

from .link import Link
from .results import Results, ToolCallError

Function = Callable[..., Awaitable[Any]]

# A batch of more characters than this is sent in pieces, a few at a time.
_PIECE_SIZE = 1 << 20
_PIECES_AT_ONCE = 4

_functions: dict[str, Function] = {}


class _Source(str):
    """Text that a signature shows without quotes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def define(descriptions: list[dict[str, Any]]) -> None:
    """Replaces the set of functions."""
    for name in _functions:
        vars(builtins).pop(name, None)
    _functions.clear()
    _functions.update((each["name"], _make(each)) for each in descriptions)


def install() -> None:
    """Puts every function in place, whatever earlier cells did."""
    vars(builtins).update(_functions, ToolCallError=ToolCallError)


def name_of(value: object) -> str | None:
    """The name of a tool's function, or nothing for any other value."""
    return getattr(value, "__dashr_function__", None) if inspect.isfunction(value) else None


def named(name: str) -> Function:
    """A function for a snapshot to refer to. The tool itself may be defined later."""

    async def forward(*args: Any, **kwargs: Any) -> Any:
        if name not in _functions:
            raise ToolCallError(name, "UNAVAILABLE", "this function no longer exists")
        return await _functions[name](*args, **kwargs)

    vars(forward)["__dashr_function__"] = name
    return _functions.get(name, forward)


def _make(description: dict[str, Any]) -> Function:
    name, tool, parameters = description["name"], description["tool"], description["parameters"]
    keys = {parameter["name"]: parameter["key"] for parameter in parameters}
    order, batched_by = list(keys.values()), description.get("batchedBy")
    first_takes_a_dict = bool(parameters) and parameters[0]["takesDict"]

    def is_all_arguments(value: object) -> bool:
        if not isinstance(value, dict):
            return False
        return not first_takes_a_dict or (bool(value) and all(key in order for key in value))

    async def function(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and is_all_arguments(args[0]):
            arguments = dict(args[0])
        elif len(args) > len(order):
            message = f"too many arguments; call it as {name}({', '.join(keys)})"
            raise ToolCallError(name, "INVALID_ARGS", message)
        else:
            arguments = dict(zip(order, args, strict=False))
        for keyword, value in kwargs.items():
            key = keys.get(keyword, keyword)
            if key in arguments:
                raise ToolCallError(name, "INVALID_ARGS", f"`{keyword}` is given twice")
            arguments[key] = value
        if isinstance(arguments.get(batched_by), list):
            return await _call_in_pieces(name, tool, arguments, batched_by)
        return await Link.current.call(name, tool, arguments)

    function.__name__ = function.__qualname__ = name
    function.__module__ = "builtins"
    function.__doc__ = description["doc"]
    function.__annotations__ = {}
    vars(function).update(__dashr_function__=name, __signature__=_signature(description))
    return function


async def _call_in_pieces(name: str, tool: str, arguments: dict[str, Any], key: Any) -> Any:
    """Calls a tool that maps a list to a list. A failure cancels the pieces that are left."""
    pieces: list[list[object]] = [[]]
    size = 0
    for item in arguments[key]:
        if size >= _PIECE_SIZE:
            pieces.append([])
            size = 0
        pieces[-1].append(item)
        size += len(str(item))
    if len(pieces) == 1:
        return await Link.current.call(name, tool, arguments)
    room = asyncio.Semaphore(_PIECES_AT_ONCE)

    async def call(piece: list[object], start: int) -> Any:
        async with room:
            try:
                return await Link.current.call(name, tool, arguments | {key: piece})
            except ToolCallError as error:
                where = f"in the part of the list that starts at index {start}"
                raise ToolCallError(name, error.code, f"{where}: {error.message}") from None

    starts = itertools.accumulate(map(len, pieces), initial=0)
    calls = [asyncio.ensure_future(call(*each)) for each in zip(pieces, starts, strict=False)]
    try:
        return Results(value for values in await asyncio.gather(*calls) for value in values)
    finally:
        for each in calls:
            each.cancel()


def _signature(description: dict[str, Any]) -> inspect.Signature:
    parameters = [
        inspect.Parameter(
            each["name"],
            inspect.Parameter.POSITIONAL_OR_KEYWORD,
            default=_Source(each["default"]) if each["default"] else inspect.Parameter.empty,
            annotation=_Source(each["annotation"]),
        )
        for each in description["parameters"]
    ]
    # A schema may put a required argument after an optional one, which a `def` could not.
    return inspect.Signature(
        parameters,
        return_annotation=_Source(description["returns"]),
        __validate_parameters__=False,
    )
