"""Steps for the scripted model that use xmsg's tools, or that depend on what came before."""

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


def in_turn(*steps: Step):
    """Another of these each time that the harness makes the same request, and then the last for good."""
    left = list(steps)
    return lambda _: left.pop(0) if len(left) > 1 else left[0]


def once_told(news: str, then: Step, until_then: Step):
    """Waits for background work, whose `news` may come before or after any step."""

    def step(request: Request) -> Step:
        inputs = [item.text for item in request.items if item.kind == "input"]
        begun = max(index for index, text in enumerate(inputs) if "RUN:" in text)
        return then if any(news in text for text in inputs[begun:]) else until_then

    return step
