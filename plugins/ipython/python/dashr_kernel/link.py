"""The socket to the launcher: tool calls go out on it, and the launcher's questions come in."""

import asyncio
import itertools
import json
import os
from collections.abc import Callable, Iterator, KeysView, Mapping, ValuesView
from typing import Any

from . import frames
from .gate import Gate
from .results import Result, Results, ToolCallError


class Link(asyncio.Protocol):
    """One kernel's link to the launcher."""

    current: "Link"

    def __init__(
        self, answer: Callable[[dict[str, Any]], object], on_close: Callable[[], None]
    ) -> None:
        self._answer = answer
        self._on_close = on_close
        self._loop = asyncio.get_running_loop()
        self._pid = os.getpid()
        self._ids = itertools.count()
        self._pending: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._received = bytearray()

    async def call(
        self, function: str, tool: str, arguments: dict[str, Any], part: object = None
    ) -> Any:
        """The tool's value. Cancelling this cancels the call."""
        if os.getpid() != self._pid:
            raise ToolCallError(function, "UNAVAILABLE", "a subprocess cannot call tools")
        if asyncio.get_running_loop() is not self._loop:
            there = self.call(function, tool, arguments, part)
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(there, self._loop))
        number = next(self._ids)
        request = _encode_call(
            function, {"call": number, "tool": tool, "arguments": arguments, "part": part}
        )
        waiting = self._pending[number] = self._loop.create_future()
        self._gate.submit(number, request)
        del request
        try:
            reply = await waiting
        finally:
            if self._pending.pop(number, None) is not None and not self._gate.withdraw(number):
                self.send({"cancel": number})
        if error := reply.get("error"):
            raise ToolCallError(function, error["code"], error["message"])
        if isinstance(value := reply["value"], Result):
            value.tool = tool
        return Results(value) if isinstance(value, list) else value

    def send(self, message: object) -> None:
        """Sends a message that needs no reply."""
        self._transport.write(frames.encode(message))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport
        self._gate = Gate(transport.write)

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_close()

    def data_received(self, data: bytes) -> None:
        self._received += data
        while (frame := frames.take(self._received)) is not None:
            message = _DECODER.decode(frame)
            if "question" in message:
                self._reply_to(message)
                continue
            self._gate.finish(message["call"])
            if (waiting := self._pending.pop(message["call"], None)) and not waiting.done():
                waiting.set_result(message)

    def _reply_to(self, question: dict[str, Any]) -> None:
        try:
            outcome = {"value": self._answer(question)}
        except BaseException as error:
            outcome = {"error": f"{type(error).__name__}: {error}"[:300]}
        self.send({"answer": question["question"], **outcome})


def _encode_call(function: str, call: dict[str, Any]) -> bytes:
    try:
        cwd = os.getcwd()
    except FileNotFoundError:
        cwd = None
    try:
        payload = _ENCODER.encode(call | {"cwd": cwd}).encode()
    except (TypeError, ValueError, RecursionError) as error:
        message = f"the arguments must be JSON data ({error})"
        raise ToolCallError(function, "INVALID_ARGS", message) from None
    if len(payload) > frames.MAX_BYTES:
        message = f"the arguments are over {frames.MAX_BYTES >> 20} MiB; make several calls"
        raise ToolCallError(function, "TOO_LARGE", message)
    return frames.pack(payload)


def _as_json(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset | range | KeysView | ValuesView | Iterator):
        return list(value)
    if callable(to_list := getattr(value, "tolist", None)):  # NumPy's arrays and numbers.
        return to_list()
    hint = "; await it first" if asyncio.iscoroutine(value) else ""
    raise TypeError(f"one is of type {type(value).__name__}{hint}")


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_as_json)
_DECODER = json.JSONDecoder(object_hook=Result)
