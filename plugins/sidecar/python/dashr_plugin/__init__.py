"""What a DASHR plugin in Python is written with. It needs only the standard library."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar, get_type_hints

from . import schema

__all__ = ["Call", "Plugin", "ToolError"]

C = TypeVar("C")
F = TypeVar("F", bound=Callable[..., Any])


class ToolError(Exception):
    """A failure with one of DASHR's codes, such as `INVALID_ARGS`, `NOT_FOUND` or `DENIED`."""

    def __init__(self, message: str, code: str = "FAILED") -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Call:
    """One call of a tool. A tool is given it in a parameter of this type."""

    name: str
    arguments: dict[str, Any]
    agent: str
    """The id of the agent that it is made for."""
    cwd: Path
    """What relative paths start from."""
    _ask: Callable[[str, Any], Awaitable[Any]] = field(repr=False)

    async def tool(self, name: str, /, **arguments: Any) -> Any:
        """Calls another tool, through the same policy and log as any call."""
        return await self._ask("call", {"name": name, "arguments": arguments})

    async def proceed(self) -> Any:
        """In a wrapper, runs the call and returns its value."""
        return await self._ask("proceed", None)


class Tool:
    """A function, with what its signature says."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.name = function.__name__
        self.description = inspect.getdoc(function) or ""
        if not self.description:
            raise TypeError(f"the tool `{self.name}` needs a docstring, which the model reads")
        hints = get_type_hints(function, include_extras=True)
        self.returns = hints.get("return", Any)
        self.fields: dict[str, schema.Field] = {}
        self.call_parameter: str | None = None
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"`{parameter}` of the tool `{self.name}` cannot be passed by name")
            if name not in hints:
                raise TypeError(f"`{name}` of the tool `{self.name}` needs a type annotation")
            if hints[name] is Call:
                self.call_parameter = name
            elif parameter.default is parameter.empty:
                self.fields[name] = schema.Field(hints[name], is_required=True)
            else:
                self.fields[name] = schema.Field(hints[name], False, parameter.default)


class Plugin(Generic[C]):
    """Make one in `plugin.py`. `config` is a dataclass, whose fields are the keys of its row."""

    def __init__(self, config: type[C] | None = None, *, version: str = "0.0.0") -> None:
        self.version = version
        self.config_type = config
        self.tools: dict[str, Tool] = {}
        self.commands: dict[str, Callable[[str], Any]] = {}
        self.wrappers: list[tuple[tuple[str, ...], Callable[[Call], Any]]] = []
        self.sections: list[str | Callable[[], str]] = []
        self.starters: list[Callable[[], Any]] = []
        self._config: C | None = None

    @property
    def config(self) -> C:
        """The config of its row, once it has started."""
        if self._config is None:
            raise RuntimeError(
                "the config is not known yet; read it in a function, and in a test call "
                "`plugin.configure()` first"
            )
        return self._config

    def configure(self, /, **values: Any) -> None:
        """Sets the config, as a row does."""
        if self.config_type is not None:
            self._config = schema.load(self.config_type, values)
        elif values:
            raise TypeError(f"it has no config key `{min(values)}`")

    def tool(self, function: F) -> F:
        """Offers a typed function with a docstring, plain or async, as a tool."""
        if function.__name__ in self.tools:
            raise TypeError(f"there are two tools named `{function.__name__}`; rename one")
        self.tools[function.__name__] = Tool(function)
        return function

    def prompt(self, text: str | Callable[[], str]) -> None:
        """Adds to the system prompt. A function is called once, when the config is known."""
        self.sections.append(text)

    def command(self, function: F) -> F:
        """Offers a slash command. It takes what the person typed, and returns what they see."""
        self.commands[function.__name__.replace("_", "-")] = function
        return function

    def wrap(self, *tools: str) -> Callable[[F], F]:
        """Runs a function around each call of these tools, or of all if none is named.

        It takes the `Call`, and raises `ToolError` to deny it. What it returns is the call's
        value. If that is None, the call goes ahead unchanged.
        """
        if not all(isinstance(tool, str) for tool in tools):
            raise TypeError('write `@plugin.wrap("bash")`, or `@plugin.wrap()` for every tool')

        def register(function: F) -> F:
            self.wrappers.append((tools, function))
            return function

        return register

    def start(self, function: F) -> F:
        """Runs a function each time that the plugin's process starts, once the config is known."""
        self.starters.append(function)
        return function
