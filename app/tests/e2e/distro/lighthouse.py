"""A Python plugin with one of everything."""

import enum
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dashr_plugin import Call, Plugin, ToolError


class Colour(enum.Enum):
    RED = "red"
    WHITE = "white"


@dataclass
class Flash:
    colour: Colour
    seconds: float = 1


@dataclass
class Config:
    keeper: str


plugin = Plugin(Config, version="2.0.0")
plugin.prompt(lambda: f"The keeper is {plugin.config.keeper}.")


@plugin.tool
def pattern(flashes: list[Flash], repeat: int | None = None) -> list[Flash]:
    """Doubles each flash."""
    print("noise on stdout")
    return [Flash(it.colour, it.seconds * 2) for it in flashes] * (repeat or 1)


@plugin.tool
async def shout(command: str, call: Call) -> str:
    """Runs a command through `bash`."""
    return str(await call.tool("bash", command=command)).upper()


@plugin.tool
def act(how: str, path: Path = Path()) -> int:
    """Misbehaves."""
    if how == "crash":
        os._exit(9)
    if how == "raise":
        raise KeyError("lamp")
    if how == "hang":
        time.sleep(600)
    if how == "write":
        path.write_text("lit")
    return os.getpid()


@plugin.wrap("bash")
def guard(call: Call) -> None:
    if "wreck" in call.arguments["command"]:
        raise ToolError("not on my watch", "DENIED")


@plugin.wrap("read")
async def censor(call: Call) -> Any:
    if call.arguments["file_path"] == "loop":
        return await call.tool("read", file_path="loop")
    return str(await call.proceed()).replace("treasure", "ballast")


@plugin.command
def log_book(entry: str) -> str:
    """Notes something."""
    return f"{plugin.config.keeper} noted: {entry}"
