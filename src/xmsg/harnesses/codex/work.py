"""What the model says in a turn, and what it sets going.

A turn's `last_agent_message` is not its answer: it lacks a proposed plan, the earlier parts of an answer, and all that
came before a Stop hook made the model go on.
"""

import re
from collections.abc import Collection
from typing import Any

from xmsg.core.errors import Json
from xmsg.harnesses.records import dig, string, text_of

# In the result of `exec_command`, called directly and from a script.
_COMMAND_RUNS_ON = re.compile(
    r'(?:seconds\nProcess running with session ID |"wall_time_seconds":[\d.]+,"session_id":)(\d+)'
)
_SUBAGENT_ENDED = re.compile(r'<subagent_notification>\s*\{"agent_(?:path|id)":"([^"]+)"')
_GOAL_CALL = re.compile(r"(create|update)_goal\(")  # an update says that it is reached, or cannot be
_CALLS = ("function_call", "custom_tool_call")


class Work:
    """Takes in the rows that follow a prompt."""

    def __init__(self) -> None:
        self.has_goal = False  # it has set itself one, at which Codex keeps it in further turns
        self._parts: list[str] = []
        self._unlabelled: list[str] = []  # some providers do not say whether words are an answer or lead up to a call
        self._commands: set[str] = set()
        self._subagents: set[str] = set()
        self._unheard: set[str] = set()  # those that have ended, but whose result the model has not had
        self._is_mail_delivered = False  # results have entered the conversation since the last one ended
        self.turns: set[str] = set()

    @property
    def answer(self) -> str:
        return "\n\n".join(filter(str.strip, [*self._parts, *self._unlabelled]))

    @property
    def subagents(self) -> list[str]:
        """Those whose result is not in `answer`, oldest first."""
        return sorted(self._subagents | self._unheard)

    def running(self, but_for: Collection[str] = ()) -> str:
        """The end of neither wakes the thread, so its result reaches the model only in some later turn."""
        kinds = (("a subagent", self._subagents.difference(but_for)), ("a background shell", self._commands))
        return " and ".join(words for words, ids in kinds if ids)

    def next_turn(self) -> None:
        self._parts, self._unlabelled = [], []

    def see(self, row: Json) -> None:
        match row.get("type"), row.get("payload"):
            case "event_msg", {"type": "item_completed", "item": dict(item)} as event:
                self.turns.add(string(event, "turn_id"))
                self._see_item(item)
            case "event_msg", {"type": "agent_message", "message": str(text)} as older:
                self._said(text, dig(older, "phase"))
            case "response_item", {"type": kind} as call if kind in _CALLS:
                self._unlabelled = []
                for verb in _GOAL_CALL.findall(f"{string(call, 'name')}( {string(call, 'input')}"):
                    self.has_goal = verb == "create"
            case "response_item", {"type": "function_call_output" | "custom_tool_call_output"} as result:
                self._commands.update(_COMMAND_RUNS_ON.findall(text_of(dig(result, "output"))))
            case "response_item", {"type": "agent_message"}:
                self._is_mail_delivered = True
            case "response_item", {"type": "message", "role": "user"} as message:
                self._subagents.difference_update(_SUBAGENT_ENDED.findall(text_of(dig(message, "content"))))
                self._keep_unlabelled()  # the model had stopped, and a hook or a prompt makes it go on

    def _see_item(self, item: Json) -> None:
        match item:
            case {"type": "AgentMessage"}:
                self._said(text_of(item.get("content")), item.get("phase"))
            case {"type": "Plan", "text": str(plan)}:
                self._said(plan.rstrip(), "final_answer")
            case {"type": "CommandExecution", "process_id": str(command)}:
                self._commands.discard(command)
            case {"type": "SubAgentActivity", "kind": "started", "agent_thread_id": str(child)}:
                self._subagents.add(child)
            case {"type": "SubAgentActivity", "kind": "completed" | "interrupted", "agent_thread_id": str(child)}:
                if child in self._subagents and item["kind"] == "completed":
                    self._unheard.add(child)
                    self._is_mail_delivered = False
                self._subagents.discard(child)
            case {"type": "CollabAgentToolCall", "tool": "spawn_agent", "receiver_agents": list(children)}:
                self._subagents.update(string(child, "thread_id") for child in children)
            case {"type": "CollabAgentToolCall", "agents_states": dict(states)}:
                is_closed = dig(item, "tool") == "close_agent"
                self._subagents -= {child for child, state in states.items() if is_closed or _has_ended(state)}

    def _said(self, text: str, phase: Any) -> None:
        if self._is_mail_delivered:
            self._unheard.clear()
        if phase is None:
            self._unlabelled.append(text)
        elif phase != "commentary":
            self._keep_unlabelled()
            self._parts.append(text)

    def _keep_unlabelled(self) -> None:
        self._parts += self._unlabelled
        self._unlabelled = []


def _has_ended(state: Any) -> bool:
    return state not in ("pending_init", "running")
