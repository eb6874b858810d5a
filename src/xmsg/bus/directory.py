"""Everyone on this node: who is calling, who is there, and what they are called. `finder.py` reads `to`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xmsg.bus.adapters import Adapters
from xmsg.bus.context import Context
from xmsg.bus.obstacles import Obstacles
from xmsg.bus.parked import Parked
from xmsg.bus.ports import Evidence, Identity, SubagentEvent
from xmsg.bus.sessions import Session, SessionChange, Sessions
from xmsg.core.access import Access, Clearance
from xmsg.core.addresses import MCP_HARNESS, NAME, RESERVED_NAMES, USER, Address, Kind, Party, Recipient, Status
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.core.harness import NoteRoute, Subagent
from xmsg.core.messages import Message
from xmsg.core.obstacles import ObstacleKind
from xmsg.core.targets import WHOLE_MACHINE, Scope
from xmsg.store.names import Child, Known
from xmsg.system import callers
from xmsg.system.git import checkout

_MAILBOX_TOUCH = 0.01  # of reply_ttl: how stale a mailbox's last use may get before it is written again
_OTHER_NAME = "Choose another, of letters, digits, dots and dashes."


class Caller(NamedTuple):
    party: Party
    session: Session | None = None  # its own, or for a subagent its parent's
    cwd: str = ""
    is_foreign: bool = False  # a mailbox that calls from another pid namespace
    is_person: bool = False  # `user` at the HUD or their own terminal, and not a program of theirs
    access: Access | None = None  # see `Identity.access`

    @property
    def address(self) -> Address:
        return self.party.address

    @property
    def is_user(self) -> bool:
        return self.party == USER

    @property
    def scope(self) -> Scope:
        """Its project. The person or a script outside any repository has the whole machine."""
        repository, _, worktree = checkout(self.cwd)
        return Scope(repository, worktree) if worktree or self.party.is_agent else WHOLE_MACHINE

    @property
    def clearance(self) -> Clearance:
        """An MCP client's access is unknown, as is that of whatever runs in a container."""
        if self.session:
            return Clearance(self.access or self.session.info.access)
        return Clearance.GUARDED if self.party.is_agent or self.is_foreign else Clearance.EXEMPT

    def may_see(self, message: Message) -> bool:
        """The person sees all messages, and everyone else only their own."""
        return self.is_user or self.address.queue in (message.sender.address.queue, message.recipient.address.queue)


