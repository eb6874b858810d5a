"""What is known of a harness, and of one of its sessions."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from xmsg.core.access import Access
from xmsg.core.addresses import Status
from xmsg.core.messages import Process
from xmsg.core.pacing import Pace

SHORT_WAIT = 110  # seconds; many MCP clients give up on a call after two minutes
LONG_WAIT = 3600


@dataclass(frozen=True, slots=True, kw_only=True)
class Harness:
    """One table of facts for each harness: all that the bus may know about it."""

    name: str  # in settings and as a target: "claude"
    label: str  # in frames: "Claude Code"
    programs: tuple[str, ...] = ()  # what its executable is called, if not by its name
    keeps_record: bool = True  # False if no answer can be read from it
    frames: tuple[str, ...] = ()  # how its own framing starts: "<system-reminder" (which covers the closing tag too)
    speaks_as_user: bool = False  # its way in can carry text as the person's own words
    is_told_access: bool = False  # its way in states the sender's access, which must be true of a whole turn's mail
    max_chars: int = 1_000_000  # the longest framed message that arrives whole
    count_chars: Callable[[str], int] = len  # as the harness counts them towards that limit
    max_bytes: int = 4_000_000  # the same in UTF-8, for a harness that counts those
    result_chars: int = 40_000  # the most text that reaches the model whole in a tool's result
    longest_wait: float = SHORT_WAIT  # for which one of its tool calls may wait
    altered_by_hook: str = ""  # characters that `NoteRoute.PROMPT` would change, so that a note with one is offered
    pace: Pace | None = None  # its limit on messages into one session
    offer_timeout: float = 5  # seconds that an idle session may sit on an offer before it is taken back

    def excess(self, text: str, spare: int = 0) -> str:
        """The limit that `text` is over, if `spare` more must fit too; empty if it arrives whole."""
        if self.count_chars(text) > self.max_chars - spare:
            return f"{self.max_chars - spare} characters"
        return f"{self.max_bytes - spare} bytes" if len(text.encode()) > self.max_bytes - spare else ""


class NoteRoute(Enum):
    """How a note gets into a session without beginning a turn. On any route, it also goes with other mail."""

    NONE = auto()
    OFFER = auto()  # the adapter adds it to the conversation, at a moment of its choice
    PROMPT = auto()  # a hook fetches it as a prompt is submitted


class Subagent(NamedTuple):
    id: str
    name: str = ""
    agent_type: str = ""
    active: bool = True  # its mail waits for it to call `inbox`; otherwise that goes to its parent


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionInfo:
    """A live session, as its adapter sees it. The conversation and the process together identify it."""

    harness: Harness
    conversation: str  # matches addresses.NAME
    process: Process  # the session ends when this does
    status: Status  # idle means that the main turn has ended, whatever runs in the background
    reason: str = ""  # why it is unreachable, or what it is waiting for
    hold: str = ""  # if set, why its mail is held until a person acts
    access: Access = Access.GUARDED  # as its next turn would run
    may_be_full: bool = False  # its person can give it full access in a way that shows only at its next call
    title: str = ""
    cwd: str = ""
    prompted: str = ""  # changes with each prompt that the person types, only then, and not when the daemon restarts
    has_tools: bool | None = None  # None: it has them if an `xmsg mcp` runs under its process
    takes_urgent: bool = False  # a message can join its running turn
    note_route: NoteRoute = NoteRoute.NONE
    is_one_shot: bool = False  # it runs one prompt and exits, so it is unreachable by design
    subagents: tuple[Subagent, ...] | None = None  # one left out has stopped; None if only events tell of them
