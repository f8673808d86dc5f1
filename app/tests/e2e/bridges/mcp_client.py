"""Runs cells through `dashr mcp` with the official client, and prints what came back as JSON."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


async def main(dashr: str, mode: str, *cells: str) -> None:
    server = StdioServerParameters(command=dashr, args=["mcp"], env=dict(os.environ))
    async with Client(server, mode=mode) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        results = [await client.call_tool("ipython", {"cell": cell}) for cell in cells]
        dumped = [result.model_dump(mode="json", by_alias=True) for result in results]
        print(json.dumps({"instructions": client.instructions, "tools": tools, "results": dumped}))


asyncio.run(main(*sys.argv[1:]))
