"""Who is calling. Worked out afresh on every call, since `/clear` changes a session's id under a running relay."""

from typing import NamedTuple

from xmsg.bus.adapters import Adapters
from xmsg.bus.directory import Directory, child_party
from xmsg.bus.ports import Evidence, Identity, SubagentEvent
from xmsg.bus.sessions import Session, Sessions
from xmsg.core.addresses import MCP_HARNESS, USER, Address, Party
from xmsg.core.errors import Code, Refusal


class Caller(NamedTuple):
    party: Party
    session: Session | None = None  # its own, or for a subagent its parent's
    cwd: str = ""

    @property
    def address(self) -> Address:
        return self.party.address

    @property
    def is_user(self) -> bool:
        return self.party == USER


class Callers:
    def __init__(self, adapters: Adapters, sessions: Sessions, directory: Directory) -> None:
        self._adapters, self._sessions, self._directory = adapters, sessions, directory

    async def identify(self, evidence: Evidence, *, name: str = "", over_mcp: bool = False) -> Caller:
        """A call from within a session is that session's. Only another caller can go by a `name`. Raises Refusal."""
        identities = await self._adapters.identify(evidence)
        if identities:
            return self._believe(identities)
        if name:
            return self.mailbox(name, over_mcp=over_mcp)._replace(cwd=evidence.cwd)
        if over_mcp:
            raise Refusal(
                Code.UNKNOWN_CALLER,
                "This MCP client is no session that xmsg knows.",
                "Ask your user to start the server as `xmsg mcp --name NAME`, or to run `xmsg doctor`.",
            )
        if not evidence.ancestry:
            remedy = "Run the command where the daemon runs, and stay connected until the answer comes."
            raise Refusal(Code.UNKNOWN_CALLER, "The daemon cannot see the calling process.", remedy)
        return Caller(USER, cwd=evidence.cwd)

    def mailbox(self, name: str, *, over_mcp: bool = False) -> Caller:
        return Caller(self._directory.join(name, MCP_HARNESS if over_mcp else ""))

    def within(self, session: Session, child: str = "") -> Caller:
        """A session, or a subagent of it. A subagent that calls is running, whatever hooks were missed."""
        party = session.party
        if child:
            party = child_party(self._directory.subagent(session, SubagentEvent.START, child), party.harness)
        return Caller(party, session, session.info.cwd)

    def _believe(self, identities: list[Identity]) -> Caller:
        """The nearest ancestor wins: a `codex exec` run by Claude Code is Codex. Variables alone must agree."""
        by_ancestry = sorted((one for one in identities if one.depth is not None), key=lambda one: one.depth or 0)
        (info, _, child), *rivals = by_ancestry[:1] or identities
        session = self._sessions.find(info.conversation, info.process) if info and not rivals else None
        if not session:
            raise Refusal(
                Code.UNKNOWN_CALLER,
                "This call comes from a coding agent, but it is unclear from which session.",
                "Agents: use the xmsg tools, and leave `as_agent` out. People: use a terminal that no agent started.",
            )
        return self.within(session, child)
