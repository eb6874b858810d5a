"""What a Claude Code turn leaves running, and the rows that later bring news of it.

A tool's result names the task that it began. News of that task begins a turn, or joins one that is running.
"""

import re
from enum import Enum
from typing import NamedTuple

from xmsg.core.errors import Json
from xmsg.harnesses.claude import rows
from xmsg.harnesses.records import dig, string, text_of

_MOVED_CALL = re.compile(r'MCP tool "[^\n]*? background as task (\w+)')
# Only what Claude Code itself says of the task, which comes before the task's own output.
_NOTIFICATION = re.compile(r"<task-id>([^<]+)</task-id>(.*?)<(?:result|event|/task-notification)>", re.DOTALL)
_TEAMMATE_MESSAGE = re.compile(r'^<teammate-message teammate_id="([^"]+)"[^>]*>\n(.*)', re.MULTILINE)
_WAKEUP = "loop_wakeup"  # ScheduleWakeup gives no id, and a session has only one at a time


class Task(Enum):
    SUBAGENT = "a subagent"
    WORKFLOW = "a workflow"
    CALL = "a tool call"
    SHELL = "a background shell"
    MONITOR = "a monitor"
    SUBAGENTS_SHELL = "a subagent's background work"
    TIMER = "a scheduled prompt"

    @property
    def is_sure_to_end(self) -> bool:
        return self in (Task.SUBAGENT, Task.WORKFLOW, Task.CALL)


class News(NamedTuple):
    task_id: str
    is_over: bool
    goes_on_as: Task | None = None


def begun(row: Json) -> tuple[str, Task] | None:
    """The id and kind of the task that this tool's result leaves running."""
    result = row.get("toolUseResult")
    if isinstance(result, list):
        moved = _MOVED_CALL.match(text_of(result))
        return (moved[1], Task.CALL) if moved else None
    if string(result, "status") == "teammate_spawned":
        return string(result, "name"), Task.SUBAGENT
    if task_id := string(result, "resumedAgentId"):
        return task_id, Task.SUBAGENT
    if (task_id := string(result, "agentId")) and (dig(result, "isAsync") or dig(result, "background")):
        return task_id, Task.SUBAGENT
    if task_id := string(result, "backgroundTaskId"):
        return task_id, Task.SHELL
    if (task_id := string(result, "taskId")) and string(result, "status").endswith("_launched"):
        return task_id, Task.WORKFLOW
    if task_id and dig(result, "timeoutMs") is not None:
        return task_id, Task.MONITOR
    if dig(result, "nextFireAt"):
        return string(result, "id"), Task.TIMER
    if dig(result, "scheduledFor"):
        return _WAKEUP, Task.TIMER
    return None


def is_moved_call(row: Json, tool_use_id: str) -> bool:
    """Whether this row says that the call has been moved to the background."""
    content = dig(row, "message", "content")
    is_its_result = isinstance(content, list) and any(string(block, "tool_use_id") == tool_use_id for block in content)
    return is_its_result and begun(row) is not None


def stopped(row: Json) -> str:
    """The id of the task that this result of TaskStop has ended. No news need follow."""
    result = row.get("toolUseResult")
    return string(result, "task_id") if string(result, "task_type") else ""


def news(row: Json) -> list[News]:
    origin = rows.origin(row)
    if origin == "scheduled":
        is_wakeup = row.get("wakeupSource") == _WAKEUP
        return [News(_WAKEUP if is_wakeup else string(row, "scheduledTaskId"), is_over=True)]
    if origin == "task-notification":
        return [_notification(*found) for found in _NOTIFICATION.findall(rows.prompt(row))]
    if origin == "teammate":
        messages = _TEAMMATE_MESSAGE.findall(rows.prompt(row))
        return [News(name, is_over=words.startswith('{"type":"idle_notification"')) for name, words in messages]
    return []


def _notification(task_id: str, about: str) -> News:
    if "background work of its own still running" in about:
        return News(task_id, is_over=False, goes_on_as=Task.SUBAGENTS_SHELL)
    return News(task_id, is_over="<status>" in about or "has stopped checking" in about)
