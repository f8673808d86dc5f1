"""A conversation with the agent, and the namespace that goes with it."""

import asyncio
import contextlib
import json
import keyword
import os
import pickle
import sys
import tempfile
import threading
from collections.abc import AsyncGenerator, Generator, Mapping, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypedDict, Unpack
from urllib.parse import quote

from . import _values
from ._results import CellError, Error, Event, Result, TaskError, usage_between
from ._server import Server

_FLAGS = ("model", "preset", "sandbox", "max_steps", "max_tokens", "max_cost", "resume")


class Options(TypedDict, total=False):
    """How a session runs. Those without a note are the flags of `dashr` with the same names."""

    context: Mapping[str, object]
    """Variables for the agent's kernel. The model is told their names, and not sent them."""
    schema: Mapping[str, Any] | type | None
    """A JSON Schema, or a pydantic model, that each answer must fit."""
    cwd: str | os.PathLike[str] | None
    python: str | None
    """The interpreter of cells, by default the caller's. With `None` or a `preset`, that decides."""
    model: str | None
    preset: str | None
    sandbox: str | None
    max_steps: int | None
    max_tokens: int | None
    max_cost: float | None
    resume: str | None
    flags: Sequence[str]
    """Any other flags."""
    env: Mapping[str, str]
    """More environment variables."""
    binary: str | None
    """By default `$DASHR_BIN`, or else the `dashr` of this environment or on PATH."""


