"""One plugin behind JSON Lines on stdio. `src/link.rs` has the protocol."""

import asyncio
import contextlib
import importlib
import inspect
import itertools
import json
import os
import site
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from dashr_plugin import Call, Plugin, ToolError, schema

Message = dict[str, Any]

MAX_LINE_BYTES = 1 << 30
MAX_THREADS = 64


class Server:
    def __init__(self, source: Path) -> None:
        self.source = source
        # Whatever a plugin or its children read or print must stay out of the protocol.
        self.input, self.output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self.plugin: Plugin[Any] = Plugin()
        self.threads = ThreadPoolExecutor(MAX_THREADS)
        self.running: dict[int, asyncio.Task[None]] = {}
        self.asked: dict[int, asyncio.Future[Message]] = {}
        self.numbers = itertools.count()

    async def serve(self) -> None:
        reader = asyncio.StreamReader(MAX_LINE_BYTES)
        protocol = partial(asyncio.StreamReaderProtocol, reader)
        await asyncio.get_running_loop().connect_read_pipe(protocol, self.input)
        while line := await reader.readline():
            message = json.loads(line)
            if "answer" not in message:
                self.running[message["id"]] = asyncio.create_task(self.answer(message))
            elif (future := self.asked.get(message["answer"])) and not future.done():
                future.set_result(message)

    def send(self, message: Message) -> None:
        text = json.dumps(message, ensure_ascii=False, allow_nan=False)
        self.output.write(text.encode(errors="replace") + b"\n")
        self.output.flush()

    async def answer(self, request: Message) -> None:
        number = request["id"]
        try:
            method = getattr(self, f"on_{request['method']}")
            self.send({"id": number, "result": await method(request["params"], number)})
        except (Exception, SystemExit) as error:
            code = error.code if isinstance(error, ToolError) else "FAILED"
            self.send({"id": number, "error": {"code": str(code), "message": self.explain(error)}})
        finally:
            del self.running[number]

    def explain(self, error: BaseException) -> str:
        """With the last line of the plugin's own that it passed through."""
        if isinstance(error, ToolError):
            return str(error)
        frames = traceback.extract_tb(error.__traceback__)
        own = [it for it in frames if Path(it.filename).is_relative_to(self.source)]
        place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        return f"{type(error).__name__}: {error}{place}"

    async def ask(self, within: int, method: str, params: Any) -> Any:
        number = next(self.numbers)
        self.asked[number] = asyncio.get_running_loop().create_future()
        try:
            ask = {"ask": number, "within": within, "method": method}
            self.send(ask | {"params": schema.plain(params)})
            answer = await self.asked[number]
        finally:
            del self.asked[number]
        if "error" in answer:
            raise ToolError(answer["error"]["message"], answer["error"]["code"])
        return answer["result"]

    async def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if inspect.iscoroutinefunction(function):
            return await function(*args, **kwargs)
        work = asyncio.wrap_future(self.threads.submit(function, *args, **kwargs))
        try:
            value = await asyncio.shield(work)
        except asyncio.CancelledError:
            # A thread cannot be stopped. If it goes on for long, the launcher ends the process.
            await asyncio.wait([work])
            raise
        return await value if inspect.isawaitable(value) else value

    def load(self) -> str:
        """Imports the plugin, and returns its docstring."""
        module = importlib.import_module("plugin")
        found = [it for it in vars(module).values() if isinstance(it, Plugin)]
        if not found:
            raise ToolError("plugin.py makes no `Plugin`; write `plugin = Plugin()`", "CONFIG")
        self.plugin = found[0]
        return inspect.getdoc(module) or ""

    def tools(self) -> list[Message]:
        return [
            {
                "name": tool.name,
                "description": tool.description,
                "parameters": schema.of_fields(tool.fields),
                "returns": schema.of(tool.returns),
            }
            for tool in self.plugin.tools.values()
        ]

    def wrapped(self) -> list[str]:
        return sorted({it for tools, _ in self.plugin.wrappers for it in tools or ["*"]})

    async def on_probe(self, _params: None, _number: int) -> Message:
        description = self.load().partition("\n\n")[0]
        config = self.plugin.config_type
        return {
            "description": description,
            "version": str(self.plugin.version),
            "schema": schema.of(config) if config else schema.of_fields({}),
            "tools": [tool["name"] for tool in self.tools()],
            "commands": list(self.plugin.commands),
            "wraps": self.wrapped(),
        }

    async def on_mount(self, params: Message, _number: int) -> Message:
        if params["declared"] is not None:
            from .packages import declared

            if declared(self.source) != params["declared"]:
                raise ToolError("its dependencies have changed; `dashr plugin add` it again")
        self.load()
        try:
            self.plugin.configure(**params["config"])
        except TypeError as error:
            raise ToolError(f"bad config: {error}", "CONFIG") from None
        for starter in self.plugin.starters:
            await self.run(starter)
        self.send({"tools": self.tools()})
        commands = self.plugin.commands.items()
        return {
            "sections": [it if isinstance(it, str) else it() for it in self.plugin.sections],
            "commands": [
                {"name": name, "description": inspect.getdoc(it) or ""} for name, it in commands
            ],
            "wraps": self.wrapped(),
        }

    async def on_call(self, params: Message, number: int) -> Message:
        tool = self.plugin.tools[params["name"]]
        try:
            arguments = schema.load_fields(tool.fields, params["arguments"])
        except TypeError as error:
            raise ToolError(str(error), "INVALID_ARGS") from None
        if tool.call_parameter:
            arguments[tool.call_parameter] = as_call(params, partial(self.ask, number))
        value = schema.plain(await self.run(tool.function, **arguments))
        return {"value": value, "text": value if isinstance(value, str) else ""}

    async def on_wrap(self, params: Message, number: int) -> Any:
        """Runs the wrappers one inside another, the first outermost."""
        name = params["name"]
        chain = [it for tools, it in self.plugin.wrappers if name in tools or not tools]

        async def enter(depth: int) -> Any:
            if depth == len(chain):
                return await self.ask(number, "proceed", None)
            outcomes: list[asyncio.Future[Any]] = []

            async def ask(method: str, inner: Any) -> Any:
                if method != "proceed":
                    return await self.ask(number, method, inner)
                outcomes.append(asyncio.ensure_future(enter(depth + 1)))
                return await outcomes[-1]

            value = await self.run(chain[depth], as_call(params, ask))
            if value is not None:
                return value
            return await (outcomes[-1] if outcomes else enter(depth + 1))

        return schema.plain(await enter(0))

    async def on_command(self, params: Message, _number: int) -> str:
        text = await self.run(self.plugin.commands[params["name"]], params["arguments"])
        return "" if text is None else str(text)

    async def on_cancel(self, params: Message, _number: int) -> None:
        if task := self.running.get(params["id"]):
            task.cancel()
            await asyncio.wait([task])


def as_call(params: Message, ask: Callable[[str, Any], Any]) -> Call:
    agent = params["agent"]
    return Call(params["name"], params["arguments"], agent["id"], Path(agent["cwd"]), ask)


def main(source: str, packages: str) -> None:
    sys.path[0:1] = [source, packages]
    site.addsitedir(packages)
    with contextlib.suppress(BrokenPipeError):
        asyncio.run(Server(Path(source)).serve())
