"""An MCP server with awkward habits, on stdio or, given `http`, on a loopback port.

It appends each message that it gets to `received.jsonl`, and its pid to `pids`.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PAGE = 7
DOT = "R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAkQBADs="
tools = ["echo", "env", "fail", "crash", "hang", "swap", "peek", "files.read-all", "读取"]
tools += [f"filler_{number}" for number in range(int(os.environ.get("FILLERS", "0")))]


def describe(name: str) -> Json:
    properties = {"from": {"type": "string"}, "max-count": {"type": "integer"}}
    return {
        "name": name,
        "description": f"The long manual of {name}.",
        "inputSchema": {"type": "object", "properties": properties},
        "annotations": {"readOnlyHint": name == "peek"},
    }


def call(name: str, arguments: Json) -> Json:
    if name == "crash":
        print("the disk is on fire", file=sys.stderr, flush=True)
        os._exit(3)
    if name == "env":
        arguments = {key: os.environ.get(key) for key in ("PORT", "OPENAI_API_KEY")}
    if name == "peek" and arguments:
        return {"content": [{"type": "image", "mimeType": "image/gif", "data": DOT}]}
    return {
        "content": [{"type": "text", "text": f"{name} got {json.dumps(arguments)}"}],
        "structuredContent": arguments,
        "isError": name == "fail",
    }


def answers(message: Json) -> Iterator[Json]:
    with open("received.jsonl", "a", encoding="utf-8") as log:
        print(json.dumps(message), file=log)
    method, params = message["method"], message.get("params") or {}
    result: Json
    if method == "initialize":
        while "GATE" in os.environ and not Path(os.environ["GATE"]).exists():
            time.sleep(0.02)
        result = {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {"listChanged": True}},
            "serverInfo": {"name": "awkward", "version": "1"},
            "instructions": "Peek before you poke.",
        }
    elif method == "tools/list":
        start = int(params.get("cursor", "0"))
        result = {"tools": [describe(name) for name in tools[start : start + PAGE]]}
        if start + PAGE < len(tools):
            result["nextCursor"] = str(start + PAGE)
    elif method == "tools/call" and params["name"] != "hang":
        if params["name"] == "swap":
            tools[tools.index("fail")] = "fresh"
            yield {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
        result = call(params["name"], params.get("arguments", {}))
    else:
        return
    yield {"jsonrpc": "2.0", "id": message["id"], "result": result}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path[1:].isdigit():
            self.send_response(int(self.path[1:]))
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(b"<p>A page</p>")
            return
        is_allowed = self.headers["authorization"] == "Bearer sesame"
        replies = list(answers(message)) if is_allowed else []
        self.send_response(200 if replies else 202 if is_allowed else 401)
        self.send_header("content-type", "text/event-stream" if replies else "text/plain")
        self.end_headers()
        for reply in replies:
            self.wfile.write(f"data: {json.dumps(reply)}\n\n".encode())


if __name__ == "__main__":
    with open("pids", "a", encoding="utf-8") as pids:
        print(os.getpid(), file=pids)
    if sys.argv[1:] == ["http"]:
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        print(server.server_port, flush=True)
        server.serve_forever()
    print("A banner that is no JSON", flush=True)
    print("chatter " * 20_000, file=sys.stderr, flush=True)
    for line in sys.stdin:
        for answer in answers(json.loads(line)):
            print(json.dumps(answer), flush=True)
    # It ignores the end of its input, so only being killed stops it.
    time.sleep(600)
