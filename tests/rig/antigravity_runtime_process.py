"""Runs the real Antigravity runtime under its SDK, with the Python of the SDK's own virtual environment.

usage: PYTHON antigravity_runtime_process.py MODEL_URL APP_FOLDER MCP_COMMAND...
Each line of stdin is a prompt as JSON; the conversation's id is printed when its turn is over.
"""

import asyncio
import json
import os
import sys

from google.antigravity import Agent, LocalOpenAIAgentConfig, types
from google.antigravity.hooks import policy


async def main(url, app, command, *args):
    config = LocalOpenAIAgentConfig(
        model="scripted",
        base_url=url,
        app_data_dir=app,
        workspaces=[os.getcwd()],
        policies=[policy.allow_all()],
        mcp_servers=[types.McpStdioServer(name="xmsg", command=command, args=list(args))],
    )
    async with Agent(config) as agent:
        while line := await asyncio.to_thread(sys.stdin.readline):
            await (await agent.chat(json.loads(line))).text()
            print(agent.conversation_id, flush=True)


asyncio.run(main(*sys.argv[1:]))
