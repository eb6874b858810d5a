"""Steps for the scripted model that use xmsg's tools."""

import re

from tests.rig.model import Request, Step, call


def tool(name: str, **arguments: object) -> Step:
    return call(f"mcp__xmsg__{name}", arguments)


def framed_id(text: str) -> str:
    """The id of the last message framed in this text."""
    return re.findall(r"^\[xmsg · from .*? · (m-[0-9a-f]+)", text, re.MULTILINE)[-1]


def reply(text: str, **arguments: object):
    """Reply to the message that began the turn."""

    def step(request: Request) -> Step:
        inputs = "\n".join(item.text for item in request.items if item.kind == "input")
        return tool("reply", message_id=framed_id(inputs), text=text, **arguments)

    return step
