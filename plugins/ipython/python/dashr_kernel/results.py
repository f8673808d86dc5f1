"""What a tool gives to a cell: plain data that prints its long text as text, or an error."""

from reprlib import recursive_repr
from typing import Any

from . import views


class ToolCallError(Exception):
    """A tool call failed. `tool` names the function, and `code` the kind of failure."""

    __module__ = "builtins"

    def __init__(self, tool: str, code: str, message: str) -> None:
        super().__init__(tool, code, message)
        self.tool = tool
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.tool} failed with {self.code}: {self.message}"


class Result(dict[str, Any]):
    """A dict that prints in its tool's view, or else does not escape text of several lines."""

    # Only the outermost dict of a value has one.
    __slots__ = ("tool",)
    tool: str

    @recursive_repr("{...}")
    def __repr__(self) -> str:
        if text := views.show(getattr(self, "tool", ""), self):
            return text
        return "{" + ", ".join(f"{key!r}: {_show(value)}" for key, value in self.items()) + "}"

    def __missing__(self, key: object) -> Any:
        error = KeyError(key)
        error.add_note(describe_keys(self))
        raise error

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy or a pickle is a plain dict, which loads where this package is absent.
        return dict, (), None, None, iter(self.items())


class Results(list[Any]):
    """A list whose `repr` does not escape text of several lines."""

    __slots__ = ()

    @recursive_repr("[...]")
    def __repr__(self) -> str:
        return "[" + ", ".join(map(_show, self)) + "]"

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)


def describe_keys(result: Result) -> str:
    """A result need not show its keys as it prints."""
    return f"This result is a dict with the keys {', '.join(map(str, list(result)[:20]))}."


def as_text(value: object) -> str | None:
    """A cell's value, if it is text of several lines or what tools gave, without any indent."""
    if isinstance(value, Result) or (isinstance(value, str) and "\n" in value):
        return str(value)
    items = value if type(value) is list or type(value) is tuple else ()
    if items and all(type(it) is Result and hasattr(it, "tool") for it in items):
        return "\n".join(f"[{index}]\n{result}" for index, result in enumerate(items))
    return None


def _show(value: object) -> str:
    if isinstance(value, str) and "\n" in value:
        return f'"""\\\n{value}"""'
    return repr(Results(value) if type(value) is list else value)
