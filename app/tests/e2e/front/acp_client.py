"""Drives `dashr acp` with the protocol's Python client, and prints what that client parsed."""

import asyncio
import json
import os
import sys

from acp import PROTOCOL_VERSION, spawn_agent_process
from acp.schema import AllowedOutcome, RequestPermissionResponse, TextContentBlock

seen = []


class Editor:
    async def session_update(self, session_id, update, **_):
        seen.append(update.model_dump(mode="json", by_alias=True, exclude_none=True))

    async def request_permission(self, session_id, tool_call, options, **_):
        allow = next(option for option in options if option.kind == "allow_once")
        outcome = AllowedOutcome(outcome="selected", option_id=allow.option_id)
        return RequestPermissionResponse(outcome=outcome)


def text(words):
    return [TextContentBlock(text=words)]


async def main():
    here = os.getcwd()
    async with spawn_agent_process(Editor(), *sys.argv[1:], env=os.environ) as (agent, _):
        await agent.initialize(protocol_version=PROTOCOL_VERSION)
        session = (await agent.new_session(cwd=here, mcp_servers=[])).session_id
        first = await agent.prompt(session_id=session, prompt=text("Move the tide."))
        second = asyncio.create_task(agent.prompt(session_id=session, prompt=text("More.")))
        while "Half" not in str(seen) and not second.done():
            await asyncio.sleep(0.02)
        await agent.cancel(session_id=session)
        stops = [first.stop_reason, (await second).stop_reason]
    live = seen.copy()
    seen.clear()
    async with spawn_agent_process(Editor(), *sys.argv[1:], env=os.environ) as (agent, _):
        await agent.initialize(protocol_version=PROTOCOL_VERSION)
        await agent.load_session(cwd=here, session_id=session, mcp_servers=[])
    print(json.dumps({"stops": stops, "live": live, "loaded": seen}))


asyncio.run(main())