class Session:
    """It starts at its first use, and does one thing at a time. Each `a…` method is for asyncio."""

    def __init__(self, **options: Unpack[Options]) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"there is no option `{min(unknown)}`; pass other flags in `flags`")
        if options.get("resume") and options.get("schema") is not None:
            raise ValueError("only a new session takes a schema")
        self.id: str | None = None
        self.last: Result | None = None
        """How the latest task ended."""
        self._options = options
        self._server: Server | None = None
        self._starting = threading.RLock()
        self._is_closed = False
        self._next_seq = 0
        self._spent: Event = {}

    def ask(self, prompt: str, *, timeout: float | None = None) -> Result:
        """Gives the agent a task, and waits for it and its children. Ctrl+C stops only the task."""
        for _ in self.stream(prompt, timeout=timeout):
            pass
        assert self.last
        return self.last

    def stream(self, prompt: str, *, timeout: float | None = None) -> Generator[Event, None, None]:
        """As `ask`, with each event as it happens and the result last. Leaving it stops the task."""
        server, route = self._start()
        is_late, has_ended, has_worked = threading.Event(), False, False

        def give_up() -> None:
            is_late.set()
            self.interrupt()

        timer = threading.Timer(timeout or 0, give_up)
        try:
            sent = server.post(f"{route}/messages", text=prompt)
            if timeout is not None:
                timer.start()
            for event in self._events(sent["seq"]):
                has_worked |= event["type"] == "turn/start" or sent["seq"] is not None
                if has_ended := event["type"] == "result":
                    if is_late.is_set():
                        cause = {"message": f"the time limit of {timeout} s has been reached"}
                        event |= {"status": "limit", "error": cause}
                    elif not has_worked:
                        event |= {"status": "completed", "text": sent["text"], "value": None}
                    self.last = self._conclude(event)
                yield event
        finally:
            timer.cancel()
            if not has_ended:
                self.interrupt()
        if self.last and self.last.status != "completed":
            message = event.get("error", {}).get("message", f"the task was {self.last.status}")
            raise TaskError(message, self.last)

    def execute(self, code: str) -> str:
        """Runs a cell in the agent's kernel, and returns its output. The model is told of it."""
        server, route = self._start()
        try:
            server.post(f"{route}/commands", text=f"/py {code}")
        except KeyboardInterrupt:
            self.interrupt()
            raise
        results = [it["data"] for it in self._events(None) if it["type"] == "user/result"]
        output: str = results[-1].get("text", "")
        if results[-1].get("isError"):
            raise CellError(output)
        return output

    def set(self, name: str, value: object) -> None:
        """Gives the agent a copy of a value. It is pickled on its way in, and never on its way out."""
        if not name.isidentifier() or keyword.iskeyword(name):
            raise ValueError(f"`{name}` cannot name a Python variable")
        with tempfile.TemporaryFile() as file:
            pickle.dump(value, file, protocol=5)
            file.seek(0)
            server, route = self._start()
            path = server.upload(f"{route}/files?name={quote(name)}.pickle", file)["path"]
        load = f"__import__('pickle').loads(__import__('pathlib').Path({path!r}).read_bytes())"
        self.execute(f"# The user's input `{name}` is {_describe(value)}.\n{name} = {load}")

    def get(self, name: str) -> Any:
        """A copy of a variable: plain data, a NumPy array, or a pandas or polars frame."""
        server, route = self._start()
        return _values.loads(server.get(f"{route}/variables/{quote(name, safe='')}/value")["json"])

    def variables(self) -> dict[str, str]:
        """The type of each variable, by its name."""
        server, route = self._start()
        return {it["name"]: it["kind"] for it in server.get(f"{route}/variables")}

    def interrupt(self) -> None:
        """Stops the agent and its children. Any thread may call this."""
        if (server := self._server) and self.id:
            with contextlib.suppress(Error):
                server.post(f"/sessions/{self.id}/interrupt?children=true")

    def close(self) -> None:
        """Saves the variables and ends every process. `resume=session.id` goes on later."""
        self._is_closed = True
        if self._server:
            self._server.close()

    async def aask(self, prompt: str, *, timeout: float | None = None) -> Result:
        async for _ in self.astream(prompt, timeout=timeout):
            pass
        assert self.last
        return self.last

    async def astream(
        self, prompt: str, *, timeout: float | None = None
    ) -> AsyncGenerator[Event, None]:
        events = self.stream(prompt, timeout=timeout)
        # A thread of its own, since the loop's few would limit how many tasks can run at once.
        loop = asyncio.get_running_loop()
        thread = ThreadPoolExecutor(1)
        has_ended = False
        try:
            while event := await loop.run_in_executor(thread, next, events, None):
                has_ended = event["type"] == "result"
                yield event
        finally:
            if not has_ended:
                await asyncio.to_thread(self.interrupt)
            await loop.run_in_executor(thread, events.close)
            thread.shutdown(wait=False)

    async def aexecute(self, code: str) -> str:
        try:
            return await asyncio.to_thread(self.execute, code)
        except asyncio.CancelledError:
            await asyncio.to_thread(self.interrupt)
            raise

    async def aset(self, name: str, value: object) -> None:
        await asyncio.to_thread(self.set, name, value)

    async def aget(self, name: str) -> Any:
        return await asyncio.to_thread(self.get, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def _start(self) -> tuple[Server, str]:
        with self._starting:
            if self._is_closed:
                raise Error("the session is closed; make another, with `resume` to go on with it")
            if self._server is None:
                options = self._options
                binary, env = options.get("binary"), options.get("env", {})
                server = self._server = Server(binary, _flags(options), options.get("cwd"), env)
                try:
                    schema = _json_schema(options.get("schema"))
                    self.id = server.resumed or server.post("/sessions", schema=schema)["id"]
                    for name, value in options.get("context", {}).items():
                        self.set(name, value)
                except BaseException:
                    self.close()
                    raise
                self._options = {"schema": options.get("schema")}
            return self._server, f"/sessions/{self.id}"

    def _events(self, first: int | None) -> Generator[Event, None, None]:
        """Those from a seq on, by default the first that has not been read, up to the result."""
        server, route = self._start()
        for event in server.events(f"{route}/events?wait=true&from={first or self._next_seq}"):
            self._next_seq = event.get("seq", self._next_seq - 1) + 1
            yield event
            if event["type"] == "result":
                return
        raise Error("dashr ended before the task did")

    def _conclude(self, result: Event) -> Result:
        usage, cost = usage_between(self._spent, result["usage"])
        self._spent = result["usage"]
        value, validate = (
            result.get("value"),
            getattr(self._options.get("schema"), "model_validate", None),
        )
        if validate and value is not None:
            value = validate(value)
        return Result(result["text"], value, usage, cost, result["status"], result["session"])


def _flags(options: Options) -> list[str]:
    given = {name: options.get(name) for name in _FLAGS}
    flags = [f"--{name.replace('_', '-')}={it}" for name, it in given.items() if it is not None]
    if python := options.get("python", None if options.get("preset") else sys.executable):
        flags.append(f"--set=ipython.environment={json.dumps(python, ensure_ascii=False)}")
    return ["--unattended", *flags, *options.get("flags", ())]


def _json_schema(schema: Any) -> object:
    if schema is None or isinstance(schema, Mapping):
        return schema if schema is None else dict(schema)
    if not hasattr(schema, "model_json_schema"):
        raise TypeError("`schema` must be a JSON Schema as a dict, or a pydantic model")
    return schema.model_json_schema()


def _describe(value: object) -> str:
    kind = f"a {type(value).__name__}"
    if isinstance(shape := getattr(value, "shape", None), tuple):
        return f"{kind} of shape {shape}"
    return f"{kind} of length {len(value)}" if isinstance(value, Sized) else kind
