"""The tool calls in a transcript's rows."""

from collections.abc import Iterator

from xmsg.core.errors import Json
from xmsg.harnesses.pending import Call, Result, Step, TurnBegan
from xmsg.harnesses.records import dig, string


def steps_of(row: Json) -> Iterator[Step]:
    if row.get("type") == "user" and row.get("origin"):
        yield TurnBegan()
    content = dig(row, "message", "content")
    for block in content if isinstance(content, list) else ():
        if dig(block, "type") == "tool_result":
            yield Result(string(block, "tool_use_id"))
        elif dig(block, "type") == "tool_use" and dig(block, "name") != "Agent":  # its subagent is what asks
            yield Call(string(block, "id"), string(block, "name"), dig(block, "input"))
