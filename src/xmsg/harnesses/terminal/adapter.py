"""The adapter for agents that are typed into. It has only the sessions that it is told of."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import psutil
from pydantic import BaseModel, Field, StringConstraints

from xmsg.bus.ports import Adapter, Channel, Evidence, Host, Identity, Launch, OfferStatus, Rendered, Trace, Unreachable
from xmsg.bus.validation import validated
from xmsg.core.addresses import NAME, Status
from xmsg.core.errors import Code, Json, Refusal, quoted
from xmsg.core.harness import Harness, NoteRoute, SessionInfo
from xmsg.core.messages import Offer, Process, Via
from xmsg.harnesses import registry
from xmsg.harnesses.records import UNCONFIRMED
from xmsg.harnesses.terminal import programs, tmux
from xmsg.harnesses.terminal.hooks import Agent, RecordReader
from xmsg.harnesses.terminal.journal import Journal
from xmsg.harnesses.terminal.keyboard import Readiness
from xmsg.harnesses.terminal.registrations import Folder, Registration
from xmsg.harnesses.terminal.sessions import RegisteredSession, RunSession, Session
from xmsg.harnesses.terminal.sight import Sight
from xmsg.harnesses.terminal.typist import Order, Stage, Ticket
from xmsg.system import processes, terminals

Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=80)]
_REMEDY = "See `xmsg register terminal --help`."
TERMINAL = Harness(name="terminal", label="Terminal agent", speaks_as_user=True, keeps_record=False)
_HOOKED: dict[str, Agent] = {one.harness.name: one for one in registry.exported("hooked", "AGENT")}


class Register(BaseModel):
    """From `xmsg register terminal`. The other frames are from `xmsg run`."""

    name: Name = ""
    status: Literal["busy", "idle"] | None = None


class State(BaseModel):
    status: Status
    reason: str = ""
    prompted: str = ""
    sight: Sight | None = None
    shown_at: float = 0
    own_prompt: str = ""


class Update(BaseModel):
    state: State
    done: str = ""


class Attach(Update):
    pid: Annotated[int, Field(gt=0, lt=2**31)]
    program: str
    name: Name = ""


class _Follower(NamedTuple):
    ticket: Ticket | None
    is_done: Callable[[], bool]

    async def read(self) -> Trace:
        with suppress(BlockingIOError):
            if self.ticket:
                with self.ticket.locked():
                    if self.ticket.read() is not Stage.ENTERED:
                        return Trace()
            return Trace(seen=True, confirmed=False, ended=self.is_done())
        return Trace()


class _RecordFollower(NamedTuple):
    """For a harness that keeps a record. The ticket counts only if a whole turn has left no trace there."""

    record: RecordReader
    typed: _Follower
    is_done: Callable[[], bool]

    async def read(self) -> Trace:
        typed = await self.typed.read()  # first, so that the record is the later word
        trace = await self.record.read(is_done=self.is_done())
        return UNCONFIRMED._replace(ended=True) if typed.ended and not trace.seen else trace


class TerminalAdapter(Adapter):
    name = TERMINAL.name
    harnesses = (TERMINAL, *(agent.harness for agent in _HOOKED.values()))

    def __init__(self, host: Host) -> None:
        self._host = host
        self._folder = Folder()
        self._sessions: dict[Process, Session] = {}
        for registration in self._folder.load():
            self._add((RegisteredSession if registration.tty else RunSession)(registration))

    async def run(self) -> None:
        self._watch_journals()

    async def refresh(self, info: SessionInfo | None = None) -> None:
        wanted = self._sessions.keys() & {info.process} if info else list(self._sessions)
        for process in [process for process in wanted if not processes.is_alive(process)]:
            self._forget(process)
            self._folder.prune(self._host.settings.reply_ttl)
        await self._look([self._sessions[process] for process in wanted if process in self._sessions])

    async def identify(self, evidence: Evidence) -> Identity | None:
        """It has no stamps. But another adapter may have found the session since the last report."""
        for process in self._sessions.keys() & evidence.ancestry:
            self._report(process)
        return None

    async def mark(self, info: SessionInfo, child: str = "") -> Json:
        session = self._sessions.get(info.process)
        if session and (record := session.registration.record) and (agent := _agent_of(session)):
            return {"harness": agent.harness.name, **agent.mark(Path(record))}
        return {}

    async def offer(self, info: SessionInfo, rendered: Rendered) -> None:
        session = self._sessions.get(info.process)
        if session:
            await session.survey()
        if not session or self._is_known(session):
            self._report(info.process)
            raise Unreachable("it is no longer a terminal session")
        agent = _agent_of(session)
        if self._info(session).status is Status.WAITING:  # since the bus last looked
            self._report(info.process)
            raise Unreachable("it is no longer at its empty prompt")
        order = agent.order(rendered.text, is_quiet=rendered.is_quiet) if agent else Order(rendered.text)
        order = order._replace(line=session.sight.line if session.sight else None)
        ticket = self._folder.ticket(info.process, rendered.message_id)
        try:
            with ticket.locked():
                ticket.write(Stage.ISSUED)
        except OSError as error:
            raise Unreachable(f"typing cannot begin: {error}") from error
        if agent and not rendered.is_quiet:  # its hook may say so only after a still moment
            session.told(session.registration._replace(busy=True))
        await session.type(ticket, order)
        if ticket.read() is Stage.ENTERED:
            session.activity.turn_began(is_mail=True)
        self._report(info.process)
        if self._take_back(ticket, info.process):
            raise Unreachable(order.why_not(ticket.read()) or "it did not take the text, which will be typed again")

    def follow(self, message_id: str, offer: Offer) -> _Follower | _RecordFollower:
        if offer.via is not Via.TURN or not offer.process:
            return _Follower(None, lambda: True)
        typed = _Follower(self._folder.ticket(offer.process, message_id), partial(self._is_idle, offer.process))
        if agent := _HOOKED.get(offer.mark.get("harness", "")):
            return _RecordFollower(agent.follow(message_id, offer), typed, partial(self._is_done, offer.process))
        return typed

    async def withdraw(self, message_id: str, offer: Offer, info: SessionInfo | None) -> bool:
        return not offer.process or self._take_back(self._folder.ticket(offer.process, message_id), offer.process)

    async def register(self, evidence: Evidence, fields: Json) -> Json:
        request = validated(Register, fields, _REMEDY)
        process = evidence.nearest(self._sessions)
        session = self._sessions[process] if process else await asyncio.to_thread(_discover, evidence)
        await session.look(self._host.settings)
        if self._is_known(session):
            return {"registered": False, "reason": "xmsg reaches this agent without typing"}
        session = self._add(session)
        before = session.registration
        name = before.name if isinstance(session, RunSession) and before.name else request.name or before.name
        reports_status = before.reports_status or bool(request.status)
        session.told(before._replace(name=name, busy=request.status == "busy", reports_status=reports_status))
        self._report(before.process)
        try:
            self._folder.save(session.registration)
        except OSError as error:
            raise Refusal(Code.UNAVAILABLE, f"It cannot be stored: {error}.", "Free some disk space.") from error
        info = self._info(session)
        reason = info.reason if info.status is Status.UNREACHABLE else ""
        return {"registered": True, "id": info.conversation, "title": info.title, "reason": reason}

    async def hook(self, evidence: Evidence, event: str, payload: Json) -> Json:
        """`event` names the harness: see hooks.py."""
        if not (agent := _HOOKED.get(event)):
            raise self._lacks(f"hooks for {quoted(event)}")
        news = agent.read_hook(payload)
        found = programs.named_above((one.pid for one in evidence.ancestry), agent.harness.programs or (event,))
        if not (found and NAME.fullmatch(news.conversation)):
            return {}
        runner, launcher = found[0], found[-1]
        session = self._session_of(launcher) or self._add(await asyncio.to_thread(_registered, launcher))
        session.read_journal(agent)  # whose events came before this one
        session.heard(news)
        file = agent.journal(Path(news.record), runner.pid)
        journal = Journal.open(file) if file else None
        session.registration = session.registration._replace(harness=event, journal=journal)
        if journal:
            journal.flag(has_notes=session.has_notes)
        self._save(session)
        self._watch_journals()
        await self._look([session])
        if news.prompted and agent.note_room:
            return agent.with_notes(await self._host.take_notes(self._info(session), agent.note_room))
        return {}

    def flag_notes(self, info: SessionInfo, *, are_waiting: bool) -> None:
        session = self._sessions.get(info.process)
        if session and session.has_notes != are_waiting:
            session.has_notes = are_waiting
            if journal := session.registration.journal:
                journal.flag(has_notes=are_waiting)

    def _watch_journals(self) -> None:
        journals = (session.registration.journal for session in self._sessions.values())
        self._host.watch({Path(journal.path).parent for journal in journals if journal}, self._report_journals)

    def _report_journals(self) -> None:
        for process, session in list(self._sessions.items()):
            if session.registration.journal:
                self._report(process)

    def _save(self, session: Session) -> None:
        with suppress(OSError):  # its next hook, or its `xmsg run`, tells it all again
            self._folder.save(session.registration)

    def _session_of(self, agent: psutil.Process) -> Session | None:
        """Not that of another agent, which only ran this one."""
        sessions = self._sessions.items()
        return next((one for process, one in sessions if programs.agent_under(process.pid) == agent), None)

    async def check_start(self, launch: Launch) -> None:
        detail = f"xmsg cannot start or resume a {launch.harness} session: it can only type into one that is open."
        raise Refusal(Code.BAD_REQUEST, detail, "Ask your user to open it in tmux or under `xmsg run`, and send to it.")

    async def attach(self, evidence: Evidence, fields: Json, channel: Channel) -> None:
        hello = validated(Attach, fields, _REMEDY)
        session = self._attaching(evidence, hello)
        session.channel, update = channel, Update(state=hello.state)
        try:
            while True:
                session.readiness = Readiness(update.state.status, update.state.reason)
                session.sight, session.own_prompt = update.state.sight, update.state.own_prompt
                session.shown_at = update.state.shown_at
                known = session.registration
                # A harness's hooks know better, since they tell a prompt from a key in a dialog.
                if not known.harness and known.prompted != update.state.prompted:
                    session.registration = known._replace(prompted=update.state.prompted)
                    session.activity.turn_began(is_mail=False)
                self._save(session)
                await self._look([session])
                if update.done:
                    session.done.set()
                if (frame := await channel.receive()) is None:
                    return
                update = validated(Update, frame, _REMEDY)
        finally:
            if session.channel is channel:
                session.disconnected()
                self._report(session.registration.process)

    def _attaching(self, evidence: Evidence, hello: Attach) -> RunSession:
        process, *above = processes.ancestry(hello.pid) or (None,)
        if not process or not evidence.ancestry or evidence.ancestry[0] not in above:
            raise Refusal(Code.BAD_REQUEST, "That pid is not of a process that you run.", "Use `xmsg run -- COMMAND`.")
        if isinstance(session := self._sessions.get(process), RunSession):
            return session
        registration = Registration(process, hello.program, hello.name)
        for earlier in [one for one in self._sessions if process in processes.ancestry(one.pid)]:  # the agent's hook
            hooked = self._forget(earlier).registration
            registration = hooked._replace(process=process, program=hello.program, tty="", pane=None)
            registration = registration._replace(name=hello.name or hooked.name)
        session = self._sessions[process] = RunSession(registration)
        return session

    def _add(self, session: Session) -> Session:
        return self._sessions.setdefault(session.registration.process, session)

    def _forget(self, process: Process) -> Session:
        session = self._sessions.pop(process)
        self._folder.forget(process)
        if session.registration.journal:
            session.registration.journal.remove()
        self._report(process)
        return session

    async def _look(self, sessions: Sequence[Session]) -> None:
        await asyncio.gather(*(session.look(self._host.settings) for session in sessions))
        for session in sessions:
            self._report(session.registration.process)

    def _report(self, process: Process) -> None:
        session = self._sessions.get(process)
        self._host.report([self._info(session)] if session and not self._is_known(session) else [], of=process)

    def _is_known(self, session: Session) -> bool:
        """Whether it is another adapter's.

        That adapter may not see it yet, while a trust dialog is up, or may see only the server that holds its
        conversation. So the program's name counts too.
        """
        harnesses = (one for one in self._host.harnesses() if one not in self.harnesses)
        named = any(not session.programs.isdisjoint(one.programs or (one.name,)) for one in harnesses)
        return named or any(one.harness not in self.harnesses for one in self._host.sessions_in(session.pids))

    def _info(self, session: Session) -> SessionInfo:
        agent = _agent_of(session)
        if session.read_journal(agent):
            self._save(session)
        readiness, known = session.standing(agent), session.registration
        return SessionInfo(
            harness=agent.harness if agent else TERMINAL,
            conversation=known.conversation,
            process=known.process,
            status=readiness.status,
            reason=readiness.reason,
            access=session.access(agent),
            title=known.name or ("" if agent else known.program),
            cwd=session.cwd,
            prompted=known.prompted,
            note_route=NoteRoute.PROMPT if agent and agent.note_room else NoteRoute.NONE,
        )

    def _is_idle(self, process: Process) -> bool:
        return not (session := self._sessions.get(process)) or self._info(session).status is Status.IDLE

    def _is_done(self, process: Process) -> bool:
        """Whether a hooked agent's turn is over. Unlike an idle one, it may have a draft."""
        if not ((session := self._sessions.get(process)) and processes.is_alive(process)):
            return True
        return self._info(session).status is not Status.BUSY and not session.registration.busy

    def _take_back(self, ticket: Ticket, process: Process) -> bool:
        """True if the message has not been entered and never will be."""
        try:
            with ticket.locked():
                stage = ticket.read()
                if stage is Stage.TYPING and processes.is_alive(process):
                    reason = "typing was cut off, and part of the text may be in the receiver's prompt"
                    self._host.offer_status(ticket.message_id, OfferStatus.REFUSED, reason)
                    return False
                if stage is Stage.ISSUED:
                    ticket.write(Stage.VOID)
                return stage is not Stage.ENTERED
        except BlockingIOError:
            return False


def _agent_of(session: Session) -> Agent | None:
    return _HOOKED.get(session.registration.harness)


def _discover(evidence: Evidence) -> Session:
    agent = programs.agent_above(process.pid for process in evidence.ancestry)
    with suppress(*programs.GONE):
        if agent and terminals.of(agent.pid):
            return _registered(agent)
    raise _no_agent()


def _registered(agent: psutil.Process) -> Session:
    """One with no terminal can still send."""
    with suppress(*programs.GONE):
        if process := processes.find(agent.pid):
            program, tty = "".join(programs.names(agent)[-1:]), terminals.of(agent.pid)
            pane = tmux.find_pane(agent) if tty else None
            return RegisteredSession(Registration(process, program, tty=tty or os.devnull, pane=pane))
    raise _no_agent()


def _no_agent() -> Refusal:
    return Refusal(
        Code.UNKNOWN_CALLER,
        "This was not run by an agent in a terminal.",
        "Run it from the agent's session-start hook, or start the agent with `xmsg run -- COMMAND`.",
    )


ADAPTER = TerminalAdapter