class Directory:
    def __init__(
        self,
        context: Context,
        sessions: Sessions,
        adapters: Adapters,
        obstacles: Obstacles,
        on_change: Callable[[SessionChange], None],
    ) -> None:
        self._context = context
        self._names = context.store.names
        self._sessions = sessions
        self._adapters = adapters
        self._obstacles = obstacles
        self._on_change = on_change
        self._parked = Parked(self._names, sessions)
        self.mailboxes_in_use: dict[object, str] = {}  # by the connection that uses each

    # Who is calling

    async def identify(self, evidence: Evidence, *, name: str = "", over_mcp: bool = False) -> Caller:
        """A call from within a session is that session's. Only another caller can go by a `name`. Raises Refusal.

        It is worked out on every call, since `/clear` changes a session's id under a running relay.
        """
        identity = await self._adapters.identify(evidence)
        if identity and (caller := self._caller(identity)):
            return caller  # perhaps from another pid namespace, since a harness's sandbox makes one
        is_foreign = callers.is_foreign(evidence.ancestry)
        if name and not identity:
            return self.mailbox(name, over_mcp=over_mcp)._replace(cwd=evidence.cwd, is_foreign=is_foreign)
        if is_foreign:
            raise _foreign_caller()
        if identity:
            raise Refusal(
                Code.UNKNOWN_CALLER,
                "This call comes from a coding agent, but it is unclear from which session.",
                "Agents: use the xmsg tools, and leave `as_agent` out. People: use a terminal that no agent started.",
            )
        if over_mcp:
            raise Refusal(
                Code.UNKNOWN_CALLER,
                "This MCP client is no session that xmsg knows.",
                "Ask your user to start the server as `xmsg mcp --name NAME`, or to run `xmsg doctor`.",
            )
        return Caller(USER, cwd=evidence.cwd, is_person=callers.is_person(evidence.ancestry))

    def mailbox(self, name: str, *, over_mcp: bool = False) -> Caller:
        return Caller(self.join(name, MCP_HARNESS if over_mcp else ""))

    def within(self, session: Session, child: str = "") -> Caller:
        """A session, or a subagent of it. A subagent that calls is running, whatever hooks were missed."""
        party = session.party
        if child:
            party = child_party(self.subagent(session, SubagentEvent.START, child), party.harness)
        return Caller(party, session, session.info.cwd)

    def _caller(self, identity: Identity) -> Caller | None:
        info, child = identity.info, identity.child
        session = self._sessions.find(info.conversation, info.process) if info else None
        return self.within(session, child)._replace(access=identity.access) if session else None

    # Who is there

    def taker(self, address: Address) -> Address:
        """Who takes mail for `address` now: a subagent only while its turn is active, a fork only while it lives."""
        if not (session := self._sessions.heir(address)):
            return address
        child = self._names.child(address.name, address.child) if address.child else None
        return child.address if child and child.active else session.address

    def describe(self, party: Party) -> Recipient:
        """What has become of a party to an earlier message. Leaves out the repository, which takes file reads."""
        if party.address.node:
            return Recipient(party, Status.UNREACHABLE, "on another node")
        if not party.in_session:
            return Recipient(party, Status.IDLE)
        if not (session := self._sessions.heir(party.address)):
            if self._sessions.is_expected(party.address):
                return Recipient(party, Status.UNREACHABLE, "it has not been seen since the daemon restarted")
            obstacle = self._obstacles.of_parked(party.address)
            if obstacle.kind is ObstacleKind.DIALOG:
                return Recipient(party, Status.WAITING, obstacle.words)
            return Recipient(party, Status.PARKED, "" if obstacle.kind is ObstacleKind.PARKED else obstacle.words)
        found = self.of_session(session)
        if party.kind is Kind.SESSION:
            return found._replace(party=found.party._replace(address=party.address))
        is_active = self.taker(party.address).child
        return found._replace(party=party, status=Status.BUSY if is_active else found.status)

    async def continued(self, party: Party) -> Party:
        """The live session in which a parked conversation goes on under a new id; otherwise `party` itself."""
        name, seen = party.address.name, set[str]()
        while party.in_session and not party.address.node and name and name not in seen:
            if session := self._sessions.heir(Address(name)):
                return session.party if seen else party
            seen.add(name)
            known, serving = self._names.get(name), self._adapters.serving(party.harness)
            if not (known and serving) or party.is_consultant:
                break
            name = await serving[0].continuation(name, known.cwd)
        return party

    def lookup(self, address: Address) -> Recipient | None:
        """The recipient with this local address, in any letter case."""
        if address == USER.address:
            return self.describe(USER)
        known = self._names.get(address.name)
        if not known or address.fork > known.highest_fork:
            return None
        party = known.party._replace(address=known.party.address._replace(fork=address.fork))
        if address.child:
            if not (child := self._names.child(party.address.name, address.child)):
                return None
            party = child_party(child, party.harness)
        found = self.describe(party)
        return found if found.cwd else found._replace(cwd=known.cwd)

    def give_name(self, session: Party, name: str) -> None:
        """It moves from whichever session had it. An empty one takes this session's away."""
        if session.kind is not Kind.SESSION:
            raise Refusal(Code.BAD_REQUEST, "Only a session can be given a name.", "`xmsg list` shows the sessions.")
        earlier = self._names.with_alias(name)
        if name and (fault := self._fault_in(name) or ("it is an address" if self._names.get(name) else "")):
            raise Refusal(Code.BAD_REQUEST, f"{quoted(name)} cannot be a session's name: {fault}.", _OTHER_NAME)
        self._names.set_alias(session.address.name, name)
        for party in (session, earlier.party) if earlier else (session,):
            self._on_change(SessionChange(party.address, is_update=True))

    def live(self) -> list[Recipient]:
        return located([self.of_session(session) for session in self._sessions])

    def queued(self, address: Address) -> int:
        """How many messages wait for whoever has this address to take them."""
        waiting = self._context.store.messages.waiting_by_recipient(address.queue)
        return sum(count for meant, count in waiting.items() if self.taker(meant) == address)

    def mailboxes(self) -> list[Recipient]:
        return [Recipient(one.party, Status.IDLE) for one in self._names.of_kind(Kind.MAILBOX)]

    def active_children(self, parent: Recipient) -> list[Recipient]:
        return [
            parent._replace(party=child_party(child, parent.party.harness), status=Status.BUSY, reason="")
            for child in self._names.children(parent.address)
            if child.active
        ]

    def listing(self, *, parked: bool) -> list[Recipient]:
        sessions = [one for session in self.live() for one in (session, *self.active_children(session))]
        starting = {worker.address: worker for worker in self.starting()}
        others = [as_parked(known) for known in self._parked.all()] if parked else []
        others = [other for other in others if other.address not in starting]
        return [*sessions, *located([*starting.values()]), *self.mailboxes(), *located(others)]

    def starting(self) -> list[Recipient]:
        """The workers that sit at a trust or login dialog, and so are no sessions yet."""
        names = (start.conversation for start in self._names.open_starts() if start.is_at_dialog)
        return list(filter(None, (self.lookup(Address(name)) for name in names if not self._sessions.is_live(name))))

    def join(self, name: str, harness: str) -> Party:
        """The mailbox with this name, made if it is new. With a `harness` it is an agent's, and else a script's."""
        name = name.strip().lower()
        known = self._names.get(name) if NAME.fullmatch(name) else None
        is_mailbox = bool(known and known.party.kind is Kind.MAILBOX)
        fault = self._fault_in(name)
        if not fault and ((known and not is_mailbox) or self._names.with_alias(name)):
            fault = "it is a session's id or name"
        # One that is older than the clash may still take the mail that waits for it.
        if fault and not (is_mailbox and self._context.store.messages.count_open(name)):
            raise Refusal(Code.BAD_REQUEST, f"{quoted(name)} cannot be a mailbox's name: {fault}.", _OTHER_NAME)
        party = Party(Address(name), Kind.MAILBOX, harness)
        if not known or known.party != party or self._is_stale(known):
            self._names.remember(party, "", self._context.calendar())
            self._on_change(SessionChange(party.address, is_update=True))
        return party

    def keep_mailboxes_in_use(self) -> None:
        for known in filter(None, map(self._names.get, set(self.mailboxes_in_use.values()))):
            if self._is_stale(known):
                self._names.remember(known.party, "", self._context.calendar())

    def subagent(
        self, parent: Session, event: SubagentEvent, agent_id: str, name: str = "", agent_type: str = ""
    ) -> Child:
        if not NAME.fullmatch(agent_id):
            raise Refusal(Code.BAD_REQUEST, f"{quoted(agent_id)} is no agent id.", "Pass the id the harness gave it.")
        address = parent.address._replace(child=agent_id)
        before = self._names.child(address.name, agent_id)
        if not before or before.address.child != agent_id:
            before = None
        known = before or Child(address, "", "", active=False)
        # A name can be bound before a turn starts or after it stops, so it says nothing about the turn.
        active = known.active if event is SubagentEvent.BIND else event is SubagentEvent.START
        child = Child(address, name if NAME.fullmatch(name) else known.name, agent_type or known.agent_type, active)
        if child != before:
            self._names.save_child(child)
            self._on_change(SessionChange(address))
        return child

    def set_subagents(self, parent: Session, reported: Sequence[Subagent]) -> None:
        """A stored one that is left out has stopped, perhaps while no daemon ran."""
        stored = self._names.children(parent.address)
        ended = [Subagent(one.address.child, active=False) for one in stored if one.active]
        for child in {one.id: one for one in (*ended, *reported) if NAME.fullmatch(one.id)}.values():
            event = SubagentEvent.START if child.active else SubagentEvent.STOP
            self.subagent(parent, event, child.id, child.name, child.agent_type)

    def is_harness(self, word: str) -> bool:
        name = word.casefold()
        if self._adapters.serving(name) or self._context.settings.consult.command_for(name):
            return True
        return self._sessions.has_harness(name)

    def _fault_in(self, name: str) -> str:
        """Why neither a mailbox nor a session can be called so. Both share one namespace with the harnesses."""
        if not NAME.fullmatch(name):
            return "it has other characters, or is too long"
        if name.lower() in RESERVED_NAMES:
            return "xmsg reserves it"
        return "it is a harness's name" if self.is_harness(name) else ""

    def _is_stale(self, known: Known) -> bool:
        return self._context.calendar() - known.seen_at > self._context.settings.reply_ttl * _MAILBOX_TOUCH

    def of_session(self, session: Session) -> Recipient:
        info = session.info
        status, reason = info.status, info.reason
        if obstacle := next(self._obstacles.of_session(session), None):
            is_out_of_reach = obstacle.kind in (ObstacleKind.SUSPENDED, ObstacleKind.UNREACHABLE)
            if is_out_of_reach and status is not Status.UNREACHABLE:  # which its harness does not know
                status, reason = Status.UNREACHABLE, obstacle.words
            elif obstacle.meaning.holds:
                reason = reason or obstacle.words
        recipient = Recipient(session.party, status, reason, info.cwd, access=info.access)
        return recipient._replace(takes_urgent=info.takes_urgent, takes_notes=info.note_route is not NoteRoute.NONE)


def _foreign_caller() -> Refusal:
    return Refusal(
        Code.UNKNOWN_CALLER,
        "This call comes from another pid namespace, such as a container's, so the daemon cannot tell whose it is.",
        "Stop sharing the socket, and let xmsg run its own daemon in there. Then, on the host, run "
        '`xmsg peer add --via "docker exec -i NAME"`. See "A dev container" in docs/guide.md.',
        cause="pid_namespace",
    )


def as_parked(known: Known) -> Recipient:
    return Recipient(known.party, Status.PARKED, cwd=known.cwd)


def child_party(child: Child, harness: str) -> Party:
    return Party(child.address, Kind.SUBAGENT, harness, child.name or child.agent_type)


def located(recipients: list[Recipient]) -> list[Recipient]:
    """With their repositories and branches filled in."""
    checkouts = {cwd: checkout(cwd) for cwd in {one.cwd for one in recipients}}
    return [one._replace(**checkouts[one.cwd]._asdict()) for one in recipients]
