"""The adapter for every harness that has a plugin."""

import asyncio
from collections.abc import Sequence

from xmsg.bus.ports import (
    Adapter,
    Channel,
    Evidence,
    Follower,
    Host,
    Identity,
    Launch,
    Rendered,
    Started,
    SubagentEvent,
    Unreachable,
)
from xmsg.core.errors import Code, Json, Refusal
from xmsg.core.harness import Harness, SessionInfo
from xmsg.core.messages import Offer, Process
from xmsg.harnesses.dsh import DSH
from xmsg.harnesses.plugin import starting
from xmsg.harnesses.plugin.frames import PROTOCOL, REMEDY, Attach, Progress, Session, Traced, parse
from xmsg.harnesses.plugin.link import Declined, Link
from xmsg.harnesses.plugin.links import Links
from xmsg.harnesses.plugin.record import Mark, PluginFollower, Records

_SHIPPED = {program.harness.name: program for program in (DSH,)}
_STAMP = "xmsg/session"
_ANNOUNCEMENT = 2.0  # seconds by which a call may overtake the news of its session, which is on another connection


class PluginAdapter(Adapter):
    name = "plugin"

    def __init__(self, host: Host) -> None:
        self._host = host
        self._links = Links()
        self._records = Records(self._links)
        self._reported: dict[tuple[str, Process], Session] = {}
        self._starting = asyncio.Lock()  # two starts at once must share the process that the first one runs
        self.harnesses: Sequence[Harness] = [program.harness for program in _SHIPPED.values()]

    async def run(self) -> None:
        await asyncio.Event().wait()  # plugins come to it

    async def refresh(self, info: SessionInfo | None = None) -> None:
        """Plugins announce each change as it happens, and decline a delivery that crosses one."""

    async def attach(self, evidence: Evidence, fields: Json, channel: Channel) -> None:
        hello = parse(Attach, fields)
        process = next((one for one in evidence.ancestry if hello.pid in (None, one.pid)), None)
        if not process:
            raise Refusal(Code.BAD_REQUEST, "The harness's process is not the plugin's own or an ancestor.", REMEDY)
        link = Link(hello, process, channel, self._report)
        await channel.send({"status": "ok", "protocol": PROTOCOL})
        self._links.all.insert(0, link)
        try:
            self._report()
            await link.serve()
        finally:
            self._links.all.remove(link)
            self._report()

    def _report(self) -> None:
        links = self._links.all
        live = {(one.id, link.process): (link.info(one), one) for link in links[::-1] for one in link.sessions.values()}
        served = (*(program.harness for program in _SHIPPED.values()), *(link.harness for link in links))
        self.harnesses = list({harness.name: harness for harness in served}.values())
        before, self._reported = self._reported, {key: session for key, (_, session) in live.items()}
        self._host.report([info for info, _ in live.values()])
        self._host.fault(next((f"{link.harness.label}: {link.trouble}" for link in links if link.trouble), ""))
        for key, (info, session) in live.items():
            if session != before.get(key):
                self._report_subagents(info, session)
                self._host.changed(session.id)
        self._links.changed()

    def _report_subagents(self, parent: SessionInfo, session: Session) -> None:
        """Compared with what the bus has stored, since some may have ended while the daemon was down."""
        active = {known.id: known.name for known in self._host.subagents(parent) if known.active}
        for child in session.subagents:
            if child.id not in active:
                self._host.subagent(parent, SubagentEvent.START, child.id, agent_type=child.type)
            if child.name and child.name != active.get(child.id):
                self._host.subagent(parent, SubagentEvent.BIND, child.id, name=child.name)
        for ended in active.keys() - {child.id for child in session.subagents}:
            self._host.subagent(parent, SubagentEvent.STOP, ended)

    async def identify(self, evidence: Evidence) -> Identity | None:
        is_stamped = _STAMP in evidence.meta
        if not (is_stamped or any(program.session_variable in evidence.env for program in _SHIPPED.values())):
            return self._identify(evidence)
        # An agent calls, perhaps before its plugin is back after a restart. It must not pass for the person meanwhile.
        patience = max(_ANNOUNCEMENT if is_stamped else 0, self._links.return_time_left())
        await self._links.until(lambda: (found := self._identify(evidence)) and found.info, patience)
        return self._identify(evidence) or Identity(None, None)

    def _identify(self, evidence: Evidence) -> Identity | None:
        """The nearest harness in the ancestry; failing that, one whose variable the caller has inherited."""
        claims = filter(None, (_claim(link, evidence) for link in self._links.all))
        return min(claims, key=lambda it: (it.depth is None, it.depth, it.info is None), default=None)

    async def mark(self, info: SessionInfo, child: str = "") -> str:
        session = self._reported.get((info.conversation, info.process))
        places = {"": session.mark} | {one.id: one.mark for one in session.subagents} if session else {}
        return Mark(info.harness.name, child, places.get(child, "")).dump()

    async def offer(self, info: SessionInfo, rendered: Rendered) -> None:
        holders = self._links.holding(info.harness.name, info.conversation)
        if not (link := next((one for one in holders if one.process == info.process), None)):
            raise Unreachable("its plugin has gone")
        try:
            ack = await link.ask(
                "deliver",
                Traced,
                session=info.conversation,
                message_id=rendered.message_id,
                text=rendered.text,
                sender=rendered.sender,
                as_user=rendered.as_user,
            )
        except Declined:
            raise
        except Unreachable:
            return  # it may have been taken, so the record decides
        if ack.trace().seen:
            self._records.acked.append(rendered.message_id)

    def follow(self, message_id: str, offer: Offer) -> Follower:
        return PluginFollower(self._records, message_id, offer)

    async def withdraw(self, message_id: str, offer: Offer, info: SessionInfo | None) -> bool:
        try:
            return (await self._records.trace(message_id, offer, withdraw=True)).state is not Progress.PENDING
        except Unreachable:
            return False

    async def start(self, launch: Launch) -> Started:
        async with self._starting:
            return await starting.start(self._links, launch, _SHIPPED.get(launch.harness))


def _claim(link: Link, evidence: Evidence) -> Identity | None:
    depth = evidence.depth(link.process)
    named = evidence.meta.get(_STAMP) or evidence.env.get(link.session_variable)
    found = link.find(str(named)) if named else None
    if depth is None and not found:
        return None
    if not named and len(link.sessions) == 1:
        found = next(iter(link.sessions.values())), ""
    return Identity(link.info(found[0]), depth, found[1]) if found else Identity(None, depth)
