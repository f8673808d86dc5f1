"""Tools as async functions. They are builtins, so a cell can shadow one but not lose it."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from . import batches, patches
from .link import Link
from .results import ToolCallError

Function = Callable[..., Awaitable[Any]]

_functions: dict[str, Function] = {}
_by_tool: dict[str, Function] = {}


class _Source(str):
    """Text that a signature shows without quotes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def define(descriptions: list[dict[str, Any]]) -> None:
    """Replaces the set of functions."""
    patches.remove_builtins(_functions)
    _functions.clear()
    _by_tool.clear()
    for each in descriptions:
        _functions[each["name"]] = _by_tool[each["tool"]] = _make(each)


def install() -> None:
    """Puts every function in place, whatever earlier cells did."""
    patches.set_builtins({**_functions, "ToolCallError": ToolCallError})


def of_tool(tool: str) -> Function | None:
    """A tool's function, if this kernel has it."""
    return _by_tool.get(tool)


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
    order, batched_by = list(keys.values()), description["batchedBy"]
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
        if batched_by in arguments:
            return await batches.call(name, tool, arguments, batched_by)
        return await Link.current.call(name, tool, arguments)

    function.__name__ = function.__qualname__ = name
    function.__module__ = "builtins"
    function.__doc__ = description["doc"]
    function.__annotations__ = {}
    vars(function).update(__dashr_function__=name, __signature__=_signature(description))
    return function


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
