# /// script
# dependencies = []
# ///
"""Greets people by name."""

from dataclasses import dataclass
from typing import Annotated, TypedDict

from dashr_plugin import Plugin, ToolError


@dataclass
class Config:
    greeting: Annotated[str, "The word that comes before the name."] = "Hello"


class Greeting(TypedDict):
    message: str


plugin = Plugin(Config, version="0.1.0")
plugin.prompt("When asked to greet someone, use the greeting tool.")


@plugin.tool
def greet(name: Annotated[str, "Whom to greet."]) -> Greeting:
    """Greets someone by name."""
    if not name.strip():
        raise ToolError("the name is empty; say whom to greet", "INVALID_ARGS")
    return {"message": f"{plugin.config.greeting}, {name}!"}
