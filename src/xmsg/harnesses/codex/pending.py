"""The tool calls in a rollout's rows."""

from collections.abc import Iterator

from xmsg.core.errors import Json
from xmsg.harnesses.pending import Call, Result, Step, TurnBegan
from xmsg.harnesses.records import parse_row, string


def steps_of(row: Json) -> Iterator[Step]:
    call_id, tool = string(row, "payload", "call_id"), string(row, "payload", "name")
    match string(row, "payload", "type"):
        case "task_started":
            yield TurnBegan()
        case "function_call_output" | "custom_tool_call_output":
            yield Result(call_id)
        case "function_call":
            arguments = string(row, "payload", "arguments")
            yield Call(call_id, tool, parse_row(arguments.encode(errors="replace")) or arguments)
        case "custom_tool_call":
            yield Call(call_id, tool, string(row, "payload", "input"))
