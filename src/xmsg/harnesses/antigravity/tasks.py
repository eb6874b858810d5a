"""The subagents and background tasks that a turn begins. Each wakes the conversation with a message."""

import re
from contextlib import suppress
from pathlib import Path

from xmsg.core.errors import Json
from xmsg.harnesses.antigravity.transcript import has_finished, sender, tool_calls, transcript
from xmsg.harnesses.records import dig, rows_from, string, text_of

_SUBAGENT = re.compile(r'"conversationId":\s*"([\w-]+)"')
_TASK = re.compile(r"Tool is running as a background task with task id: (\S+)")
_ABOUT_SUBAGENT = re.compile(r"content=Subagent ([\w-]+) ")


class Tasks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._subagents: dict[str, int] = {}  # how many messages each has sent
        self._others: dict[str, str] = {}  # what each is, in words

    @property
    def running(self) -> str:
        """What may never end."""
        return " and ".join(dict.fromkeys(self._others.values()))

    def has_subagent(self) -> bool:
        """Antigravity tells of a subagent's end only if that has sent no message itself."""
        self._subagents = {
            child: heard for child, heard in self._subagents.items() if not (heard and self._is_heard_out(child, heard))
        }
        return bool(self._subagents)

    def see_step(self, row: Json) -> None:
        """Take in a row of the turn that owns them."""
        content = text_of(row.get("content"))
        if row.get("type") == "INVOKE_SUBAGENT":
            self._subagents |= dict.fromkeys(_SUBAGENT.findall(content), 0)
        elif row.get("status") == "RUNNING" and (task := _TASK.search(content)):
            self._others[task[1]] = "a background shell" if row.get("type") == "RUN_COMMAND" else "a background task"

    def see_kills(self, row: Json) -> None:
        """Take in a row of any turn. What is killed sends no message."""
        for call in tool_calls(row):
            name, action = string(call, "name"), string(call, "args", "Action")
            if action == "kill_all":
                (self._subagents if name == "manage_subagents" else self._others).clear()
            elif action == "kill" and name == "manage_task":
                self._others.pop(string(call, "args", "TaskId"), None)
            elif action == "kill" and isinstance(children := dig(call, "args", "ConversationIds"), list):
                self._subagents = {child: heard for child, heard in self._subagents.items() if child not in children}

    def take_news(self, row: Json) -> bool:
        """Whether this message is from one of them, or about one."""
        author = sender(row)
        if author in self._subagents:
            self._subagents[author] += 1
            return True
        if author == "system" and (about := _ABOUT_SUBAGENT.search(text_of(row.get("content")))):
            return self._subagents.pop(about[1], None) is not None
        return self._others.pop(author, None) is not None

    def _is_heard_out(self, child: str, heard: int) -> bool:
        folder = self._folder.with_name(child)
        with suppress(OSError):
            if has_finished(folder):
                calls = (call for row, _ in rows_from(transcript(folder), 0) for call in tool_calls(row or {}))
                return heard >= sum(string(call, "args", "Recipient") == self._folder.name for call in calls)
        return False
