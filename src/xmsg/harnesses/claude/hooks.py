"""The four hooks, which give Claude Code's subagents addresses of their own. Events come in any order."""

import time
from pathlib import Path

from xmsg.bus.ports import Host, SubagentEvent
from xmsg.core.addresses import NAME
from xmsg.core.errors import Json, Refusal
from xmsg.core.escaping import well_formed
from xmsg.core.harness import SessionInfo
from xmsg.harnesses.claude import transcript
from xmsg.harnesses.records import dig, parse_row, string


class Hooks:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._active_since: dict[str, float] = {}

    async def handle(self, parent: SessionInfo, record: Path | None, payload: Json) -> Json:
        """`record` is the parent's transcript."""
        agent_id, event = _word(payload, "agent_id"), payload.get("hook_event_name")
        if NAME.fullmatch(agent_id) and event in ("SubagentStart", "SubagentStop", "PreToolUse"):
            self._note_turn(parent, record, agent_id, _word(payload, "agent_type"), is_over=event == "SubagentStop")
        if event == "PostToolUse":
            response = payload.get("tool_response")
            response = parse_row(response.encode(errors="replace")) if isinstance(response, str) else response
            if payload.get("tool_name") == "Agent":
                self._bind(parent, record, payload, _word(response, "agentId"))
            elif payload.get("tool_name") == "SendMessage" and dig(response, "success") is False:
                return await self._queue_failed_send(parent, agent_id, payload.get("tool_input"))
        return {}

    def end_finished(self, parent: SessionInfo, record: Path | None) -> None:
        """A SubagentStop is lost if it comes while no daemon runs, and that subagent's mail would wait for ever."""
        for child in self._host.subagents(parent):
            notes, written = (
                transcript.subagent_notes(record, child.id).get(child.id, ({}, 0)) if child.active else ({}, 0)
            )
            if notes.get("finished") is True and written > self._active_since.get(child.id, 0):
                self._note_turn(parent, record, child.id, "", is_over=True)

    def _note_turn(self, parent: SessionInfo, record: Path | None, agent_id: str, kind: str, *, is_over: bool) -> None:
        if is_over:
            self._active_since.pop(agent_id, None)
        else:
            self._active_since[agent_id] = time.time()
        is_named = any(child.id == agent_id and child.name for child in self._host.subagents(parent))
        notes, _ = ({}, 0) if is_named else transcript.subagent_notes(record, agent_id).get(agent_id, ({}, 0))
        event = SubagentEvent.STOP if is_over else SubagentEvent.START
        self._host.subagent(parent, event, agent_id, name=_word(notes, "name"), agent_type=kind)

    def _bind(self, parent: SessionInfo, record: Path | None, payload: Json, agent_id: str) -> None:
        if not (name := _word(payload.get("tool_input"), "name")):
            return
        if not agent_id:
            notes = sorted(transcript.subagent_notes(record).items(), key=lambda item: -item[1][1])
            agent_id = next((found for found, (fields, _) in notes if fields.get("name") == name), "")
        if agent_id:
            self._host.subagent(parent, SubagentEvent.BIND, agent_id, name=name)

    async def _queue_failed_send(self, parent: SessionInfo, sender: str, arguments: object) -> Json:
        """Put a native message that found nobody into the subagent's mailbox."""
        to, text = _word(arguments, "to") or _word(arguments, "recipient"), _word(arguments, "message")
        child = next((one for one in self._host.subagents(parent) if to and to in (one.id, one.name)), None)
        if not child:
            return {}
        try:
            await self._host.send(parent, sender, child.id, text or _word(arguments, "content"))
            news = f"xmsg has queued that message in the mailbox of {to}. Do not send it again."
        except Refusal as refusal:
            news = f"xmsg could not queue it either. {refusal.detail} {refusal.remedy}"
        return {"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": news}}


def _word(fields: object, key: str) -> str:
    return well_formed(string(fields, key))
